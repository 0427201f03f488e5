//! The model's Markdown on its way to a phone: parsed once, split into parts, and only then
//! written in a service's own form, so that each part stands alone.

mod globs;
mod markup;
mod parse;
mod split;

use std::ops::Range;

pub use self::globs::escape_globs;
pub use self::markup::{Markup, by_line, fenced, quoted};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Style {
    Bold,
    Italic,
    Strike,
    Code,
    /// A block of code, with its language, which may be empty.
    Block(String),
    /// An `http` or `https` address. No other kind is ever a link.
    Link(String),
    Quote,
}

impl Style {
    pub fn is_code(&self) -> bool {
        matches!(self, Self::Code | Self::Block(_))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Span {
    /// In bytes.
    pub range: Range<usize>,
    pub style: Style,
}

/// Text as it is read, and how it looks. Spans nest, and come in the order in which they open.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rich {
    pub text: String,
    pub spans: Vec<Span>,
}

impl Rich {
    pub fn plain(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            spans: Vec::new(),
        }
    }

    /// The same words without any formatting, for when a service refuses that.
    pub fn unstyled(&self) -> Self {
        Self::plain(self.with_links_spelled_out().text)
    }

    /// With each link's address after its label.
    pub fn with_links_spelled_out(&self) -> Self {
        self.with_insertions(self.spans.iter().filter_map(|span| match &span.style {
            Style::Link(url) if *url != self.text[span.range.clone()] => {
                Some((span.range.end, format!(" ({url})")))
            }
            _ => None,
        }))
    }

    /// With more text at some positions, which must come in order.
    pub fn with_insertions(&self, insertions: impl IntoIterator<Item = (usize, String)>) -> Self {
        let (mut text, mut copied, mut shifts) = (String::new(), 0, Vec::new());
        for (at, more) in insertions {
            text.extend([&self.text[copied..at], &more]);
            copied = at;
            shifts.push((at, text.len() - at));
        }
        text += &self.text[copied..];
        let shift_before = |limit: usize| {
            let passed = shifts.partition_point(|(at, _)| *at < limit);
            shifts[..passed].last().map_or(0, |(_, shift)| *shift)
        };
        let moved = |Span { range, style }: &Span| Span {
            range: range.start + shift_before(range.start + 1)..range.end + shift_before(range.end),
            style: style.clone(),
        };
        Self {
            text,
            spans: self.spans.iter().map(moved).collect(),
        }
    }

    /// Each span's start and length in UTF-16 units.
    pub fn utf16_spans(&self) -> impl Iterator<Item = (usize, usize, &Style)> {
        let units = |range: Range<usize>| self.text[range].encode_utf16().count();
        self.spans.iter().map(move |span| {
            (
                units(0..span.range.start),
                units(span.range.clone()),
                &span.style,
            )
        })
    }

    /// At most the last `bytes` of it, with a mark where something is left out.
    pub fn tail(&self, bytes: usize) -> Self {
        let length = self.text.len();
        let start = self.text.ceil_char_boundary(length.saturating_sub(bytes));
        let tail = self.slice(start..length);
        tail.with_insertions((start > 0).then(|| (0, "…".into())))
    }

    fn slice(&self, range: Range<usize>) -> Self {
        let clip = |span: &Span| {
            let (start, end) = (
                span.range.start.max(range.start),
                span.range.end.min(range.end),
            );
            (start < end).then(|| Span {
                range: start - range.start..end - range.start,
                style: span.style.clone(),
            })
        };
        let spans = self
            .spans
            .iter()
            .take_while(|span| span.range.start < range.end)
            .filter_map(clip)
            .collect();
        Self {
            text: self.text[range].into(),
            spans,
        }
    }
}
