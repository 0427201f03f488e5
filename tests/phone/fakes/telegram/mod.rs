//! The Bot API. An update is handed out again until a poll's offset has passed it.

mod updates;

use std::sync::Arc;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use self::updates::update;
use super::board::{kind_of, units};
use super::web::{Call, items, menu, reply, within};
use super::{Board, Facts, Place, Quirk, Sent, Trouble};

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
    let note = call.params["message_id"].as_u64().map(|id| id as usize - 1);
    match (method, place(&call)) {
        ("getMe", _) => {
            ok(json!({"id": 7000, "is_bot": true, "first_name": "Link", "username": "link_bot"}))
        }
        ("getWebhookInfo", _) => {
            let has_one = board.quirk() == Quirk::Webhook;
            let url = if has_one {
                "https://hooks.example/its-secret"
            } else {
                ""
            };
            ok(json!({"url": url, "has_custom_certificate": false, "pending_update_count": 0}))
        }
        ("deleteWebhook", _) => {
            board.take(Quirk::Webhook);
            ok(json!(true))
        }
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
        ("setMyCommands", _) => {
            let menu = menu(&call.params["commands"], "command", 256);
            fake.checked(menu.ok_or("BOT_COMMAND_INVALID"), |menu| {
                board.lock().menu = menu;
                ok(json!(true))
            })
        }
        ("sendMessage", Some(place)) => fake.checked(message(&call, place), |sent| fake.take(sent)),
        ("sendMessageDraft", Some(Place::Direct)) if call.params["draft_id"].as_u64() > Some(0) => {
            // It has no preview.
            let draft = message(&call, Place::Direct).map(|sent| Sent {
                previews: false,
                ..sent
            });
            fake.checked(draft, |sent| outcome(board.revise(None, sent), json!(true)))
        }
        ("editMessageText", Some(place)) if note.is_some() => fake
            .checked(message(&call, place), |sent| {
                outcome(board.revise(note, sent), json!(true))
            }),
        ("deleteMessage", Some(_)) if board.delete(note) => ok(json!(true)),
        ("deleteMessage", Some(_)) => refuse(400, "Bad Request: message to delete not found"),
        ("answerCallbackQuery", _) if call.get("callback_query_id").starts_with('q') => {
            ok(json!(true))
        }
        ("editMessageReplyMarkup", Some(_)) => {
            board.lock().cleared.extend(note);
            ok(json!(true))
        }
        ("sendDocument" | "sendPhoto" | "sendVoice", Some(place)) => {
            fake.take_file(method, &call, place)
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
                Quirk::Webhook => {
                    return refuse(
                        409,
                        "Conflict: can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first",
                    );
                }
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
            let allowed = items(&call.params["allowed_updates"]);
            let updates = waiting
                .iter()
                .filter_map(|(index, note)| update(&self.board, *index, note));
            let updates =
                updates.filter(|(kind, _)| allowed.is_empty() || allowed.contains(&json!(kind)));
            let updates = Vec::from_iter(updates.map(|(_, update)| update).take(limit));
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

    fn checked<T>(&self, request: Result<T, &str>, take: impl FnOnce(T) -> Response) -> Response {
        request.map(take).unwrap_or_else(|offence| {
            self.board.offend(offence);
            refuse(400, &format!("Bad Request: {offence}"))
        })
    }

    fn take_file(&self, method: &str, call: &Call, place: Place) -> Response {
        let kind = method["send".len()..].to_lowercase();
        let named = call.get(&kind);
        let file = call.files[named.strip_prefix("attach://").unwrap_or(&kind)].clone();
        let shown_as = match (method, kind_of(&file.1), self.board.quirk()) {
            (_, _, Quirk::NoFiles) => {
                return refuse(
                    400,
                    "Bad Request: not enough rights to send documents to the chat",
                );
            }
            ("sendVoice", _, Quirk::NoVoiceNotes) => {
                return refuse(400, "Bad Request: VOICE_MESSAGES_FORBIDDEN");
            }
            ("sendDocument", ..) => None,
            ("sendPhoto", kind @ Some("picture"), _) if file.1.len() <= 10 << 20 => kind,
            ("sendVoice", kind @ Some("voice"), _) => kind,
            _ => return self.checked(Err::<(), _>("wrong type of the file"), |()| ok(json!(true))),
        };
        self.take(Sent {
            place,
            file: Some(file),
            shown_as,
            ..Sent::default()
        })
    }

    fn take(&self, sent: Sent) -> Response {
        let text = sent.text.clone();
        let (trouble, note) = self.board.accept(sent);
        let message = json!({"message_id": note + 1, "date": 1, "chat": {"id": 42, "type": "private"}, "text": text});
        outcome(trouble, message)
    }
}

fn outcome(trouble: Trouble, result: Value) -> Response {
    match trouble {
        Trouble::None => ok(result),
        Trouble::RateLimit => reply(
            429,
            json!({"ok": false, "error_code": 429, "description": "Too Many Requests: retry after 1", "parameters": {"retry_after": 1}}),
        ),
        Trouble::Rejection => refuse(400, "Bad Request: can't parse entities"),
        Trouble::Outage | Trouble::LostAnswer => refuse(502, "Bad Gateway"),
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
    let keys = items(&call.params["reply_markup"]["inline_keyboard"])
        .iter()
        .flat_map(items);
    let button = |key: &Value| {
        Some((
            within(&key["text"], 4096)?,
            within(&key["callback_data"], 64)?,
        ))
    };
    Ok(Sent {
        place,
        buttons: keys
            .map(button)
            .collect::<Option<_>>()
            .ok_or("BUTTON_DATA_INVALID")?,
        pings: prose
            .split(|c: char| c.is_whitespace() || "(/".contains(c))
            .any(is_mention)
            || call.get("entities").contains("tg://"),
        previews: call.params["link_preview_options"]["is_disabled"] != true,
        text,
        styles,
        ..Sent::default()
    })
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
