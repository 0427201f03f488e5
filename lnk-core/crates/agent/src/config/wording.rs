//! The parser's complaints, with what would mend them.

const CURLY_QUOTES: [char; 4] = ['“', '”', '‘', '’'];
const MAX_TYPOS: usize = 2;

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
    let known = known.split('`').skip(1).step_by(2);
    let by_distance = known.map(|name| (strsim::damerau_levenshtein(typed, name), name));
    let (_, nearest) = by_distance.min().filter(|(it, _)| *it <= MAX_TYPOS)?;
    Some(format!("{unknown}; did you mean `{nearest}`?"))
}
