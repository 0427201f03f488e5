//! An answer as a voice would read it.

use lnk_agent::journal::Content;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::files;

/// The words of `answer`, with no markup and no blocks of code, in at most `limit` bytes.
pub fn spoken(answer: &str, limit: usize) -> String {
    let Some(Content::Text(markdown)) = files::contents(answer).into_iter().next() else {
        return String::new();
    };
    let (mut words, mut is_code) = (String::new(), false);
    for event in Parser::new(&markdown) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_code = true,
            Event::End(TagEnd::CodeBlock) => is_code = false,
            Event::Text(text) | Event::Code(text) if !is_code => words += &text,
            Event::SoftBreak | Event::HardBreak => words.push(' '),
            Event::End(TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::Item) => words.push('\n'),
            _ => {}
        }
    }
    if words.len() > limit {
        let kept = &words[..words.floor_char_boundary(limit)];
        let end = kept
            .rfind(['.', '!', '?', '\n'])
            .map_or(kept.len(), |at| at + 1);
        words.truncate(end);
    }
    words.trim().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_and_code_are_not_read_out_and_a_long_answer_ends_with_a_sentence() {
        let answer =
            "# Plan\nSee **[this](https://a.example)**.\n```\nrm x\n```\nThen rest a while.";
        assert_eq!(spoken(answer, 100), "Plan\nSee this.\nThen rest a while.");
        assert_eq!(spoken(answer, 25), "Plan\nSee this.");
    }
}
