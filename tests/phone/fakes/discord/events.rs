//! What Discord tells a bot of each note.

use serde_json::{Value, json};

use super::{BOT, DIRECT, FACTS, GROUP, GUILD, THREAD};
use crate::phone::fakes::{Act, Board, Note, Place, Who};

const EPOCH_MS: u64 = 1_420_070_400_000;

pub fn event(board: &Board, index: usize, note: &Note) -> (&'static str, Value) {
    let mut own = message(board, index, note);
    let id_of = |index| json!(snowflake(&board.note(index)).to_string());
    let interaction = |kind: u8, data: Value| {
        let mut event = json!({"id": own["id"], "token": index.to_string(), "type": kind, "data": data, "channel_id": own["channel_id"]});
        match own.get("guild_id") {
            Some(guild) => {
                (event["guild_id"], event["member"]) =
                    (guild.clone(), json!({"user": own["author"]}))
            }
            None => event["user"] = own["author"].clone(),
        }
        ("INTERACTION_CREATE", event)
    };
    match note.act {
        Act::Post => ("MESSAGE_CREATE", own),
        Act::Edit(of) => {
            let at = jiff::Timestamp::from_microsecond(note.micros as i64).unwrap();
            own["id"] = id_of(of);
            own["edited_timestamp"] = at.strftime("%FT%T%.6f+00:00").to_string().into();
            ("MESSAGE_UPDATE", own)
        }
        Act::Delete(of) => (
            "MESSAGE_DELETE",
            json!({"id": id_of(of), "channel_id": own["channel_id"]}),
        ),
        Act::Press(_) => interaction(3, json!({"component_type": 2, "custom_id": note.text})),
        Act::Command => {
            let mut words = note.text[1..].splitn(2, ' ');
            let (name, option) = (
                words.next(),
                |value| json!({"type": 3, "name": "amount", "value": value}),
            );
            interaction(
                2,
                json!({"name": name, "options": Vec::from_iter(words.map(option))}),
            )
        }
    }
}

pub fn message(board: &Board, index: usize, note: &Note) -> Value {
    let (channel, kind) = match (note.place, note.from) {
        (Place::Direct, Who::Stranger) => ("302", 1),
        (Place::Direct, _) => (DIRECT, 1),
        (Place::Group, _) => (GROUP, 0),
        (Place::Thread, _) => (THREAD, 11),
    };
    // Without the privileged intent, a message in a server has text only if it mentions the bot.
    let content = match (note.mentions_bot, note.place, note.from) {
        (true, ..) => format!("<@{BOT}> {}", note.text),
        (_, Place::Direct, _) | (_, _, Who::Bot) => note.text.clone(),
        _ => String::new(),
    };
    let origin = board.lock().origin.clone();
    let files = Vec::from_iter(note.files(index).map(|(id, name, size)| {
        json!({"id": "1", "filename": name, "size": size, "url": format!("{origin}/attachments/{id}")})
    }));
    let mentions = Vec::from_iter(note.mentions_bot.then(|| user(Who::Bot)));
    let mut message = json!({"id": snowflake(note).to_string(), "type": 0, "channel_id": channel, "channel_type": kind, "author": user(note.from), "content": content, "mentions": mentions, "attachments": files, "edited_timestamp": null});
    if note.forwarded_from.is_some() {
        let (content, files) = (message["content"].take(), message["attachments"].take());
        message["message_reference"] = json!({"type": 1, "message_id": "1", "channel_id": "302"});
        message["message_snapshots"] =
            json!([{"message": {"type": 0, "content": content, "attachments": files}}]);
        (message["content"], message["attachments"]) = (json!(""), json!([]));
    }
    if let Some(of) = note.replies_to {
        message["type"] = 19.into();
        message["referenced_message"] = self::message(board, of, &board.note(of));
    }
    if note.place != Place::Direct {
        message["guild_id"] = GUILD.into();
    }
    note.with_fields(message)
}

pub fn snowflake(note: &Note) -> u64 {
    (note.micros / 1000 - EPOCH_MS) << 22 | (note.micros % 1000 + 1)
}

pub fn user(who: Who) -> Value {
    match who {
        Who::Owner => json!({"id": FACTS.owner, "username": "owner", "discriminator": "0"}),
        Who::Stranger => json!({"id": "99", "username": "stranger", "discriminator": "0"}),
        Who::Bot => json!({"id": BOT, "username": "link", "discriminator": "0", "bot": true}),
    }
}
