//! Reading one of Telegram's updates.

use lnk_agent::journal::Attachment;
use serde_json::Value;

use crate::credential::Bot;
use crate::message::{Forward, Group, Incoming};
use crate::services::{items, text_of};

pub fn read(update: &Value, bot: &Bot) -> Option<Incoming> {
    let message = &update["message"];
    let written = text_of(&message["text"])
        .or_else(|| text_of(&message["caption"]))
        .or_else(|| in_words(message));
    let written = written.unwrap_or_default();
    // A forward has the forwarder as its sender, and so has what an inline bot wrote for them.
    let (own, forwards) = match message.get("forward_origin").or(message.get("via_bot")) {
        Some(origin) => (
            String::new(),
            vec![Forward {
                origin: name_of(origin),
                text: written,
            }],
        ),
        None => (written, Vec::new()),
    };
    let (text, names_bot) = without_name(&own, &bot.name);
    // In a topic, a message that answers nothing counts as a reply to the topic's first.
    let answered = &message["reply_to_message"];
    let answers_bot = text_of(&answered["from"]["id"]).as_ref() == Some(&bot.id)
        && answered["forum_topic_created"].is_null();
    let group = Group {
        id: text_of(&message["chat"]["id"])?,
        mentions_bot: names_bot || answers_bot,
    };
    Some(Incoming {
        id: format!("{}:{}", update["update_id"], message["message_id"]),
        sender: vec![text_of(&message["from"]["id"])?],
        group: (message["chat"]["type"] != "private").then_some(group),
        thread: text_of(&message["message_thread_id"])
            .filter(|_| message["is_topic_message"] == true),
        text,
        forwards,
        attachments: attachment(message).into_iter().collect(),
        mark: None,
    })
}

/// Who is behind a `MessageOrigin` or a `User`.
fn name_of(origin: &Value) -> Option<String> {
    let author = ["sender_user", "sender_chat", "chat"]
        .iter()
        .find_map(|key| origin.get(key));
    let parts = ["sender_user_name", "title", "first_name", "last_name"];
    let parts = Vec::from_iter(
        parts
            .iter()
            .filter_map(|part| author.unwrap_or(origin)[part].as_str()),
    );
    Some(parts.join(" ")).filter(|name| !name.is_empty())
}

/// The text without `@name`, and whether it had that.
fn without_name(text: &str, name: &str) -> (String, bool) {
    let mention = format!("@{name}").to_ascii_lowercase();
    let ends_there =
        |end: usize| !text[end..].starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    match text
        .to_ascii_lowercase()
        .match_indices(&mention)
        .find(|(at, _)| ends_there(at + mention.len()))
    {
        Some((at, _)) => ([&text[..at], &text[at + mention.len()..]].concat(), true),
        None => (text.into(), false),
    }
}

/// What a message shows that has neither text nor a file.
fn in_words(message: &Value) -> Option<String> {
    let shared = ["location", "contact", "poll"]
        .into_iter()
        .find(|kind| message[kind].is_object());
    text_of(&message["sticker"]["emoji"])
        .or_else(|| shared.map(|kind| format!("[{kind}: {}]", message[kind])))
}

fn attachment(message: &Value) -> Option<Attachment> {
    // A photo comes in several sizes, the largest last.
    let photo = items(&message["photo"])
        .last()
        .map(|photo| (photo, "photo.jpg"));
    let kinds = [
        ("document", "file"),
        ("voice", "voice.ogg"),
        ("audio", "audio.mp3"),
        ("video", "video.mp4"),
        ("video_note", "video.mp4"),
    ];
    let (file, name) = photo.or_else(|| {
        kinds
            .into_iter()
            .find_map(|(kind, name)| Some((message.get(kind)?, name)))
    })?;
    Some(Attachment {
        name: text_of(&file["file_name"]).unwrap_or_else(|| name.into()),
        size: file["file_size"].as_u64(),
        is_voice: false,
        reference: text_of(&file["file_id"])?,
    })
}
