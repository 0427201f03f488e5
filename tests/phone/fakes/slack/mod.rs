//! The Web API.

mod socket;

use std::sync::{Arc, Mutex};

use axum::response::{Html, IntoResponse, Redirect, Response};
use serde_json::{Value, json};

use self::socket::{event, talk, ts};
use super::board::kind_of;
use super::web::{Call, items, reply, within};
use super::{Act, Board, Facts, Place, Quirk, Sent, Trouble};

const BOT_TOKEN: &str = "xoxb-made-up-bot-token";
const APP_TOKEN: &str = "xapp-made-up-app-token";
const DIRECT: &str = "D0OWNER";
/// An old message in the group.
const THREAD: &str = "1700000000.000100";
/// Slack may return fewer messages than were asked for.
const PAGE: usize = 15;

pub static FACTS: Facts = Facts {
    name: "slack",
    tokens: &[
        ("SLACK_BOT_TOKEN", BOT_TOKEN),
        ("SLACK_APP_TOKEN", APP_TOKEN),
    ],
    owner: "U0OWNER",
    group: "C0GROUP",
};

struct Slack {
    board: Arc<Board>,
    /// Each opens one socket.
    tickets: Mutex<Vec<String>>,
    upload: Mutex<(String, Vec<u8>)>,
}

pub fn serve(board: &Arc<Board>) -> String {
    super::web::serve(
        board,
        Slack {
            board: Arc::clone(board),
            tickets: Mutex::default(),
            upload: Mutex::default(),
        },
        answer,
    ) + "/api"
}

async fn answer(fake: Arc<Slack>, call: Call) -> Response {
    let board = &fake.board;
    let bearer = Some(call.header("authorization")).and_then(|value| value.strip_prefix("Bearer "));
    let token = bearer
        .filter(|_| board.quirk() != Quirk::Revoked)
        .unwrap_or_default();
    match call.path[1..].split_once('/').unwrap_or_default() {
        ("link", _)
            if fake
                .tickets
                .lock()
                .unwrap()
                .extract_if(.., |ticket| *ticket == call.get("ticket"))
                .count()
                == 1 =>
        {
            let (board, first) = (Arc::clone(board), board.lock().notes.len());
            board.attempt("socket");
            call.upgrade(async move |socket| talk(socket, &board, first).await.is_ok())
        }
        ("files", "moved") => Redirect::temporary("/files/sample").into_response(),
        ("files", id) => match board.file(id).filter(|_| token == BOT_TOKEN) {
            Some(bytes) => bytes.into_response(),
            None => Html("<title>Sign in</title>").into_response(),
        },
        ("upload", _) => {
            // As a form, or as bare bytes.
            let in_form = call.files.values().next().map(|(_, bytes)| bytes.clone());
            fake.upload.lock().unwrap().1 = in_form.unwrap_or_else(|| call.body.to_vec());
            "OK".into_response()
        }
        ("api", "apps.connections.open") if token == APP_TOKEN => {
            let ticket = rand::random::<u64>().to_string();
            fake.tickets.lock().unwrap().push(ticket.clone());
            ok(json!({"url": call.url("ws", &format!("/link/?ticket={ticket}"))}))
        }
        ("api", method) if token == BOT_TOKEN && method != "apps.connections.open" => {
            fake.call(method, &call)
        }
        ("api", _) if [BOT_TOKEN, APP_TOKEN].contains(&token) => refuse("not_allowed_token_type"),
        ("api", _) => refuse("invalid_auth"),
        _ => reply(404, json!({})),
    }
}

impl Slack {
    fn call(&self, method: &str, call: &Call) -> Response {
        let channel = call.get("channel") + &call.get("channel_id");
        let named = call.get("ts");
        let note = self.board.find(|_, note| ts(note) == named);
        let place = match (channel.as_str(), call.get("thread_ts").as_str()) {
            (DIRECT, _) => Some(Place::Direct),
            ("C0GROUP", THREAD) => Some(Place::Thread),
            ("C0GROUP", _) => Some(Place::Group),
            _ => None,
        };
        match (method, place) {
            ("auth.test", _) => {
                ok(json!({"user_id": "U0BOT", "bot_id": "B0BOT", "user": "link", "team_id": "T0"}))
            }
            ("conversations.open", _) if call.get("users") == FACTS.owner => {
                ok(json!({"channel": {"id": DIRECT}}))
            }
            ("conversations.history" | "conversations.replies", Some(_)) => self.history(call),
            ("reactions.add", Some(place)) => {
                self.board.lock().typing.push(place);
                ok(json!({}))
            }
            ("reactions.remove", Some(_)) => ok(json!({})),
            ("chat.postMessage", Some(place)) if let Some(sent) = message(call, place) => {
                self.take(sent)
            }
            ("chat.update", Some(_)) if note.is_some() && call.params["blocks"].is_array() => {
                let blocks = items(&call.params["blocks"]);
                let is_bare = blocks.iter().all(|block| block["type"] == "section");
                self.board.lock().cleared.extend(note.filter(|_| is_bare));
                ok(json!({}))
            }
            ("chat.update", Some(place))
                if let (Some(index), Some(sent)) = (note, message(call, place)) =>
            {
                // An edit makes no preview.
                let sent = Sent {
                    previews: false,
                    ..sent
                };
                self.outcome(self.board.revise(note, sent), index)
            }
            ("chat.delete", Some(_)) if self.board.delete(note) => ok(json!({})),
            ("chat.delete", Some(_)) => refuse("message_not_found"),
            ("files.completeUploadExternal", _) if self.board.quirk() == Quirk::NoFiles => {
                refuse("restricted_action")
            }
            ("files.getUploadURLExternal", _) => {
                self.upload.lock().unwrap().0 = call.get("filename");
                ok(json!({"upload_url": call.url("http", "/upload/F1"), "file_id": "F1"}))
            }
            ("files.completeUploadExternal", Some(place))
                if call.get("files").contains("\"F1\"") =>
            {
                let file = self.upload.lock().unwrap().clone();
                self.take(Sent {
                    place,
                    shown_as: kind_of(&file.1).filter(|kind| *kind == "picture"),
                    file: Some(file),
                    ..Sent::default()
                })
            }
            _ => {
                self.board
                    .offend(format!("{method} {:.200}", call.params.to_string()));
                refuse("invalid_arguments")
            }
        }
    }

