//! From Markdown to what a chat can show. What it cannot, such as lists and tables, becomes text.

use std::mem::discriminant;
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd, TextMergeStream};
use regex::Regex;

use super::{Rich, Span, Style};

/// A longer address stays text, so that a link always fits in a message.
const MAX_URL_BYTES: usize = 500;
const MAX_INDENT: usize = 8;

static BARE_URL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"https?://(?:[!#-'*-;=?-Z_a-z~]|\([!#-'*-;=?-Z_a-z~]*\))*(?:[[:alnum:]/=_#-]|\([[:word:]]*\))"#).expect("the pattern is valid")
});

impl Rich {
    pub fn from_markdown(markdown: &str) -> Self {
        let escaped = super::escape_globs(markdown, &['*', '_']);
        let options = Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES;
        let mut writer = Writer::default();
        TextMergeStream::new(Parser::new_ext(&escaped, options))
            .for_each(|event| writer.take(event));
        let rich = writer.rich.slice(0..writer.rich.text.trim_end().len());
        // Some text, such as a lone `*` or a link's definition, is all markup.
        if rich.text.chars().all(|c| c.is_whitespace() || c == '•') {
            Self::plain(markdown.trim())
        } else {
            rich
        }
    }
}

#[derive(Default)]
struct Writer {
    rich: Rich,
    /// The span of each open tag that has one.
    open: Vec<Option<usize>>,
    /// The open spans, of which there is at most one for each kind of style.
    styles: Vec<usize>,
    /// The next number of each open list that has numbers.
    lists: Vec<Option<u64>>,
    /// The addresses that cannot be links, to be written after their labels.
    addresses: Vec<Option<String>>,
    table: Option<Vec<Vec<String>>>,
    after_bullet: bool,
}

impl Writer {
    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) => self.write_with_links(&text),
            Event::Code(code) => self.write_in(Style::Code, &code),
            // The model means `<b>` or `Vec<T>` to be read.
            Event::Html(text) | Event::InlineHtml(text) => self.write(&text),
            Event::SoftBreak | Event::HardBreak => self.write("\n"),
            Event::Rule => {
                self.begin_block();
                self.write("———");
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        if matches!(
            tag,
            Tag::Paragraph
                | Tag::Heading { .. }
                | Tag::BlockQuote(_)
                | Tag::CodeBlock(_)
                | Tag::HtmlBlock
                | Tag::List(_)
                | Tag::Table(_)
        ) {
            self.begin_block();
        }
        let style = match tag {
            Tag::Heading { .. } | Tag::Strong => Some(Style::Bold),
            Tag::Emphasis => Some(Style::Italic),
            Tag::Strikethrough => Some(Style::Strike),
            Tag::BlockQuote(_) => Some(Style::Quote),
            Tag::CodeBlock(kind) => Some(Style::Block(language(&kind))),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                let style = link(&dest_url).filter(|style| self.can_open(style));
                self.addresses
                    .push(style.is_none().then(|| dest_url.to_string()));
                style
            }
            other => {
                self.start_structure(&other);
                None
            }
        };
        self.open(style);
    }

    fn start_structure(&mut self, tag: &Tag<'_>) {
        match (tag, &mut self.table) {
            (Tag::List(first), _) => self.lists.push(*first),
            (Tag::Item, _) => self.bullet(),
            (Tag::Table(_), table) => *table = Some(Vec::new()),
            (Tag::TableHead | Tag::TableRow, Some(rows)) => rows.push(Vec::new()),
            (Tag::TableCell, Some(rows)) => rows
                .last_mut()
                .into_iter()
                .for_each(|row| row.push(String::new())),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        self.close();
        match tag {
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Link | TagEnd::Image => {
                let address = self.addresses.pop().flatten();
                if let Some(address) = address.filter(|address| !self.rich.text.ends_with(address))
                {
                    self.write(&format!(" ({address})"));
                }
            }
            TagEnd::Table => {
                let rows = self.table.take().unwrap_or_default();
                self.write_in(Style::Block(String::new()), &lined_up(&rows));
            }
            _ => {}
        }
    }

    fn can_open(&self, style: &Style) -> bool {
        let excludes = |open: &Style| open.is_code() || discriminant(open) == discriminant(style);
        self.table.is_none()
            && !self
                .styles
                .iter()
                .any(|index| excludes(&self.rich.spans[*index].style))
    }

    fn open(&mut self, style: Option<Style>) {
        let index = style.filter(|style| self.can_open(style)).map(|style| {
            let at = self.rich.text.len();
            self.rich.spans.push(Span {
                range: at..at,
                style,
            });
            self.rich.spans.len() - 1
        });
        self.styles.extend(index);
        self.open.push(index);
    }

    fn close(&mut self) {
        let Some(index) = self.open.pop().flatten() else {
            return;
        };
        self.styles.pop();
        let Rich { text, spans } = &mut self.rich;
        let start = spans[index].range.start;
        if let (Style::Link(url), true) = (&spans[index].style, text.len() == start) {
            text.push_str(url);
        }
        spans[index].range.end = start + text[start..].trim_end_matches('\n').len();
    }

    fn write(&mut self, text: &str) {
        self.after_bullet = false;
        let cell = self
            .table
            .as_mut()
            .and_then(|rows| rows.last_mut()?.last_mut());
        cell.unwrap_or(&mut self.rich.text).push_str(text);
    }

    fn write_in(&mut self, style: Style, text: &str) {
        self.open(Some(style));
        self.write(text);
        self.close();
    }

    /// A bare address is marked as a link, so that no escaping breaks it.
    fn write_with_links(&mut self, text: &str) {
        let mut written = 0;
        for found in BARE_URL.find_iter(text) {
            if let Some(style) = link(found.as_str()) {
                self.write(&text[written..found.start()]);
                self.write_in(style, found.as_str());
                written = found.end();
            }
        }
        self.write(&text[written..]);
    }

    fn bullet(&mut self) {
        self.end_lines(1);
        let indent = "   ".repeat(self.lists.len().saturating_sub(1).min(MAX_INDENT));
        let bullet = match self.lists.last_mut() {
            Some(Some(number)) => format!("{}.", std::mem::replace(number, *number + 1)),
            _ => "•".into(),
        };
        self.write(&format!("{indent}{bullet} "));
        self.after_bullet = true;
    }

    fn begin_block(&mut self) {
        if !self.after_bullet {
            self.end_lines(if self.lists.is_empty() { 2 } else { 1 });
        }
    }

    fn end_lines(&mut self, wanted: usize) {
        let text = &mut self.rich.text;
        let present = text.len() - text.trim_end_matches('\n').len();
        if !text.is_empty() {
            text.push_str(&"\n".repeat(wanted.saturating_sub(present)));
        }
    }
}

