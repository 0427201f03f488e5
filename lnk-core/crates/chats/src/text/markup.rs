//! Writing styled text for a service that takes marks in the text itself.

use std::iter::Peekable;
use std::ops::Range;
use std::slice;

use super::{Rich, Span, Style};

pub trait Markup {
    /// `text`, such that none of it is taken for a mark.
    fn escape(&self, text: &str) -> String;

    /// A span, given its text as it is read (`raw`) and with the marks inside it (`marked`).
    fn wrap(&self, style: &Style, raw: &str, marked: &str) -> String;
}

impl Rich {
    pub fn marked_up(&self, markup: &impl Markup) -> String {
        self.mark_up(
            0..self.text.len(),
            &mut self.spans.iter().peekable(),
            markup,
        )
    }

    fn mark_up(
        &self,
        range: Range<usize>,
        spans: &mut Peekable<slice::Iter<'_, Span>>,
        markup: &impl Markup,
    ) -> String {
        let (mut marked, mut written) = (String::new(), range.start);
        while let Some(span) = spans.next_if(|span| span.range.start < range.end) {
            marked += &markup.escape(&self.text[written..span.range.start]);
            let inner = self.mark_up(span.range.clone(), spans, markup);
            marked += &markup.wrap(&span.style, &self.text[span.range.clone()], &inner);
            written = span.range.end;
        }
        marked + &markup.escape(&self.text[written..range.end])
    }
}

/// Puts `mark` around the words of each line: a mark counts only when it touches them.
pub fn by_line(mark: &str, text: &str) -> String {
    let wrap = |line: &str| match line.trim() {
        "" => line.to_owned(),
        words => line.replacen(words, &format!("{mark}{words}{mark}"), 1),
    };
    Vec::from_iter(text.split('\n').map(wrap)).join("\n")
}

/// A block of code. Neither Slack nor Discord can escape a fence within it, so that is broken up.
pub fn fenced(language: &str, code: &str) -> String {
    let code = code.replace("```", "`\u{200b}`\u{200b}`\u{200b}");
    format!("```{language}\n{code}\n```")
}

pub fn quoted(text: &str) -> String {
    format!("> {}", text.replace('\n', "\n> "))
}
