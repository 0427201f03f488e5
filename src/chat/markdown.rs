//! Markdown on a terminal, drawn as it arrives.

use std::fmt::Write;

use lnk_agent::text::printable;
use pulldown_cmark::{Event, Options, Parser};
use termimad::crossterm::style::{Attribute, Color};
use termimad::{Alignment, MadSkin};

/// Longer lines are hard to read.
const MAX_WIDTH: usize = 100;
const MIN_WIDTH: usize = 20;

/// Each method returns what to write to the terminal.
pub struct Renderer {
    skin: MadSkin,
    width: usize,
    height: usize,
    /// What may yet change: the last line, and a table that it may belong to.
    pending: String,
    /// The rows that `pending` takes on the screen.
    drawn_rows: usize,
    /// The fence of the block of code that is open.
    fence: Option<String>,
}

impl Renderer {
    pub fn for_terminal() -> Self {
        let (columns, rows) = termimad::terminal_size();
        let is_plain = std::env::var_os("NO_COLOR").is_some_and(|it| !it.is_empty());
        Self::new(columns.into(), rows.into(), is_plain)
    }

    fn new(columns: usize, rows: usize, is_plain: bool) -> Self {
        let mut skin = MadSkin::no_style();
        if !is_plain {
            skin.bold.add_attr(Attribute::Bold);
            skin.italic.add_attr(Attribute::Italic);
            skin.strikeout.add_attr(Attribute::CrossedOut);
            skin.inline_code.set_fg(Color::DarkCyan);
            for header in &mut skin.headers {
                header.add_attr(Attribute::Bold);
                header.align = Alignment::Left;
            }
        }
        Self {
            skin,
            // A full row would make some terminals move on to the next.
            width: columns.saturating_sub(1).clamp(MIN_WIDTH, MAX_WIDTH),
            height: rows.max(4),
            pending: String::new(),
            drawn_rows: 0,
            fence: None,
        }
    }

    pub fn push(&mut self, text: &str) -> String {
        let mut screen = self.erase();
        self.pending += &printable(text);
        let settled = String::from_iter(self.pending.drain(..self.pending_start()));
        screen += &self.render(&settled);

        // Rows that have scrolled away could not be erased, and code is shown by whole lines.
        if self.fence.is_none() && !self.pending.is_empty() {
            let draft = self.prose(&self.pending);
            let rows = Vec::from_iter(draft.split_inclusive('\n'));
            self.drawn_rows = rows.len().min(self.height - 2);
            screen.extend(rows[rows.len() - self.drawn_rows..].iter().copied());
        }
        screen
    }

    /// For a text that has come at once.
    pub fn whole(mut self, text: &str) -> String {
        self.render(&printable(text))
    }

    /// Ends the text, so that something else can be printed.
    pub fn finish(&mut self) -> String {
        let pending = std::mem::take(&mut self.pending);
        let screen = self.erase() + &self.render(&pending);
        self.fence = None;
        screen
    }

    fn pending_start(&self) -> usize {
        let whole_lines = &self.pending[..self.pending.rfind('\n').map_or(0, |at| at + 1)];
        let rows = whole_lines.split_inclusive('\n').rev();
        let table = rows.take_while(|line| line.starts_with('|'));
        whole_lines.len() - table.map(str::len).sum::<usize>()
    }

    fn erase(&mut self) -> String {
        match std::mem::take(&mut self.drawn_rows) {
            0 => String::new(),
            rows => format!("\r\x1b[{rows}A\x1b[J"),
        }
    }

    /// Code stays as it was written, so that it can be copied.
    fn render(&mut self, lines: &str) -> String {
        let (mut screen, mut prose) = (String::new(), String::new());
        for line in lines.lines() {
            let mark = line.trim();
            match &self.fence {
                Some(open) if mark.starts_with(open.as_str()) && fence_of(mark) == Some(mark) => {
                    self.fence = None;
                }
                Some(_) => _ = writeln!(screen, "{}", self.skin.inline_code.apply_to(line)),
                None => match fence_of(mark) {
                    Some(fence) => {
                        screen += &self.prose(&std::mem::take(&mut prose));
                        self.fence = Some(fence.into());
                    }
                    None => prose.extend([line, "\n"]),
                },
            }
        }
        screen + &self.prose(&prose)
    }

    fn prose(&self, markdown: &str) -> String {
        let markdown = with_plain_marks_escaped(&lnk_chats::escape_globs(markdown, &['*']));
        self.skin.text(&markdown, Some(self.width)).to_string()
    }
}

/// termimad takes a mark that is never closed for a style, and would drop the star of `*.txt`.
fn with_plain_marks_escaped(markdown: &str) -> String {
    let (mut escaped, mut done) = (String::new(), 0);
    let events = Parser::new_ext(markdown, Options::ENABLE_STRIKETHROUGH).into_offset_iter();
    for (_, text) in events.filter(|(event, _)| matches!(event, Event::Text(_))) {
        for (at, _) in markdown[text.clone()].match_indices(['*', '~', '`']) {
            let before = &markdown[done..text.start + at];
            escaped.extend([before, if before.ends_with('\\') { "" } else { "\\" }]);
            done = text.start + at;
        }
    }
    escaped + &markdown[done..]
}

fn fence_of(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|it| "`~".contains(*it))?;
    let rest = line.trim_start_matches(mark);
    let fence = &line[..line.len() - rest.len()];
    (fence.len() >= 3 && !rest.contains('`')).then_some(fence)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What stays on a screen that is sent `written`.
    fn screen(written: &str) -> Vec<String> {
        let mut pieces = written.split("\r\x1b[");
        let mut rows = Vec::from_iter(pieces.next().unwrap().lines());
        for piece in pieces {
            let (erased, drawn) = piece.split_once("A\x1b[J").unwrap();
            rows.truncate(rows.len() - erased.parse::<usize>().unwrap());
            rows.extend(drawn.lines());
        }
        rows.iter().map(|row| row.trim_end().into()).collect()
    }

    #[test]
    fn the_screen_is_the_same_however_the_text_is_split() {
        let text = "# Plan\nBuy **oat milk** and then a loaf: 2 * 3, ~/*.txt a_b_c.\n\n\
            |a|b|\n|-|-|\n|1|22|\n\n````sh\n```\nrm **/*.tmp && echo a line too long to fit\n````\nDone\x1b[2J";
        let shown = |size: usize| {
            let mut renderer = Renderer::new(25, 24, true);
            let chunks = text.as_bytes().chunks(size);
            let written: String = chunks
                .map(|it| renderer.push(str::from_utf8(it).unwrap()))
                .collect();
            screen(&(written + &renderer.finish()))
        };
        let whole = shown(text.len());
        assert_eq!(
            whole[..3],
            ["Plan", "Buy oat milk and then a", "loaf: 2 * 3, ~/*.txt"]
        );
        assert_eq!(
            whole[whole.len() - 3..],
            [
                "```",
                "rm **/*.tmp && echo a line too long to fit",
                "Done\\u{1b}[2J"
            ]
        );
        for size in [1, 2, 7] {
            assert_eq!(shown(size), whole, "in pieces of {size}");
        }
    }
}