fn link(address: &str) -> Option<Style> {
    let is_web = ["https://", "http://"]
        .iter()
        .any(|scheme| address.starts_with(scheme));
    let is_whole =
        !address.contains(|c: char| c.is_whitespace() || c.is_control() || "<>|`\\".contains(c));
    (is_web && is_whole && address.len() <= MAX_URL_BYTES && url::Url::parse(address).is_ok())
        .then(|| Style::Link(address.into()))
}

fn language(kind: &CodeBlockKind<'_>) -> String {
    let CodeBlockKind::Fenced(info) = kind else {
        return String::new();
    };
    info.chars()
        .take_while(|c| c.is_ascii_alphanumeric() || "+#-".contains(*c))
        .take(20)
        .collect()
}

fn lined_up(rows: &[Vec<String>]) -> String {
    /// One long cell must not widen every row.
    const MAX_PADDED: usize = 40;
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count().min(MAX_PADDED))
            .max()
    };
    let widths = Vec::from_iter((0..).map_while(width));
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}"));
        Vec::from_iter(cells).join(" | ").trim_end().to_owned()
    };
    Vec::from_iter(rows.iter().map(line)).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn structure_becomes_text() {
        let rich = Rich::from_markdown(
            "# Plan\n1. one\n   - a<b\n2. two\n\n|a|bb|\n|-|-|\n|ccc|d|\n\nVec<T> [me](tg://user?id=1)",
        );
        assert_eq!(
            rich.text,
            "Plan\n\n1. one\n   • a<b\n2. two\n\na   | bb\nccc | d\n\nVec<T> me (tg://user?id=1)"
        );
        assert_eq!(
            Vec::from_iter(rich.spans.into_iter().map(|span| span.style)),
            [Style::Bold, Style::Block(String::new())]
        );
    }

    #[test]
    fn a_bare_address_ends_before_its_punctuation() {
        let rich = Rich::from_markdown("(see https://a.example/x_(y), or https://b.example/c.)");
        let links = Vec::from_iter(rich.spans.iter().map(|span| &rich.text[span.range.clone()]));
        assert_eq!(links, ["https://a.example/x_(y)", "https://b.example/c"]);
    }
}
