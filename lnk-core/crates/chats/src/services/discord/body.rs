//! What one of Discord's messages says, whatever its kind.

use lnk_agent::journal::Attachment;
use serde_json::{Value, json};

use crate::media::with_extension;
use crate::message::{Author, Body, Forward, Reply};
use crate::services::markdown::joined;
use crate::services::{items, string, text_of};

pub const IS_VOICE_MESSAGE: u64 = 1 << 13;
const REPLY: u64 = 19;
/// Without the privileged intent, a server's message comes empty unless it pings the bot.
const WITHHELD: &str = "a message that does not ping the bot";

/// Whether a person wrote it: it is a plain message or a reply, and no bot's.
pub fn is_written(message: &Value) -> bool {
    matches!(message["type"].as_u64(), None | Some(0 | REPLY)) && message["author"]["bot"] != true
}

pub fn pings(message: &Value, bot: &str) -> bool {
    items(&message["mentions"]).iter().any(|it| it["id"] == bot)
}

/// Without its embeds, which in a person's message are only the previews of its links.
pub fn own_body(message: &Value, bot: &str, is_direct: bool) -> Body {
    let mut body = Body::of(with_names(message, bot));
    let is_voice = message["flags"].as_u64().unwrap_or(0) & IS_VOICE_MESSAGE != 0;
    for file in items(&message["attachments"]) {
        body.attachments.extend(attachment(file, is_voice));
        body.add_data("description of a file", &file["description"]);
    }
    for sticker in items(&message["sticker_items"]) {
        body.add_data("sticker", &sticker["name"]);
    }
    if let Some(poll) = message.get("poll") {
        let answers = items(&poll["answers"])
            .iter()
            .map(|it| &it["poll_media"]["text"]);
        let poll =
            json!({"question": poll["question"]["text"], "answers": Vec::from_iter(answers)});
        body.add_data("poll", &poll);
    }
    let unreadable = [
        ("activity", "an invitation to an activity"),
        ("shared_client_theme", "a theme"),
    ];
    let unread = unreadable.iter().filter(|it| message[it.0].is_object());
    body.unread.extend(unread.map(|(_, what)| *what));
    let is_withheld = !is_direct && !pings(message, bot) && message["message_snapshots"].is_null();
    if body.is_empty() && is_withheld {
        body.unread.push(WITHHELD);
    }
    body
}

/// Discord does not say who wrote a forward.
pub fn forwards(message: &Value, bot: &str) -> Vec<Forward> {
    let forward = |snapshot: &Value| Forward {
        origin: None,
        body: whole_body(&snapshot["message"], bot),
    };
    items(&message["message_snapshots"])
        .iter()
        .map(forward)
        .collect()
}

pub fn reply(message: &Value, bot: &str) -> Option<Reply> {
    if message["type"] != REPLY {
        return None;
    }
    let answered = &message["referenced_message"];
    let (from, forward) = (&answered["author"], forwards(answered, bot).pop());
    let author = match &forward {
        Some(_) => Author::Other(None),
        None if from["id"] == bot => Author::Bot,
        None if from["id"] == message["author"]["id"] => Author::Sender,
        None => Author::Other(name_of(from)),
    };
    let mut body = forward.map_or_else(|| whole_body(answered, bot), |it| it.body);
    if body.is_empty() {
        body.unread.push("a deleted or hidden message");
    }
    Some(Reply { author, body })
}

/// A message that may be an app's, whose embeds and components are what it says.
fn whole_body(message: &Value, bot: &str) -> Body {
    let mut body = own_body(message, bot, true);
    let shown = ["embeds", "components"].map(|field| words_in(&message[field]));
    body.add_paragraph(&joined(shown, "\n"));
    body
}

/// All that a reader sees in embeds or components, which nest freely.
fn words_in(value: &Value) -> String {
    const SHOWN: [&str; 8] = [
        "title",
        "description",
        "name",
        "value",
        "text",
        "content",
        "label",
        "url",
    ];
    let field = |(name, value): (&String, &Value)| match value.as_str() {
        Some(text) if SHOWN.contains(&name.as_str()) => text.to_owned(),
        _ => words_in(value),
    };
    match value {
        Value::Array(items) => joined(items.iter().map(words_in), "\n"),
        Value::Object(fields) => joined(fields.iter().map(field), "\n"),
        _ => String::new(),
    }
}

/// The text with a name for each user that it mentions, and nothing for the bot.
fn with_names(message: &Value, bot: &str) -> String {
    let mut text = string(&message["content"]).to_owned();
    let users = items(&message["mentions"])
        .iter()
        .filter(|it| it["id"] != bot);
    let names = users.map(|user| {
        let name = name_of(user).unwrap_or_default();
        (string(&user["id"]), format!("@{name}"))
    });
    for (id, name) in names.chain([(bot, String::new())]) {
        text = text
            .replace(&format!("<@{id}>"), &name)
            .replace(&format!("<@!{id}>"), &name);
    }
    text
}

fn name_of(user: &Value) -> Option<String> {
    text_of(&user["global_name"]).or_else(|| text_of(&user["username"]))
}

fn attachment(file: &Value, is_voice: bool) -> Option<Attachment> {
    Some(Attachment {
        name: with_extension(file["filename"].as_str()?, file["content_type"].as_str()),
        size: file["size"].as_u64(),
        reference: text_of(&file["url"])?,
        is_voice,
    })
}
