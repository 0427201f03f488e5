//! Text from users, models, harnesses and providers, made fit to show.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Link's tokens, and keys of well-known shapes that a user may have pasted into a chat. In JSON,
/// such a key may follow an escaped line break.
static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u)
        lnk-[0-9a-f]{8,}
        | (?<before> \b | \\[nrt] ) (?:
            (?: sk- | [rs]k_live_ | gh[oprsu]_ | github_pat_ | glpat- | xox[abpr]- | xapp- | AIza )
            [\w-]{16,}
            | A[KS]IA[A-Z0-9]{16}
        )
        | -----BEGIN[\x20A-Z]*PRIVATE\x20KEY----- [\w\s+/=\\]*";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Whether `text` holds a key of a well-known shape.
pub fn has_key(text: &str) -> bool {
    SECRET.is_match(text)
}

/// What a harness printed, fit for the log or another record.
pub fn redact(text: &str) -> String {
    SECRET
        .replace_all(&printable(text), "${before}[secret]")
        .into_owned()
}

/// The name among `known` that `typed` is a slip for, if there is one.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let distance = |name: &str| strsim::damerau_levenshtein(&typed, &name.to_lowercase());
    let most = if typed.len() < 6 { 1 } else { 2 };
    let names = known.into_iter().map(|name| (distance(name), name));
    let (distance, name) = names.min()?;
    (distance <= most).then_some(name)
}

/// Spells out control characters, so that text cannot command a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    spell_out(text, |c| c.escape_default().collect())
}

/// The same for JSON, which may leave some control characters in its strings as they are.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    spell_out(json, |c| format!("\\u{:04x}", u32::from(c)))
}

fn spell_out(text: &str, spell: fn(char) -> String) -> Cow<'_, str> {
    let is_command = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    if !text.contains(is_command) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_command(c) {
            shown += &spell(c);
        } else {
            shown.push(c);
        }
    }
    shown.into()
}

/// The text on one line of at most `limit` characters.
pub fn excerpt(text: &str, limit: usize) -> String {
    let mut characters = text
        .split_whitespace()
        .flat_map(|word| " ".chars().chain(word.chars()))
        .skip(1);
    let mut line: String = characters.by_ref().take(limit).collect();
    if characters.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// Markdown that shows one line of `text` as it is, whatever backticks it holds.
pub fn code_span(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest + 1);
    let gap = if longest > 0 || text.is_empty() {
        " "
    } else {
        ""
    };
    format!("{fence}{gap}{text}{gap}{fence}")
}

/// To the minute, in this machine's time zone.
pub fn local_time(time: jiff::Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime("%Y-%m-%d %H:%M")
        .to_string()
}

/// `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_become_text() {
        assert_eq!(
            printable("a\x1b[2J\u{9b}\rb\r\n\t猫"),
            "a\\u{1b}[2J\\u{9b}\\rb\n\t猫"
        );
    }

    #[test]
    fn keys_of_known_shapes_are_redacted() {
        let tail = "0123456789ABCDEF";
        for (text, redacted) in [
            (format!("a sk-{tail} b"), "a [secret] b"),
            (format!(r#""a\nghp_{tail}""#), r#""a\n[secret]""#),
            (format!("id=AKIA{tail}"), "id=[secret]"),
            (
                format!("-----BEGIN RSA PRIVATE KEY-----\n{tail}\n-"),
                "[secret]-",
            ),
            ("task-0123456789abcdef".into(), "task-0123456789abcdef"),
        ] {
            assert_eq!(redact(&text), redacted);
        }
    }

    #[test]
    fn no_text_leaves_its_code_span() {
        assert_eq!(code_span("*a*"), "`*a*`");
        assert_eq!(code_span("`a`` b"), "``` `a`` b ```");
    }

    #[test]
    fn an_excerpt_is_one_short_line() {
        assert_eq!(excerpt(" a\n b ", 3), "a b");
        assert_eq!(excerpt("猫猫猫猫", 3), "猫猫…");
    }
}
