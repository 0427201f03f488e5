//! The main text of a page. Only the `link` command may call this, since that runs in a sandbox.

use dom_smoothie::{Config, Readability, TextMode};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use url::Url;

/// How far into a page its encoding may be declared.
const HEAD_BYTES: usize = 2048;

/// Goes by a byte-order mark, the `content_type`, a `<meta>` tag, and last by the bytes themselves.
pub fn decode(bytes: &[u8], content_type: &str) -> String {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD_BYTES)]);
    let in_page = || declared(&head).filter(|_| content_type.contains("html"));
    let guessed = || str::from_utf8(bytes).map_or(WINDOWS_1252, |_| UTF_8);
    let encoding = declared(content_type).or_else(|| Some(in_page()?.output_encoding()));
    encoding.unwrap_or_else(guessed).decode(bytes).0.into()
}

fn declared(text: &str) -> Option<&'static Encoding> {
    let text = text.to_ascii_lowercase();
    let value = text
        .split_once("charset=")?
        .1
        .trim_start_matches(['"', '\'']);
    let label = value.split(['"', '\'', ';', ' ', '/', '>']).next()?;
    Encoding::for_label(label.as_bytes())
}

/// The title and the main text, or `None` for a page without text.
pub fn to_markdown(html: String, url: &Url) -> Option<String> {
    let config = Config {
        text_mode: TextMode::Markdown,
        ..Config::default()
    };
    let mut page = Readability::new(html, Some(url.as_str()), Some(config)).ok()?;
    let article = page.parse().ok()?;
    match (article.title.trim(), article.text_content.trim()) {
        (_, "") => None,
        ("", text) => Some(text.into()),
        (title, text) => Some(format!("# {title}\n\n{text}")),
    }
}
