//! Markdown as a list of entries: the unit in which memory is counted, compared and forgotten.
//!
//! An entry is a list item with its indented lines, a fenced block, or any other single line.
//! Headings, rules and blank lines only arrange entries. Whatever is kept is kept byte for byte.

mod outline;

use std::borrow::Cow;
use std::collections::HashSet;

pub use self::outline::{Difference, compare, merge, newest, remove, subtract, without};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Role {
    Entry,
    Heading,
    /// A blank line or a rule.
    Filler,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Piece<'a> {
    raw: &'a str,
    role: Role,
}

impl<'a> Piece<'a> {
    /// The same whatever the line endings.
    fn key(&self) -> Cow<'a, str> {
        match self.raw.trim() {
            text if text.contains('\r') => text.replace("\r\n", "\n").into(),
            text => text.into(),
        }
    }
}

/// The entries, trimmed, with `\n` between their lines.
pub fn entries(text: &str) -> Vec<String> {
    pieces(text)
        .iter()
        .filter(|piece| piece.role == Role::Entry)
        .map(|piece| piece.key().into())
        .collect()
}

/// `text`, and then `lines` from the start of a line.
pub fn append(mut text: String, lines: &str) -> String {
    if !lines.is_empty() && !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text + lines
}

/// In UTF-16 units, which is how JavaScript harnesses count, and never less than a count of
/// characters.
pub fn size(text: &str) -> usize {
    text.encode_utf16().count()
}

/// The text as one list item.
pub fn item(text: &str) -> String {
    format!("- {}\n", Vec::from_iter(text.trim().lines()).join("\n  "))
}

/// Puts `new` in the place of each entry that `is_meant` picks. A list item stays one, at its depth.
pub fn replace(text: &str, is_meant: impl Fn(&str) -> bool, new: &str) -> String {
    let replaced = |piece: Piece<'_>| {
        if piece.role != Role::Entry || !is_meant(&piece.key()) {
            return piece.raw.to_owned();
        }
        let ending = &piece.raw[piece.raw.trim_end().len()..];
        let Some(rest) = after_marker(piece.raw) else {
            return [new.trim(), ending].concat();
        };
        let marker = &piece.raw[..piece.raw.len() - rest.len()];
        let lines = Vec::from_iter(bare(new).lines().map(str::trim));
        let indent = format!("\n{}", " ".repeat(marker.len()));
        [marker, &lines.join(&indent), ending].concat()
    };
    pieces(text).into_iter().map(replaced).collect()
}

/// An entry or a heading without its markers, on one line and in lower case, to be searched.
pub fn words(text: &str) -> String {
    let words = text.lines().flat_map(|line| {
        let mut words = line.split_whitespace().peekable();
        words.next_if(|first| {
            first.bytes().all(|byte| byte == b'#') || after_marker(&format!("{first} ")).is_some()
        });
        words
    });
    Vec::from_iter(words).join(" ").to_lowercase()
}

/// A line without its indent and list marker.
pub fn bare(line: &str) -> &str {
    after_marker(line).unwrap_or(line).trim()
}

fn after_marker(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let numbered = || {
        line.strip_prefix(|c: char| c.is_ascii_digit())?
            .trim_start_matches(|c: char| c.is_ascii_digit())
            .strip_prefix(['.', ')'])
    };
    line.strip_prefix(['-', '*', '+'])
        .or_else(numbered)?
        .strip_prefix([' ', '\t'])
}

fn is_filler(line: &str) -> bool {
    line.trim().chars().all(|c| "-=*_|: ".contains(c))
}

fn pieces(text: &str) -> Vec<Piece<'_>> {
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    let mut pieces = Vec::new();
    let (mut rest, mut offset) = (lines.as_slice(), 0);
    // A fence that is never closed is an ordinary line, and so is every later one of its kind.
    let mut unclosed = HashSet::new();
    while let [first, following @ ..] = rest {
        let line = first.trim();
        let fence = ["```", "~~~"]
            .into_iter()
            .find(|fence| line.starts_with(fence) && !unclosed.contains(fence));
        let (role, more) = if let Some(fence) = fence {
            let closing = following
                .iter()
                .position(|line| line.trim().starts_with(fence));
            unclosed.extend(closing.is_none().then_some(fence));
            (Role::Entry, closing.map_or(0, |index| index + 1))
        } else if is_filler(line) {
            (Role::Filler, 0)
        } else if line.starts_with('#') && line.trim_start_matches('#').starts_with(' ') {
            (Role::Heading, 0)
        } else if after_marker(first).is_some() {
            let continues =
                |line: &&&str| line.starts_with([' ', '\t']) && after_marker(line).is_none();
            (Role::Entry, following.iter().take_while(continues).count())
        } else {
            (Role::Entry, 0)
        };
        let (taken, later) = rest.split_at(1 + more);
        let length: usize = taken.iter().map(|line| line.len()).sum();
        pieces.push(Piece {
            raw: &text[offset..offset + length],
            role,
        });
        (rest, offset) = (later, offset + length);
    }
    pieces
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PETS: &str = "# Pets\r\n\r\n- Miso, a cat\r\n  who is grey\r\n  - likes 🐟\r\n---\r\n```\r\n# code\r\n```\r\n#tag";

    #[test]
    fn items_fences_and_lines_are_entries() {
        assert_eq!(
            entries(PETS),
            [
                "- Miso, a cat\n  who is grey",
                "- likes 🐟",
                "```\n# code\n```",
                "#tag"
            ]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_byte_is_lost(text in "(- |# |```|  |\r\n|\n|1\\. |猫|a|---){0,30}", room in 0..60usize) {
            prop_assert_eq!(&remove(&text, |_| false).0, &text);
            prop_assert_eq!(&without(&text, ""), &text);
            prop_assert!(size(&newest(&text, room).0) <= room);
        }
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const TEXT: &str = "(- |# |```|~~~|  |\r\n|\n|\n|\n|1\\. |猫|a|b|---){0,20}";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_text_adds_nothing_to_itself(text in TEXT) {
            prop_assert_eq!(merge(&text, "", &text), "");
            prop_assert!(entries(&without(&text, &text)).is_empty());
            prop_assert!(entries(&remove(&text, |_| true).0).is_empty());
        }

        #[test]
        fn a_merge_with_nothing_new_changes_nothing(base in TEXT, ours in TEXT) {
            prop_assert_eq!(&merge(&base, &ours, &base), &ours);
            prop_assert_eq!(&merge(&base, &ours, &ours), &ours);
        }

        #[test]
        fn a_merge_loses_no_new_entry(base in TEXT, ours in TEXT, theirs in TEXT) {
            let merged = merge(&base, &ours, &theirs).replace("\r\n", "\n");
            for entry in [entries(&ours), entries(&theirs)].concat() {
                prop_assert!(entries(&base).contains(&entry) || merged.contains(&entry), "{entry:?}");
            }
        }
    }
}
