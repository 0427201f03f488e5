//! Reading one of Telegram's updates.

use serde_json::Value;

use super::body::{body_of, is_notice};
use crate::credential::Bot;
use crate::message::{Author, Body, Forward, Group, Incoming, Kind, Reply};
use crate::services::{string, text_of};

pub fn read(update: &Value, bot: &Bot) -> Option<Incoming> {
    if let Some(press) = update.get("callback_query") {
        return Some(Incoming {
            id: format!("press:{}", text_of(&press["id"])?),
            kind: Kind::Press(text_of(&press["data"])?),
            sender: vec![text_of(&press["from"]["id"])?],
            ..placed(&press["message"], true)?
        });
    }
    // A live location is edited each time that it moves.
    let edited = update.get("edited_message");
    let edited = edited.filter(|edited| edited["location"].is_null());
    let sent = edited.unwrap_or(&update["message"]);
    let key = format!("{}/{}", sent["chat"]["id"], sent["message_id"]);
    Some(Incoming {
        id: format!("{}:{}", update["update_id"], sent["message_id"]),
        kind: edited.map_or(Kind::Message, |_| Kind::Edit(key.clone())),
        key: Some(key),
        ..message(sent, bot)?
    })
}

fn message(message: &Value, bot: &Bot) -> Option<Incoming> {
    if is_notice(message) {
        return None;
    }
    let body = body_of(message);
    // A forward has the forwarder as its sender, and so has what an inline bot wrote for them.
    let (mut own, forwards) = match origin_of(message) {
        Some(origin) => {
            let origin = name_of(origin);
            (Body::default(), vec![Forward { origin, body }])
        }
        None => (body, Vec::new()),
    };
    let names_bot;
    (own.text, names_bot) = without_name(&own.text, &bot.name);
    let reply = reply(message, bot);
    let answers_bot = matches!(&reply, Some(reply) if matches!(reply.author, Author::Bot));
    let seconds = message.get("edit_date").unwrap_or(&message["date"]);
    Some(Incoming {
        sender: vec![text_of(&message["from"]["id"])?],
        sent_ms: seconds.as_i64().unwrap_or_default().saturating_mul(1000),
        own,
        forwards,
        reply,
        album: text_of(&message["media_group_id"]),
        ..placed(message, names_bot || answers_bot)?
    })
}

/// Only the chat and the topic that a message is in.
fn placed(message: &Value, mentions_bot: bool) -> Option<Incoming> {
    let id = text_of(&message["chat"]["id"])?;
    Some(Incoming {
        group: (message["chat"]["type"] != "private").then_some(Group { id, mentions_bot }),
        thread: text_of(&message["message_thread_id"])
            .filter(|_| message["is_topic_message"] == true),
        ..Incoming::default()
    })
}

fn reply(message: &Value, bot: &Bot) -> Option<Reply> {
    // In a topic, a message that answers nothing counts as a reply to the topic's first.
    let answered = message.get("reply_to_message");
    let (author, mut body) = if let Some(answered) = answered.filter(|it| !is_notice(it)) {
        let from = &answered["from"];
        let author = match origin_of(answered).or(answered.get("sender_chat")) {
            Some(origin) => Author::Other(name_of(origin)),
            None if text_of(&from["id"]).as_ref() == Some(&bot.id) => Author::Bot,
            None if from["id"] == message["from"]["id"] => Author::Sender,
            None => Author::Other(name_of(from)),
        };
        (author, body_of(answered))
    } else if let Some(elsewhere) = message.get("external_reply") {
        (
            Author::Other(name_of(&elsewhere["origin"])),
            body_of(elsewhere),
        )
    } else {
        let story = message.get("reply_to_story")?;
        let mut body = Body::default();
        body.unread.push("a story");
        (Author::Other(name_of(story)), body)
    };
    if message["quote"].is_object() {
        body.text = body_of(&message["quote"]).text;
    }
    body.add_data("about the task", &message["reply_to_checklist_task_id"]);
    body.add_data("about the option", &message["reply_to_poll_option_id"]);
    Some(Reply { author, body })
}

fn origin_of(message: &Value) -> Option<&Value> {
    message.get("forward_origin").or(message.get("via_bot"))
}

/// Who is behind a `MessageOrigin`, a `Story`, a `Chat` or a `User`.
fn name_of(origin: &Value) -> Option<String> {
    let author = ["sender_user", "sender_chat", "chat"]
        .iter()
        .find_map(|key| origin.get(key));
    let parts = ["sender_user_name", "title", "first_name", "last_name"];
    let parts = parts.map(|part| string(&author.unwrap_or(origin)[part]));
    Some(parts.join(" ").trim().to_owned()).filter(|name| !name.is_empty())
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
