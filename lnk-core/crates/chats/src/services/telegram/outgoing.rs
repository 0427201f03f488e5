//! Messages and files in the form that Telegram takes.

use lnk_agent::journal::Button;
use lnk_agent::text::excerpt;
use serde_json::{Value, json};

use crate::message::{ChatAddress, File};
use crate::text::{Rich, Style};

const MAX_PHOTO_BYTES: usize = 10_000_000;
const MAX_LABEL_CHARS: usize = 60;
/// The characters of labels that a phone shows side by side.
const ROW_CHARS: usize = 24;

pub fn message(to: &ChatAddress, part: &Rich) -> Value {
    let (mut message, part) = (target(to), without_mentions(part));
    message["entities"] = part.utf16_spans().map(entity).collect();
    message["text"] = part.text.into();
    message["link_preview_options"] = json!({"is_disabled": true});
    message
}

pub fn keyboard(buttons: &[Button]) -> Value {
    let keys = Vec::from_iter(buttons.iter().map(|Button { label, value }| {
        json!({"text": excerpt(label, MAX_LABEL_CHARS), "callback_data": value})
    }));
    let width: usize = buttons.iter().map(|it| it.label.chars().count()).sum();
    let in_a_row = if width <= ROW_CHARS { 4 } else { 1 };
    json!({"inline_keyboard": Vec::from_iter(keys.chunks(in_a_row))})
}

/// The method and the field that send a file as what it is, if there are any but a document's.
pub fn as_media(file: &File) -> Option<(&'static str, &'static str)> {
    Some(match file.media_type() {
        _ if file.is_voice() => ("sendVoice", "voice"),
        "image/gif" => ("sendAnimation", "animation"),
        "image/jpeg" | "image/png" | "image/webp" if file.bytes.len() <= MAX_PHOTO_BYTES => {
            ("sendPhoto", "photo")
        }
        "audio/mpeg" | "audio/mp4" => ("sendAudio", "audio"),
        "video/mp4" => ("sendVideo", "video"),
        _ => return None,
    })
}

pub fn target(to: &ChatAddress) -> Value {
    let mut target = json!({"chat_id": to.room.parse::<i64>().ok()});
    if let Some(thread) = &to.thread {
        target["message_thread_id"] = json!(thread.parse::<i64>().ok());
    }
    target
}

fn entity((offset, length, style): (usize, usize, &Style)) -> Value {
    let mut entity = match style {
        Style::Bold => json!({"type": "bold"}),
        Style::Italic => json!({"type": "italic"}),
        Style::Strike => json!({"type": "strikethrough"}),
        Style::Code => json!({"type": "code"}),
        Style::Block(language) => json!({"type": "pre", "language": language}),
        Style::Link(url) => json!({"type": "text_link", "url": url}),
        Style::Quote => json!({"type": "blockquote"}),
    };
    (entity["offset"], entity["length"]) = (offset.into(), length.into());
    entity
}

/// Telegram finds `@name` in any text but code, and has no switch for that. An invisible joiner
/// after the `@` hides it.
pub fn without_mentions(part: &Rich) -> Rich {
    let text = &part.text;
    let is_mention = |at: &usize| {
        !text[..*at].ends_with(|c: char| c.is_ascii_alphanumeric())
            && text[at + 1..].starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && !part
                .spans
                .iter()
                .any(|span| span.style.is_code() && span.range.contains(at))
    };
    let mentions = text.match_indices('@').map(|(at, _)| at).filter(is_mention);
    part.with_insertions(mentions.map(|at| (at + 1, "\u{2060}".into())))
}
