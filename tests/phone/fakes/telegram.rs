//! The Bot API. An update is handed out again until a poll's offset has passed it.

use std::sync::Arc;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::board::units;
use super::web::{Call, reply};
use super::{Board, Facts, Note, Place, Quirk, Sent, Trouble, Who};

const TOKEN: &str = "7000:made-up-telegram-token";
const FIRST_UPDATE: usize = 5000;
const TOPIC: &str = "7";

pub static FACTS: Facts = Facts {
    name: "telegram",
    tokens: &[("TELEGRAM_BOT_TOKEN", TOKEN)],
    owner: "42",
    group: "-1005",
};

struct Telegram {
    board: Arc<Board>,
}

pub fn serve(board: &Arc<Board>) -> String {
    super::web::serve(
        board,
        Telegram {
            board: Arc::clone(board),
        },
        answer,
    )
}

async fn answer(fake: Arc<Telegram>, call: Call) -> Response {
    let board = &fake.board;
    if let Some(index) = call.path.strip_prefix(&format!("/file/bot{TOKEN}/files/")) {
        return board
            .file(index)
            .map_or_else(|| refuse(404, "Not Found"), IntoResponse::into_response);
    }
    let Some(method) = call
        .path
        .strip_prefix(&format!("/bot{TOKEN}/"))
        .filter(|_| board.quirk() != Quirk::Revoked)
    else {
        return refuse(401, "Unauthorized");
    };
    match (method, place(&call)) {
        ("getMe", _) => {
            ok(json!({"id": 7000, "is_bot": true, "first_name": "Link", "username": "link_bot"}))
        }
        ("deleteWebhook", _) => ok(json!(true)),
        ("getUpdates", _) => fake.poll(&call).await,
        ("getFile", _) => match board.file(&call.get("file_id")) {
            Some(bytes) if bytes.len() > 20 << 20 => refuse(400, "Bad Request: file is too big"),
            Some(_) => ok(
                json!({"file_id": call.get("file_id"), "file_unique_id": "u", "file_path": format!("files/{}", call.get("file_id"))}),
            ),
            None => refuse(400, "Bad Request: invalid file_id"),
        },
        ("sendChatAction", Some(place)) => {
            board.lock().typing.push(place);
            ok(json!(true))
        }
        ("sendMessage", Some(place)) => match message(&call, place) {
            Ok(sent) => fake.take(sent),
            Err(offence) => {
                board.offend(offence);
                refuse(400, &format!("Bad Request: {offence}"))
            }
        },
        ("sendDocument", Some(place)) => {
            let field = call
                .get("document")
                .strip_prefix("attach://")
                .unwrap_or("document")
                .to_owned();
            fake.take(Sent {
                place,
                file: Some(call.files[&field].clone()),
                ..Sent::default()
            })
        }
        _ => {
            board.offend(format!("{method} {}", call.params));
            refuse(400, "Bad Request: chat not found")
        }
    }
}

impl Telegram {
    async fn poll(&self, call: &Call) -> Response {
        let number = |name| call.get(name).parse::<usize>().unwrap_or_default();
        let (mut changes, deadline) = (
            self.board.changes(),
            Instant::now() + Duration::from_secs(number("timeout").min(50) as u64),
        );
        self.board.attempt("poll");
        let polls = self.board.attempts("poll").len();
        let first = self.acknowledge(number("offset").saturating_sub(FIRST_UPDATE));
        loop {
            match self.board.quirk() {
                Quirk::Down => return reply(502, json!({})),
                Quirk::Revoked => return refuse(401, "Unauthorized"),
                quirk if quirk == Quirk::Rival || self.board.attempts("poll").len() > polls => {
                    return refuse(
                        409,
                        "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running",
                    );
                }
                _ => {}
            }
            let waiting = self.board.notes(first);
            let limit = Some(number("limit"))
                .filter(|limit| *limit > 0)
                .unwrap_or(100);
            let updates = Vec::from_iter(
                waiting
                    .iter()
                    .filter(|(_, note)| note.from != Who::Bot)
                    .take(limit)
                    .map(|(index, note)| update(*index, note)),
            );
            if !updates.is_empty() || timeout_at(deadline, changes.changed()).await.is_err() {
                return ok(updates.into());
            }
        }
    }

    fn acknowledge(&self, notes: usize) -> usize {
        let mut state = self.board.lock();
        state.acknowledged = state.acknowledged.max(notes);
        state.acknowledged
    }

