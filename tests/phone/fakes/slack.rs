//! The Web API and Socket Mode. An event goes only to a socket that is open at the time, and goes
//! again if it is not acknowledged within three seconds.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::response::{IntoResponse, Response};
use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::web::{Call, Socket, reply};
use super::{Board, Facts, Note, Place, Quirk, Sent, Trouble, Who};

const BOT_TOKEN: &str = "xoxb-made-up-bot-token";
const APP_TOKEN: &str = "xapp-made-up-app-token";
const DIRECT: &str = "D0OWNER";
/// An old message in the group.
const THREAD: &str = "1700000000.000100";
const ACK_TIME: Duration = Duration::from_secs(3);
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
        ("files", index) if token == BOT_TOKEN => board.file(index).unwrap().into_response(),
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
        let (channel, text) = (
            call.get("channel") + &call.get("channel_id"),
            call.get("text"),
        );
        let place = match (channel.as_str(), call.get("thread_ts").as_str()) {
            (DIRECT, "") => Some(Place::Direct),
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
            ("chat.postMessage", Some(place))
                if (1..=4000).contains(&text.trim().chars().count()) =>
            {
                let pings = ["<!", "<@"].iter().any(|mention| text.contains(mention))
                    || !call.get("link_names").is_empty();
                let previews =
                    call.get("unfurl_links") != "false" || call.get("unfurl_media") != "false";
                self.take(Sent {
                    place,
                    text,
                    pings,
                    previews,
                    ..Sent::default()
                })
            }
            ("files.getUploadURLExternal", _) => {
                self.upload.lock().unwrap().0 = call.get("filename");
                ok(json!({"upload_url": call.url("http", "/upload/F1"), "file_id": "F1"}))
            }
            ("files.completeUploadExternal", Some(place))
                if call.get("files").contains("\"F1\"") =>
            {
                self.take(Sent {
                    place,
                    file: Some(self.upload.lock().unwrap().clone()),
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
        let all = notes
            .iter()
            .map(|(index, note)| event(*index, note, &call.url("http", "")));
        let (replies, mut messages): (Vec<_>, Vec<_>) = all
            .filter(|message| message["channel"] == call.get("channel"))
            .partition(|message| message["thread_ts"].is_string());
        if call.get("ts") == THREAD {
            messages = replies;
        } else {
            let parent = |last: &Value| json!({"type": "message", "user": "U0OTHER", "text": "a topic", "ts": THREAD, "thread_ts": THREAD, "latest_reply": last["ts"]});
            messages.reverse();
            messages.extend(replies.last().map(parent));
        }
        messages.retain(|message| message["ts"].as_str() > Some(&call.get("oldest")));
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
        match self.board.accept(sent) {
            Trouble::None => ok(json!({"ts": THREAD, "files": []})),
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

async fn talk(mut socket: Socket, board: &Board, mut next: usize) -> Result<(), Error> {
    let (mut changes, mut unacknowledged) =
        (board.changes(), HashMap::<String, (Value, Instant)>::new());
    let (origin, mut is_leaving) = (board.lock().origin.clone(), false);
    socket
        .send(Message::text(
            json!({"type": "hello", "num_connections": 1}).to_string(),
        ))
        .await?;
    while !matches!(board.quirk(), Quirk::Down | Quirk::Revoked) {
        if board.take(Quirk::Silent) {
            return std::future::pending().await;
        }
        if board.take(Quirk::Refresh) {
            is_leaving = true;
            socket
                .send(Message::text(
                    json!({"type": "disconnect", "reason": "refresh_requested"}).to_string(),
                ))
                .await?;
        }
        let late = unacknowledged.extract_if(|_, (_, sent)| sent.elapsed() > ACK_TIME);
        let mut due = Vec::from_iter(late.map(|(_, (envelope, _))| {
            (
                envelope["payload"]["event"].clone(),
                envelope["retry_attempt"].as_u64().unwrap() + 1,
            )
        }));
        // No event goes to two sockets.
        for (index, note) in board.notes(next).into_iter().filter(|_| !is_leaving) {
            next = index + 1;
            let mut event = event(index, &note, &origin);
            due.push((event.clone(), 0));
            if note.mentions_bot {
                event["type"] = "app_mention".into();
                due.push((event.clone(), 0));
            }
            due.extend((board.quirk() == Quirk::Repeats).then_some((event, 1)));
        }
        for (event, retry) in due.into_iter().filter(|(_, retry)| *retry <= 3) {
            let id = rand::random::<u64>().to_string();
            let envelope = json!({"type": "events_api", "envelope_id": id, "retry_attempt": retry, "accepts_response_payload": false, "payload": {"type": "event_callback", "event": event}});
            socket.send(Message::text(envelope.to_string())).await?;
            unacknowledged.insert(id, (envelope, Instant::now()));
        }
        board.lock().unacknowledged = unacknowledged.len();
        tokio::select! {
            _ = changes.changed() => {}
            () = tokio::time::sleep(ACK_TIME / 3) => {}
            frame = socket.next() => if let Message::Text(text) = frame.ok_or(Error::ConnectionClosed)?? {
                let ack: Value = serde_json::from_str(&text).unwrap();
                unacknowledged.remove(ack["envelope_id"].as_str().unwrap());
            },
        }
    }
    Ok(())
}

fn event(index: usize, note: &Note, origin: &str) -> Value {
    let (user, direct) = match note.from {
        Who::Owner => (FACTS.owner, DIRECT),
        Who::Stranger => ("U0OTHER", "D0OTHER"),
        Who::Bot => ("U0BOT", DIRECT),
    };
    let mention = if note.mentions_bot { "<@U0BOT> " } else { "" };
    let text = note
        .text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    let ts = format!("{}.{:06}", note.micros / 1_000_000, note.micros % 1_000_000);
    let channel = if note.place == Place::Direct {
        direct
    } else {
        FACTS.group
    };
    let mut event = json!({"type": "message", "channel": channel, "user": user, "ts": ts, "text": format!("{mention}{text}")});
    if note.place == Place::Thread {
        event["thread_ts"] = THREAD.into();
    }
    if let Some(name) = note.forwarded_from {
        event["attachments"] =
            json!([{"is_share": true, "is_msg_unfurl": true, "author_name": name, "text": text}]);
        event["text"] = "".into();
    }
    if note.from == Who::Bot {
        event["bot_id"] = "B0BOT".into();
    }
    if let Some((name, bytes)) = &note.file {
        event["subtype"] = "file_share".into();
        event["files"] = json!([{"name": name, "size": bytes.len(), "url_private_download": format!("{origin}/files/{index}")}]);
    }
    event
}

fn ok(mut body: Value) -> Response {
    body["ok"] = true.into();
    reply(200, body)
}

fn refuse(error: &str) -> Response {
    reply(200, json!({"ok": false, "error": error}))
}
