//! Reading what `signal-cli` has received.

use lnk_agent::journal::Attachment;
use serde_json::Value;

use crate::error::Result;
use crate::inbound::Inbound;
use crate::media::with_extension;
use crate::message::{Author, Body, Group, Incoming, Kind, Reply};
use crate::services::markdown::{Mark, with_marks};
use crate::services::{items, string, text_of};

/// Stands in the text where a mention is.
const MENTION: char = '\u{fffc}';
/// A longer text travels as an attachment, which `signal-cli` puts back in the message.
const MAX_INLINE_BYTES: usize = 2048;

/// `known` is a number and its UUID.
pub async fn ingest(
    received: &Value,
    account: &str,
    known: Option<(String, String)>,
    inbound: &Inbound,
) -> Result<()> {
    let envelope = &received["envelope"];
    let ids = ["sourceUuid", "sourceNumber"].iter();
    let mut sender = Vec::from_iter(ids.filter_map(|id| text_of(&envelope[id])));
    let Some(from) = sender.first().cloned() else {
        return Ok(());
    };
    sender.extend(
        known
            .filter(|(_, uuid)| *uuid == from)
            .map(|(number, _)| number),
    );
    let owner = inbound.owner();
    let is_owners = owner.as_ref().is_some_and(|owner| sender.contains(owner));
    let id = format!("{from}:{}", envelope["timestamp"]);
    // A duplicate has been read before, and the account's own phone mostly writes to others.
    let failure = received["exception"]["type"].as_str();
    let is_lost = failure.is_some_and(|kind| !kind.contains("Duplicate"));
    if is_owners && is_lost && envelope["sourceNumber"] != account {
        let text = "A message from you could not be decrypted. Please send it again.";
        return inbound
            .tell_owner(format!("unread:{id}"), text.into())
            .await;
    }

    // Of what the account's own phone sends, only Note to Self is meant for the agent.
    let sent = &envelope["syncMessage"]["sentMessage"];
    let note = Some(sent).filter(|sent| sent["destinationNumber"] == account);
    let edit = note.unwrap_or(envelope).get("editMessage");
    let Some(message) = edit.unwrap_or(envelope).get("dataMessage").or(note) else {
        return Ok(());
    };
    let key_at = |time: &Value| format!("{from}:{time}");
    if let Some(deletion) = message.get("remoteDelete") {
        return inbound.deleted(&key_at(&deletion["timestamp"])).await;
    }
    let incoming = Incoming {
        id,
        kind: edit.map_or(Kind::Message, |it| {
            Kind::Edit(key_at(&it["targetSentTimestamp"]))
        }),
        sent_ms: envelope["timestamp"].as_i64().unwrap_or_default(),
        ..read(message, sender, account)
    };
    let is_direct = incoming.group.is_none();
    if is_owners && is_direct && message["reaction"].is_object() {
        let text = "Reactions do not reach the agent. To tell it something, send a message.";
        return inbound.tell_owner("reaction".into(), text.into()).await;
    }
    // A phone sends a message without text for a pin, a vote, a key or a group's change.
    if incoming.own.is_empty() && string(&message["message"]).is_empty() {
        return Ok(());
    }
    let has_heard_owner = inbound.connection.health.lock().last_message.is_some();
    if !(is_owners || has_heard_owner)
        && is_direct
        && envelope["sourceNumber"].is_null()
        && owner.is_some_and(|owner| owner.starts_with('+') && owner != account)
    {
        let text = "Somebody whose number is hidden wrote to me. If that was you, write again. If I \
                    still do not answer, run `lnk agent disconnect signal`, connect again, and pair by code.";
        return inbound.tell_owner("hidden".into(), text.into()).await;
    }
    inbound.receive(incoming).await
}

/// Signal marks no message as forwarded.
fn read(message: &Value, sender: Vec<String>, account: &str) -> Incoming {
    let mentions = items(&message["mentions"]).iter();
    let mentions_bot = mentions.map(|it| &it["number"]).any(|it| it == account)
        || message["quote"]["authorNumber"] == account;
    Incoming {
        group: text_of(&message["groupInfo"]["groupId"]).map(|id| Group { id, mentions_bot }),
        own: body(message, account),
        reply: reply(message, &sender, account),
        sender,
        ..Incoming::default()
    }
}

fn body(message: &Value, account: &str) -> Body {
    let mut body = Body::of(text(message, "message", account));
    let is_whole = body.text.len() > MAX_INLINE_BYTES;
    for file in items(&message["attachments"]) {
        if !(is_whole && file["contentType"] == "text/x-signal-plain") {
            body.attachments.extend(attachment(file));
            body.add_paragraph(string(&file["caption"]));
        }
    }
    for contact in items(&message["contacts"]) {
        body.add_data("contact", contact);
    }
    body.add_data("poll", &message["pollCreate"]);
    let unreadable = [("sticker", "a sticker"), ("payment", "a payment")];
    let unread = unreadable.iter().filter(|it| message[it.0].is_object());
    body.unread.extend(unread.map(|(_, what)| *what));
    body
}

fn reply(message: &Value, sender: &[String], account: &str) -> Option<Reply> {
    let Some(quote) = message.get("quote") else {
        let mut body = Body::default();
        body.unread.push("a story");
        let author = Author::Other(None);
        return message.get("storyContext").map(|_| Reply { author, body });
    };
    let ids = [&quote["authorNumber"], &quote["authorUuid"]].map(text_of);
    // In Note to Self, the owner and the bot are one account.
    let author = match ids {
        _ if ids.iter().flatten().any(|id| sender.contains(id)) => Author::Sender,
        [Some(number), _] if number == account => Author::Bot,
        [number, _] => Author::Other(number),
    };
    let mut body = Body::of(text(quote, "text", account));
    for file in items(&quote["attachments"]) {
        let name = Some(&file["filename"]).filter(|name| name.is_string());
        body.add_data("file", name.unwrap_or(&file["contentType"]));
    }
    Some(Reply { author, body })
}

/// The text in that field, with whom it mentions and the styles that change its meaning.
fn text(message: &Value, field: &str, account: &str) -> String {
    let style = |style: &Value| {
        let range = [&style["start"], &style["length"]];
        match string(&style["style"]) {
            "STRIKETHROUGH" => Mark::new(range, "~~", "~~"),
            "MONOSPACE" => Mark::new(range, "`", "`"),
            _ => None,
        }
    };
    let mention = |user: &Value| {
        let name = text_of(&user["number"]).or_else(|| text_of(&user["uuid"]));
        let name = name.filter(|name| name != account)?;
        Mark::new([&user["start"], &user["length"]], format!("@{name}"), "")
    };
    let styles = items(&message["textStyles"]).iter().filter_map(style);
    let mentions = items(&message["mentions"]).iter().filter_map(mention);
    let marks = Vec::from_iter(styles.chain(mentions));
    with_marks(string(&message[field]), &marks).replace(MENTION, "")
}

fn attachment(file: &Value) -> Option<Attachment> {
    let (reference, kind) = (text_of(&file["id"])?, file["contentType"].as_str());
    let name = file["filename"].as_str();
    // `signal-cli` does not mark a voice note, which is a sound without a name.
    let is_voice = name.is_none() && kind.is_some_and(|it| it.starts_with("audio/"));
    Some(Attachment {
        name: with_extension(name.unwrap_or(&reference), kind),
        size: file["size"].as_u64(),
        is_voice,
        reference,
    })
}
