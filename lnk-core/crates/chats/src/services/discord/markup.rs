//! Discord's Markdown.

use crate::text::{Markup, Style, by_line, fenced, quoted};

pub struct Markdown;

impl Markup for Markdown {
    fn escape(&self, text: &str) -> String {
        let (mut escaped, mut begins_line) = (String::new(), true);
        for c in text.chars() {
            if "\\*_~|`[<".contains(c) || (begins_line && "#>-".contains(c)) {
                escaped.push('\\');
            }
            escaped.push(c);
            begins_line = c == '\n' || (begins_line && c == ' ');
        }
        escaped
    }

    fn wrap(&self, style: &Style, raw: &str, marked: &str) -> String {
        match style {
            Style::Bold => by_line("**", marked),
            Style::Italic => by_line("*", marked),
            Style::Strike => by_line("~~", marked),
            Style::Code if raw.contains("``") => marked.into(),
            Style::Code if raw.contains('`') => format!("`` {raw} ``"),
            Style::Code => format!("`{raw}`"),
            Style::Block(language) => fenced(language, raw),
            Style::Link(url) if url == raw => format!("<{url}>"),
            Style::Link(url) => format!(
                "[{}](<{url}>)",
                marked.replace(']', "\\]").replace('\n', " ")
            ),
            Style::Quote => quoted(marked),
        }
    }
}
