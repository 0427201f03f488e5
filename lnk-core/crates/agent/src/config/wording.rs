//! The parser's complaints, with what would mend them.

use serde_json::Value;

use crate::text::closest;

const CURLY_QUOTES: [char; 4] = ['“', '”', '‘', '’'];

/// `line` is the one that `reason` is about, if that is known.
pub(super) fn explain(reason: &str, line: &str) -> String {
    let value = line.split_once('=').map_or(line, |(_, value)| value);
    if value.trim_start().starts_with(CURLY_QUOTES) {
        return "curly quotes are not quotes in this file; write \"straight ones\"".into();
    }
    with_nearest(reason).unwrap_or_else(|| reason.into())
}

/// Serde lists every name that it knows, in backticks, after the unknown one.
fn with_nearest(reason: &str) -> Option<String> {
    let (unknown, known) = reason.split_once(", expected")?;
    let typed = unknown.strip_prefix("unknown field `")?.strip_suffix('`')?;
    let nearest = closest(typed, known.split('`').skip(1).step_by(2))?;
    Some(format!("{unknown}; did you mean `{nearest}`?"))
}

/// The dotted key among `all` settings that `typed` is a slip for, or is the last part of.
pub(super) fn meant_key(all: &Value, typed: &str) -> Option<String> {
    let keys_of = |table: &Value| {
        table
            .as_object()
            .map(|it| Vec::from_iter(it.keys().cloned()))
    };
    let mut keys = keys_of(all)?;
    for outer in keys.clone() {
        let inner = keys_of(&all[&outer]).into_iter().flatten();
        keys.extend(inner.map(|inner| format!("{outer}.{inner}")));
    }
    let mut keys = keys.iter().map(String::as_str);
    let near = closest(typed, keys.clone());
    let without_table = || keys.find(|key| key.split_once('.').is_some_and(|it| it.1 == typed));
    near.or_else(without_table).map(String::from)
}
