//! The parser's complaints, with what would mend them.

use std::ops::Range;

use serde_json::Value;

use crate::text::{closest, redact};

const CURLY_QUOTES: [char; 4] = ['“', '”', '‘', '’'];

/// The number of the line of `text` in which `span` begins, and what is wrong there.
pub(super) fn explain_at(text: &str, span: Option<Range<usize>>, reason: &str) -> (usize, String) {
    let before = text.bytes().take(span.map_or(0, |span| span.start));
    let index = before.filter(|byte| *byte == b'\n').count();
    (
        index + 1,
        explain(reason, text.lines().nth(index).unwrap_or_default()),
    )
}

/// `line` is the one that `reason` is about, if that is known.
pub(super) fn explain(reason: &str, line: &str) -> String {
    let value = line.split_once('=').map_or(line, |(_, value)| value);
    if value.trim_start().starts_with(CURLY_QUOTES) {
        return "curly quotes are not quotes in this file; write \"straight ones\"".into();
    }
    // Serde quotes the value, which here is the secret itself.
    if reason.ends_with("expected struct Secret") {
        return "a secret's value is never among the settings, only the `hosts` that may get it; \
                give the value in the variable of its name, or in the file that NAME_FILE names"
            .into();
    }
    with_nearest(reason).unwrap_or_else(|| redact(reason))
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
