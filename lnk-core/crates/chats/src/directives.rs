//! The lines of an answer that are meant for Link: files to send, and words for silence.

use std::ops::Range;

use lnk_agent::config::schedule::QUIET;
use lnk_agent::journal::{Content, SEND_FILE};
use pulldown_cmark::{Event, Parser, Tag};

const MAX_FILES: usize = 10;
/// Link's own, and the one that harnesses and their skills teach.
const FILE_MARKERS: [&str; 2] = [SEND_FILE, "MEDIA:"];
/// Link's own, and those that harnesses teach.
const SILENCE: [&str; 4] = [QUIET, "NO_REPLY", "HEARTBEAT_OK", "[SILENT]"];

/// An answer's text, and then each file that it names.
pub fn contents(answer: &str) -> Vec<Content> {
    let answer = without_silence(answer);
    let blocks = Parser::new(answer)
        .into_offset_iter()
        .filter(|(event, _)| matches!(event, Event::Start(Tag::CodeBlock(_))));
    let code: Vec<Range<usize>> = blocks.map(|(_, range)| range).collect();
    let (mut text, mut files, mut end) = (String::new(), Vec::new(), 0);
    for line in answer.split_inclusive('\n') {
        end += line.len();
        let is_directive = |_: &&str| {
            let next = code.get(code.partition_point(|block| block.end < end));
            files.len() < MAX_FILES && next.is_none_or(|block| block.start >= end)
        };
        match file_named_by(line).filter(is_directive) {
            // The service shows what is there.
            Some(url) if url.starts_with("https://") || url.starts_with("http://") => {
                text.extend([url, "\n"]);
            }
            Some(path) => {
                let file = Content::File(path.into());
                if !files.contains(&file) {
                    files.push(file);
                }
            }
            None => text += line,
        }
    }
    Some(text)
        .filter(|text| !text.trim().is_empty())
        .map(Content::Text)
        .into_iter()
        .chain(files)
        .collect()
}

/// The answer without its last line, if that is a word for silence.
pub fn without_silence(answer: &str) -> &str {
    let whole = answer.trim_end();
    let (before, last) = whole.rsplit_once('\n').unwrap_or(("", whole));
    // Models like to dress a marker up.
    let word = last.trim_matches(|c: char| c.is_whitespace() || "*_`\"'.!".contains(c));
    if SILENCE.iter().any(|it| it.eq_ignore_ascii_case(word)) {
        before
    } else {
        answer
    }
}

/// The marker and the path may each be in bold, in code or in quotes, and the line in a list.
fn file_named_by(line: &str) -> Option<&str> {
    let line = line.trim_start_matches(|c: char| c.is_whitespace() || "-*_`".contains(c));
    let rest = FILE_MARKERS.iter().find_map(|marker| {
        let rest = line.strip_prefix(marker.trim_end_matches(':'))?;
        rest.trim_start_matches(['*', '_', '`']).strip_prefix(':')
    })?;
    let path = rest.trim_matches(|c: char| c.is_whitespace() || "*`\"'".contains(c));
    Some(path.trim_start_matches("file://")).filter(|path| !path.trim().is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_named_on_a_line_of_its_own_outside_code() {
        let text = "Say SEND-FILE: a\n```\nSEND-FILE: b\n```\nMedia: the press\nMEDIA:\n";
        for line in [
            "SEND-FILE: `c d.txt`",
            "**SEND-FILE:** c d.txt",
            "**SEND-FILE**: \"c d.txt\"\r\n",
            "- **SEND-FILE: c d.txt**",
            "`MEDIA:c d.txt`",
            "MEDIA:c d.txt\nSEND-FILE: c d.txt\nNO_REPLY",
        ] {
            assert_eq!(
                contents(&format!("{text}{line}")),
                [Content::Text(text.into()), Content::File("c d.txt".into())],
                "{line}"
            );
        }
        let link = "https://example.org/a.png\n";
        assert_eq!(
            contents(&format!("MEDIA:{link}")),
            [Content::Text(link.into())]
        );
    }

    #[test]
    fn a_word_for_silence_counts_only_as_the_whole_last_line() {
        for word in ["**NO_REPLY**", "HEARTBEAT_OK.\n", " [SILENT]", "no_reply"] {
            assert_eq!(contents(word), []);
            assert_eq!(without_silence(&format!("Done.\n{word}")), "Done.");
        }
        for text in [
            "NO_REPLY is a word",
            "Silent.",
            "No reply.",
            "```\nNO_REPLY\n```",
        ] {
            assert_eq!(without_silence(text), text);
        }
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;

    use super::*;

    const ANSWER: &str = r#"(SEND-FILE:|MEDIA:|NO_REPLY|file://|https://|a|猫| |    |- |> |\*\*|`|"|~~~|\n|\n|\r\n){0,20}"#;

    proptest! {
        #![proptest_config(lnk_agent::fuzz::config())]

        #[test]
        fn no_word_is_lost_and_nothing_is_empty(answer in ANSWER) {
            let mut kept = String::new();
            for content in contents(&answer) {
                let text = match content {
                    Content::Text(text) => text,
                    Content::File(path) => path,
                    other => panic!("{other:?}"),
                };
                prop_assert!(!text.trim().is_empty());
                kept += &text;
            }
            prop_assert_eq!(kept.contains('猫'), answer.contains('猫'));
        }

        #[test]
        fn a_block_of_code_names_no_file(code in ANSWER, closing in "(\n```)?\n?") {
            let answer = format!("````\n{code}{closing}");
            prop_assert_eq!(contents(&answer), [Content::Text(without_silence(&answer).into())]);
        }
    }
}
