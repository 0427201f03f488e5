//! What Telegram tells a bot of each note.

use serde_json::{Value, json};

use super::FIRST_UPDATE;
use crate::phone::fakes::{Act, Board, Note, Place, Who};

/// `None` for what Telegram tells no bot.
pub fn update(board: &Board, index: usize, note: &Note) -> Option<(&'static str, Value)> {
    let (kind, contents) = match note.act {
        _ if note.from == Who::Bot => return None,
        Act::Delete(_) => return None,
        Act::Post | Act::Command => ("message", message(board, index, note)),
        Act::Edit(of) => {
            let mut edited = message(board, of, note);
            edited["edit_date"] = edited["date"].take();
            edited["date"] = (board.note(of).micros / 1_000_000).into();
            ("edited_message", edited)
        }
        Act::Press(of) => {
            let question = message(board, of, &board.note(of));
            let press = json!({"id": format!("q{index}"), "from": user(note.from), "message": question, "chat_instance": "1", "data": note.text});
            ("callback_query", press)
        }
    };
    Some((
        kind,
        json!({"update_id": FIRST_UPDATE + index, kind: contents}),
    ))
}

fn user(who: Who) -> Value {
    match who {
        Who::Owner => json!({"id": 42, "is_bot": false, "first_name": "A"}),
        Who::Stranger => json!({"id": 99, "is_bot": false, "first_name": "A stranger"}),
        Who::Bot => json!({"id": 7000, "is_bot": true, "first_name": "Link"}),
    }
}

fn message(board: &Board, index: usize, note: &Note) -> Value {
    let chat = match (note.place, note.from) {
        (Place::Direct, Who::Stranger) => json!({"id": 99, "type": "private", "first_name": "A"}),
        (Place::Direct, _) => json!({"id": 42, "type": "private", "first_name": "A"}),
        _ => json!({"id": -1005, "type": "supergroup", "title": "A group"}),
    };
    let mut message = json!({"message_id": index + 1, "date": note.micros / 1_000_000, "chat": chat, "from": user(note.from)});
    if note.place == Place::Thread {
        (message["message_thread_id"], message["is_topic_message"]) = (7.into(), true.into());
        message["reply_to_message"] = json!({"message_id": 7, "date": 1, "chat": chat, "from": user(Who::Bot), "forum_topic_created": {"name": "A topic", "icon_color": 1}});
    }
    if let Some(of) = note.replies_to {
        message["reply_to_message"] = self::message(board, of, &board.note(of));
    }
    if let Some(name) = note.forwarded_from {
        message["forward_origin"] = json!({"type": "user", "date": 1, "sender_user": {"id": 99, "is_bot": false, "first_name": name}});
    }
    if let Some(album) = note.album {
        message["media_group_id"] = album.to_string().into();
    }
    if !note.text.is_empty() {
        let mention = if note.mentions_bot { "@Link_Bot " } else { "" };
        let field = if note.file.is_some() {
            "caption"
        } else {
            "text"
        };
        message[field] = format!("{mention}{}", note.text).into();
    }
    if let Some((id, name, size)) = note.files(index).next() {
        let mut file = json!({"file_id": id, "file_unique_id": "u", "file_size": size});
        if name.ends_with(".png") {
            message["photo"] = json!([{"file_id": "thumbnail", "file_unique_id": "t"}, file]);
        } else if name.ends_with(".oga") {
            (file["mime_type"], file["duration"]) = ("audio/ogg".into(), 1.into());
            message["voice"] = file;
        } else {
            file["file_name"] = json!(name);
            message["document"] = file;
        }
    }
    note.with_fields(message)
}