    fn take(&self, sent: Sent) -> Response {
        let message = json!({"message_id": 1, "date": 1, "chat": {"id": 42, "type": "private"}, "text": sent.text});
        match self.board.accept(sent) {
            Trouble::None => ok(message),
            Trouble::RateLimit => reply(
                429,
                json!({"ok": false, "error_code": 429, "description": "Too Many Requests: retry after 1", "parameters": {"retry_after": 1}}),
            ),
            Trouble::Rejection => refuse(400, "Bad Request: can't parse entities"),
            Trouble::Outage | Trouble::LostAnswer => refuse(502, "Bad Gateway"),
        }
    }
}

fn place(call: &Call) -> Option<Place> {
    match (call.get("chat_id"), call.get("message_thread_id").as_str()) {
        (chat, "") if chat == FACTS.owner => Some(Place::Direct),
        (chat, "") if chat == FACTS.group => Some(Place::Group),
        (chat, TOPIC) if chat == FACTS.group => Some(Place::Thread),
        _ => None,
    }
}

fn message(call: &Call, place: Place) -> Result<Sent, &'static str> {
    let (text, entities) = (
        call.get("text"),
        call.params["entities"]
            .as_array()
            .cloned()
            .unwrap_or_default(),
    );
    if text.trim().is_empty() {
        return Err("message text is empty");
    }
    if text.encode_utf16().count() > 4096 || entities.len() > 100 {
        return Err("message is too long");
    }
    let style = |entity: &Value| {
        Some((
            entity["type"].as_str()?.to_owned(),
            units(
                &text,
                entity["offset"].as_u64()? as usize,
                entity["length"].as_u64()? as usize,
            )?,
        ))
    };
    let styles: Vec<_> = entities
        .iter()
        .map(style)
        .collect::<Option<_>>()
        .ok_or("an entity is outside the text")?;
    let code = styles
        .iter()
        .filter(|(kind, _)| kind == "code" || kind == "pre");
    let prose = code.fold(text.clone(), |prose, (_, code)| {
        prose.replacen(code, " ", 1)
    });
    let is_mention = |word: &str| {
        word.strip_prefix('@')
            .is_some_and(|name| name.starts_with(|c: char| c.is_ascii_alphabetic()))
    };
    Ok(Sent {
        place,
        pings: prose
            .split(|c: char| c.is_whitespace() || "(/".contains(c))
            .any(is_mention)
            || call.get("entities").contains("tg://"),
        previews: call.params["link_preview_options"]["is_disabled"] != true,
        text,
        styles,
        file: None,
    })
}

fn update(index: usize, note: &Note) -> Value {
    let user = if note.from == Who::Owner { 42 } else { 99 };
    let chat = match note.place {
        Place::Direct => json!({"id": user, "type": "private", "first_name": "A"}),
        Place::Group | Place::Thread => {
            json!({"id": -1005, "type": "supergroup", "title": "A group"})
        }
    };
    let mut message = json!({"message_id": index + 1, "date": note.micros / 1_000_000, "chat": chat, "from": {"id": user, "is_bot": false, "first_name": "A"}});
    if note.place == Place::Thread {
        (message["message_thread_id"], message["is_topic_message"]) = (7.into(), true.into());
    }
    if let Some(name) = note.forwarded_from {
        message["forward_origin"] = json!({"type": "user", "date": 1, "sender_user": {"id": 99, "is_bot": false, "first_name": name}});
    }
    if !note.text.is_empty() {
        let mention = if note.mentions_bot { "@Link_Bot " } else { "" };
        message[if note.file.is_some() {
            "caption"
        } else {
            "text"
        }] = format!("{mention}{}", note.text).into();
    }
    if let Some((name, bytes)) = &note.file {
        let mut file =
            json!({"file_id": index.to_string(), "file_unique_id": "u", "file_size": bytes.len()});
        if name.ends_with(".png") {
            message["photo"] = json!([{"file_id": "thumbnail", "file_unique_id": "t"}, file]);
        } else {
            file["file_name"] = json!(name);
            message["document"] = file;
        }
    }
    json!({"update_id": FIRST_UPDATE + index, "message": message})
}

fn ok(result: Value) -> Response {
    reply(200, json!({"ok": true, "result": result}))
}

fn refuse(status: u16, description: &str) -> Response {
    reply(
        status,
        json!({"ok": false, "error_code": status, "description": description}),
    )
}
