//! Socket Mode. An event goes only to a socket that is open at the time, and goes again if it is
//! not acknowledged within three seconds.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::{DIRECT, FACTS, THREAD};
use crate::phone::fakes::web::Socket;
use crate::phone::fakes::{Act, Board, Note, Place, Quirk, Who};

const ACK_TIME: Duration = Duration::from_secs(3);

pub async fn talk(mut socket: Socket, board: &Board, mut next: usize) -> Result<(), Error> {
    let (mut changes, mut unacknowledged) =
        (board.changes(), HashMap::<String, (Value, Instant)>::new());
    let mut is_leaving = false;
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
            let retry = envelope["retry_attempt"].as_u64().unwrap() + 1;
            (("events_api", envelope["payload"].clone()), retry)
        }));
        // No event goes to two sockets.
        for (index, note) in board.notes(next).into_iter().filter(|_| !is_leaving) {
            next = index + 1;
            let envelopes = envelopes(board, index, &note);
            let again = envelopes
                .last()
                .filter(|_| board.quirk() == Quirk::Repeats)
                .cloned();
            due.extend(envelopes.into_iter().map(|envelope| (envelope, 0)));
            due.extend(again.map(|envelope| (envelope, 1)));
        }
        for ((kind, payload), retry) in due.into_iter().filter(|(_, retry)| *retry <= 3) {
            let id = rand::random::<u64>().to_string();
            let envelope = json!({"type": kind, "envelope_id": id, "retry_attempt": retry, "accepts_response_payload": kind == "slash_commands", "payload": payload});
            socket.send(Message::text(envelope.to_string())).await?;
            // Only an event is tried again.
            if kind == "events_api" {
                unacknowledged.insert(id, (envelope, Instant::now()));
            }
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

/// The kind and the payload of each envelope that a note makes.
fn envelopes(board: &Board, index: usize, note: &Note) -> Vec<(&'static str, Value)> {
    let origin = board.lock().origin.clone();
    let own = event(board, index, note, &origin);
    let (channel, user, now) = (own["channel"].clone(), own["user"].clone(), ts(note));
    let event = match note.act {
        Act::Post => own,
        Act::Edit(of) => {
            let mut edited = own;
            edited.as_object_mut().unwrap().remove("channel");
            (edited["ts"], edited["edited"]) =
                (ts(&board.note(of)).into(), json!({"user": user, "ts": now}));
            json!({"type": "message", "subtype": "message_changed", "channel": channel, "ts": now, "message": edited})
        }
        Act::Delete(of) => {
            json!({"type": "message", "subtype": "message_deleted", "channel": channel, "ts": now, "deleted_ts": ts(&board.note(of))})
        }
        Act::Press(of) => {
            let mut question = event(board, of, &board.note(of), &origin);
            question["blocks"] = json!([{"type": "section", "text": {"type": "mrkdwn", "text": question["text"]}}, {"type": "actions"}]);
            let action = json!({"type": "button", "value": note.text, "action_ts": now});
            let press = json!({"type": "block_actions", "user": {"id": user}, "channel": {"id": question["channel"]}, "message": question, "actions": [action]});
            return vec![("interactive", press)];
        }
        Act::Command => {
            let command = json!({"command": "/link-main", "text": note.text[1..], "user_id": user, "channel_id": channel, "trigger_id": now});
            return vec![("slash_commands", command)];
        }
    };
    let mut mention = event.clone();
    mention["type"] = "app_mention".into();
    let events = [event]
        .into_iter()
        .chain(note.mentions_bot.then_some(mention));
    Vec::from_iter(events.map(|event| {
        (
            "events_api",
            json!({"type": "event_callback", "event": event}),
        )
    }))
}

pub fn ts(note: &Note) -> String {
    format!("{}.{:06}", note.micros / 1_000_000, note.micros % 1_000_000)
}

pub fn event(board: &Board, index: usize, note: &Note, origin: &str) -> Value {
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
    let channel = if note.place == Place::Direct {
        direct
    } else {
        FACTS.group
    };
    let mut event = json!({"type": "message", "channel": channel, "user": user, "ts": ts(note), "text": format!("{mention}{text}")});
    if note.place == Place::Thread {
        event["thread_ts"] = THREAD.into();
    }
    if let Some(of) = note.replies_to {
        event["thread_ts"] = ts(&board.note(of)).into();
    }
    if let Some(name) = note.forwarded_from {
        event["attachments"] =
            json!([{"is_share": true, "is_msg_unfurl": true, "author_name": name, "text": text}]);
        event["text"] = "".into();
    }
    if note.from == Who::Bot {
        event["bot_id"] = "B0BOT".into();
    }
    if note.file.is_some() {
        event["subtype"] = "file_share".into();
        let file = |(id, name, size)| json!({"name": name, "size": size, "url_private_download": format!("{origin}/files/{id}")});
        event["files"] = note.files(index).map(file).collect();
    }
    note.with_fields(event)
}
