//! Slack's `mrkdwn`.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text::{Markup, Style, by_line, fenced, quoted};

static LINK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"<((?:https?|mailto|tel):[^|>]*)(?:\|([^>]*))?>").expect("the pattern is valid")
});

/// A mark that could begin a style: it begins a word.
static OPENING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(^|[\s(\[{])([*_~`])").expect("the pattern is valid"));

pub struct Mrkdwn {
    /// Whether Slack looks for marks in the message.
    pub is_styled: bool,
}

impl Mrkdwn {
    pub const STYLED: Self = Self { is_styled: true };
}

/// Every mention begins with `<`, so this also keeps the text from pinging.
fn with_entities(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

impl Markup for Mrkdwn {
    /// Slack has no escape for a mark, but one after a soft hyphen, which is invisible, begins no word.
    fn escape(&self, text: &str) -> String {
        let text = with_entities(text);
        if self.is_styled {
            OPENING.replace_all(&text, "${1}\u{ad}${2}").into()
        } else {
            text
        }
    }

    fn wrap(&self, style: &Style, raw: &str, marked: &str) -> String {
        match style {
            Style::Bold => by_line("*", marked),
            Style::Italic => by_line("_", marked),
            Style::Strike => by_line("~", marked),
            Style::Code if raw.contains('`') => marked.into(),
            Style::Code => by_line("`", &with_entities(raw)),
            Style::Block(_) => fenced("", &with_entities(raw)),
            Style::Link(url) if url == raw => format!("<{}>", with_entities(url)),
            Style::Link(url) => format!(
                "<{}|{}>",
                with_entities(url),
                with_entities(&raw.replace('\n', " "))
            ),
            Style::Quote => quoted(marked),
        }
    }
}

/// A message as its sender typed it.
pub fn as_typed(text: &str) -> String {
    let unlinked = LINK.replace_all(text, |link: &Captures<'_>| {
        match link.get(2).map(|label| label.as_str()) {
            Some(label) if link[1].ends_with(label) => label.to_owned(),
            Some(label) => format!("[{label}]({})", &link[1]),
            None => link[1].to_owned(),
        }
    });
    unlinked
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
}