    /// A channel's messages without their replies, newest first; or one thread, oldest first.
    fn history(&self, call: &Call) -> Response {
        let notes = self.board.notes(0);
        let posts = notes.iter().filter(|(_, note)| note.act == Act::Post);
        let all =
            posts.map(|(index, note)| event(&self.board, *index, note, &call.url("http", "")));
        let (replies, mut messages): (Vec<_>, Vec<_>) = all
            .filter(|message| message["channel"] == call.get("channel"))
            .partition(|message| message["thread_ts"].is_string());
        if call.get("channel") == FACTS.group {
            messages.insert(
                0,
                json!({"type": "message", "user": "U0OTHER", "text": "a topic", "ts": THREAD}),
            );
        }
        for message in &mut messages {
            if let Some(last) = replies
                .iter()
                .rfind(|reply| reply["thread_ts"] == message["ts"])
            {
                (message["thread_ts"], message["latest_reply"]) =
                    (message["ts"].clone(), last["ts"].clone());
            }
        }
        let (thread, oldest) = (call.get("ts"), call.get("oldest"));
        if thread.is_empty() {
            messages.reverse();
        } else {
            messages.extend(replies);
            messages.retain(|message| message["ts"] == thread || message["thread_ts"] == thread);
        }
        // A thread always begins with its parent.
        messages
            .retain(|message| message["ts"].as_str() > Some(&oldest) || message["ts"] == thread);
        let start = call.get("cursor").parse().unwrap_or(0);
        let cursor = Some(start + PAGE)
            .filter(|next| *next < messages.len())
            .map(|next| next.to_string());
        let mut page = Vec::from_iter(messages.into_iter().skip(start).take(PAGE));
        page.iter_mut()
            .for_each(|message| drop(message.as_object_mut().unwrap().remove("channel")));
        ok(
            json!({"messages": page, "has_more": cursor.is_some(), "response_metadata": {"next_cursor": cursor.unwrap_or_default()}}),
        )
    }

    fn take(&self, sent: Sent) -> Response {
        let (trouble, note) = self.board.accept(sent);
        self.outcome(trouble, note)
    }

    fn outcome(&self, trouble: Trouble, note: usize) -> Response {
        match trouble {
            Trouble::None => ok(json!({"ts": ts(&self.board.note(note)), "files": []})),
            Trouble::RateLimit => (
                [("retry-after", "1")],
                reply(429, json!({"ok": false, "error": "ratelimited"})),
            )
                .into_response(),
            Trouble::Rejection => refuse("invalid_blocks"),
            Trouble::Outage | Trouble::LostAnswer => refuse("internal_error"),
        }
    }
}

/// `None` if Slack would not take it.
fn message(call: &Call, place: Place) -> Option<Sent> {
    let (text, mut buttons) = (call.get("text"), Vec::new());
    for block in items(&call.params["blocks"]) {
        if block["type"] == "section" {
            within(&block["text"]["text"], 3000)?;
        }
        for button in items(&block["elements"]) {
            within(&button["action_id"], 255)?;
            buttons.push((
                within(&button["text"]["text"], 75)?,
                within(&button["value"], 2000)?,
            ));
        }
    }
    let is_valid = (1..=4000).contains(&text.trim().chars().count()) && buttons.len() <= 25;
    is_valid.then(|| Sent {
        place,
        buttons,
        pings: ["<!", "<@"].iter().any(|mention| text.contains(mention))
            || !call.get("link_names").is_empty(),
        previews: call.get("unfurl_links") != "false" || call.get("unfurl_media") != "false",
        text,
        ..Sent::default()
    })
}

fn ok(mut body: Value) -> Response {
    body["ok"] = true.into();
    reply(200, body)
}

fn refuse(error: &str) -> Response {
    reply(200, json!({"ok": false, "error": error}))
}
