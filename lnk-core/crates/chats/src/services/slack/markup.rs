//! Slack's `mrkdwn`.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text::{Markup, Style, by_line, fenced, quoted};

static LINK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"<((?:https?|mailto|tel):[^|>]*)(?:\|([^>]*))?>").expect("the pattern is valid")
});

pub struct Mrkdwn;

impl Markup for Mrkdwn {
    /// Every mention begins with `<`, so this also keeps the text from pinging.
    fn escape(&self, text: &str) -> String {
        text.replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
    }

    fn wrap(&self, style: &Style, raw: &str, marked: &str) -> String {
        match style {
            Style::Bold => by_line("*", marked),
            Style::Italic => by_line("_", marked),
            Style::Strike => by_line("~", marked),
            Style::Code if raw.contains('`') => marked.into(),
            Style::Code => by_line("`", marked),
            Style::Block(_) => fenced("", marked),
            Style::Link(url) if url == raw => format!("<{}>", self.escape(url)),
            Style::Link(url) => format!(
                "<{}|{}>",
                self.escape(url),
                self.escape(&raw.replace('\n', " "))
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
