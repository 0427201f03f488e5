//! Markdown as a flat list of steps, from which the page builds elements. No step holds markup:
//! HTML stays text, and a picture becomes a link, since loading one could carry data out.

use pulldown_cmark::{Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};
use serde::Serialize;
use url::Url;

/// Deeper elements are left out, and their text is kept.
const MAX_DEPTH: usize = 24;
/// Text that needs more is shown as it was written, since so many elements would stall the page.
const MAX_STEPS: usize = 20_000;

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// An element, by its tag.
    Open(&'static str),
    /// A numbered list, by its first number.
    List(u64),
    Link(Url),
    Text(String),
    Close,
}

pub fn steps(markdown: &str) -> Vec<Step> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut steps, mut depth, mut is_heading_row) = (Vec::new(), 0, false);
    for event in Parser::new_ext(markdown, options) {
        if steps.len() > MAX_STEPS {
            return vec![Step::Open("pre"), Step::Text(markdown.into()), Step::Close];
        }
        match event {
            Event::Start(tag) => {
                is_heading_row |= tag == Tag::TableHead;
                depth += 1;
                steps.extend((depth <= MAX_DEPTH).then(|| opening(&tag, is_heading_row)));
                if let Tag::Image { .. } = tag {
                    steps.push(Step::Text("Picture: ".into()));
                }
            }
            Event::End(tag) => {
                is_heading_row &= tag != TagEnd::TableHead;
                steps.extend((depth <= MAX_DEPTH).then_some(Step::Close));
                depth -= 1;
            }
            Event::Code(text) => {
                steps.extend([
                    Step::Open("code"),
                    Step::Text(text.into_string()),
                    Step::Close,
                ]);
            }
            Event::SoftBreak | Event::HardBreak => steps.extend([Step::Open("br"), Step::Close]),
            Event::Rule => steps.extend([Step::Open("hr"), Step::Close]),
            Event::TaskListMarker(is_done) => {
                steps.push(Step::Text(if is_done { "☑ " } else { "☐ " }.into()));
            }
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => steps.push(Step::Text(text.into_string())),
        }
    }
    steps
}

fn opening(tag: &Tag<'_>, is_heading_row: bool) -> Step {
    Step::Open(match tag {
        Tag::Link {
            link_type: LinkType::Email,
            dest_url,
            ..
        } => return link(&format!("mailto:{dest_url}")),
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => return link(dest_url),
        Tag::List(Some(first)) => return Step::List(*first),
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Paragraph => "p",
        // The page's own headings come above them.
        Tag::Heading { level, .. } if *level <= HeadingLevel::H2 => "h3",
        Tag::Heading { .. } => "h4",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell if is_heading_row => "th",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        _ => "span",
    })
}

fn link(address: &str) -> Step {
    match Url::parse(address) {
        Ok(url) if matches!(url.scheme(), "http" | "https" | "mailto") => Step::Link(url),
        _ => Step::Open("span"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_of_the_web_or_of_mail_is_a_link() {
        let is_link = |address: &str| {
            let steps = steps(&format!("[a](<{address}>) ![b](<{address}>)"));
            steps.iter().any(|step| matches!(step, Step::Link(_)))
        };
        assert!(is_link("https://example.org/a") && is_link("mailto:a@example.org"));
        for address in [
            "javascript:alert(1)",
            " JaVa&#9;Script:alert(1)",
            "data:text/html,a",
            "file:///etc/passwd",
            "//example.org",
            "#/main/access",
        ] {
            assert!(!is_link(address), "{address}");
        }
    }

    #[test]
    fn an_answer_of_very_many_elements_is_one_block_with_all_its_text() {
        let text = "a\n".repeat(MAX_STEPS);
        assert_eq!(
            steps(&text),
            [Step::Open("pre"), Step::Text(text), Step::Close]
        );
    }

    #[test]
    fn deep_nesting_keeps_its_text_and_closes_what_it_opens() {
        let steps = steps(&format!("{} deep", ">".repeat(10_000)));
        let closed = steps.iter().filter(|step| **step == Step::Close).count();
        assert_eq!((steps.len(), closed), (2 * MAX_DEPTH + 1, MAX_DEPTH));
        assert_eq!(steps[MAX_DEPTH], Step::Text("deep".into()));
    }
}
