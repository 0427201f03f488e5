//! Text from models, harnesses and providers, made safe to show.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Link's tokens, and keys of the usual shape that a user may have pasted into a chat.
static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"lnk-[0-9a-f]{8,}|(?-u:\b)sk-[A-Za-z0-9_-]{16,}").expect("the pattern is valid")
});

/// What a harness printed, fit for the log.
pub fn redact(text: &str) -> String {
    SECRET
        .replace_all(&printable(text), "[secret]")
        .into_owned()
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
    fn an_excerpt_is_one_short_line() {
        assert_eq!(excerpt(" a\n b ", 3), "a b");
        assert_eq!(excerpt("猫猫猫猫", 3), "猫猫…");
    }
}
