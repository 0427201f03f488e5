//! The HTTP API and the gateway. A session that is resumed replays what it missed; a new one
//! replays nothing.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use axum::response::{IntoResponse, Response};
use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::{Error, Message};

use super::web::{Call, Socket, reply};
use super::{Board, Facts, Note, Place, Quirk, Sent, Trouble, Who};

const TOKEN: &str = "NzAwMA.made-up.discord-token";
const BOT: &str = "7000";
const DIRECT: &str = "301";
const GROUP: &str = "500";
const THREAD: &str = "507";
const GUILD: &str = "900";
const EPOCH_MS: u64 = 1_420_070_400_000;
/// Members, presences and message content, which an app must have been granted.
const PRIVILEGED_INTENTS: u64 = 1 << 1 | 1 << 8 | 1 << 15;

pub static FACTS: Facts = Facts {
    name: "discord",
    tokens: &[("DISCORD_BOT_TOKEN", TOKEN)],
    owner: "42",
    group: GROUP,
};

struct Discord {
    board: Arc<Board>,
    sessions: Mutex<Vec<Session>>,
    nonces: Mutex<HashSet<String>>,
}

struct Session {
    /// Each one's sequence number is its place here, counted from one.
    events: Vec<(&'static str, Value)>,
    next_note: usize,
}

pub fn serve(board: &Arc<Board>) -> String {
    super::web::serve(
        board,
        Discord {
            board: Arc::clone(board),
            sessions: Mutex::default(),
            nonces: Mutex::default(),
        },
        answer,
    ) + "/api/v10"
}

async fn answer(fake: Arc<Discord>, call: Call) -> Response {
    let board = &fake.board;
    if call.path.starts_with("/gateway") && call.get("v") == "10" {
        return call.upgrade(async move |socket| fake.talk(socket).await.is_ok());
    }
    if let Some(index) = call.path.strip_prefix("/attachments/") {
        if !call.header("authorization").is_empty() {
            board.offend("sent the token for an attachment");
        }
        return board.file(index).unwrap().into_response();
    }
    if !call.header("user-agent").starts_with("DiscordBot (")
        || call.headers.get_all("user-agent").iter().count() > 1
    {
        board.offend("no DiscordBot user agent");
    }
    if call.header("authorization") != format!("Bot {TOKEN}") || board.quirk() == Quirk::Revoked {
        return reply(401, json!({"message": "401: Unauthorized", "code": 0}));
    }
    let path = call.path.replace("%40", "@");
    match (
        call.method.as_str(),
        &Vec::from_iter(path.split('/').skip(3))[..],
    ) {
        ("GET", ["users", "@me"]) => reply(200, user(Who::Bot)),
        ("GET", ["gateway", "bot"]) => {
            let left = if board.quirk() == Quirk::FewIdentifiesLeft {
                3
            } else {
                1000 - board.attempts("identify").len()
            };
            let limit = json!({"total": 1000, "remaining": left, "reset_after": 3_600_000, "max_concurrency": 1});
            reply(
                200,
                json!({"url": call.url("ws", "/gateway"), "shards": 1, "session_start_limit": limit}),
            )
        }
        ("POST", ["users", "@me", "channels"]) if call.get("recipient_id") == FACTS.owner => reply(
            200,
            json!({"id": DIRECT, "type": 1, "recipients": [user(Who::Owner)]}),
        ),
        ("GET", ["channels", GROUP]) => reply(
            200,
            json!({"id": GROUP, "type": 0, "guild_id": GUILD, "parent_id": "800"}),
        ),
        ("GET", ["channels", THREAD]) => reply(
            200,
            json!({"id": THREAD, "type": 11, "guild_id": GUILD, "parent_id": GROUP}),
        ),
        ("GET", ["channels", channel, "messages"]) => fake.history(channel, &call),
        ("POST", ["channels", channel @ (DIRECT | GROUP | THREAD), "typing"]) => {
            board.lock().typing.push(place(channel));
            axum::http::StatusCode::NO_CONTENT.into_response()
        }
        ("POST", ["channels", channel @ (DIRECT | GROUP | THREAD), "messages"]) => {
            fake.take(place(channel), &call)
        }
        _ => {
            board.offend(format!("{} {path}", call.method));
            reply(404, json!({"message": "404: Not Found", "code": 0}))
        }
    }
}

impl Discord {
    /// The messages that come next after `after`, newest first.
    fn history(&self, channel: &str, call: &Call) -> Response {
        let (after, limit) = (
            call.get("after").parse().unwrap_or(0),
            call.get("limit").parse().unwrap_or(50).min(100),
        );
        let notes = self.board.notes(0);
        let newer = notes
            .iter()
            .filter(|(_, note)| snowflake(note) > after)
            .map(|(index, note)| self.message(*index, note));
        let mut page = Vec::from_iter(
            newer
                .filter(|message| message["channel_id"] == channel)
                .take(limit),
        );
        page.iter_mut()
            .for_each(|message| drop(message.as_object_mut().unwrap().remove("guild_id")));
        page.reverse();
        reply(200, page.into())
    }

    fn take(&self, place: Place, call: &Call) -> Response {
        let body =
            serde_json::from_str(&call.get("payload_json")).unwrap_or_else(|_| call.params.clone());
        let [text, nonce] =
            ["content", "nonce"].map(|name| body[name].as_str().unwrap_or_default().to_owned());
        let file = call.files.get("files[0]").cloned();
        let invalid = || reply(400, json!({"message": "Invalid Form Body", "code": 50035}));
        if text.chars().count() > 2000
            || nonce.len() > 25
            || (text.trim().is_empty() && file.is_none())
        {
            self.board.offend(format!(
                "sent {} characters with the nonce {nonce}",
                text.chars().count()
            ));
            return invalid();
        }
        let made = reply(
            200,
            self.message(
                0,
                &Note {
                    from: Who::Bot,
                    place,
                    micros: EPOCH_MS * 1000 + 1000,
                    ..Note::new(&text)
                },
            ),
        );
        let mut nonces = self.nonces.lock().unwrap();
        if body["enforce_nonce"] == true && nonces.contains(&nonce) {
            return made;
        }
        let (pings, previews) = (
            body["allowed_mentions"] != json!({"parse": []}),
            body["flags"].as_u64().unwrap_or(0) & 4 == 0,
        );
        let trouble = self.board.accept(Sent {
            place,
            text,
            file,
            pings,
            previews,
            styles: Vec::new(),
        });
        nonces.extend(matches!(trouble, Trouble::None | Trouble::LostAnswer).then_some(nonce));
        match trouble {
            Trouble::None => made,
            Trouble::RateLimit => ([("retry-after", "1")], reply(429, json!({"message": "You are being rate limited.", "retry_after": 1.0, "global": false}))).into_response(),
            Trouble::Rejection => invalid(),
            Trouble::Outage | Trouble::LostAnswer => reply(502, json!({})),
        }
    }

    async fn talk(&self, mut socket: Socket) -> Result<(), Error> {
        let (board, mut changes) = (&self.board, self.board.changes());
        // The session, and how many of its events this socket has had.
        let mut place = None;
        send(
            &mut socket,
            json!({"op": 10, "d": {"heartbeat_interval": 4000}}),
        )
        .await?;
        while board.quirk() != Quirk::Down {
            if board.quirk() == Quirk::Revoked {
                return close(&mut socket, 4004).await;
            }
            if let Some((session, had)) = &mut place {
                if board.take(Quirk::Silent) {
                    return std::future::pending().await;
                }
                if board.take(Quirk::Refresh) {
                    send(&mut socket, json!({"op": 7, "d": null})).await?;
                }
                for (name, data) in self.events(*session).into_iter().skip(*had) {
                    *had += 1;
                    send(
                        &mut socket,
                        json!({"op": 0, "t": name, "s": had, "d": data}),
                    )
                    .await?;
                }
            }
            let text = tokio::select! {
                _ = changes.changed() => continue,
                frame = socket.next() => frame.ok_or(Error::ConnectionClosed)??.into_text()?,
            };
            let payload: Value = serde_json::from_str(&text).unwrap_or_default();
            let greeted = match payload["op"].as_u64() {
                Some(1) => {
                    send(&mut socket, json!({"op": 11})).await?;
                    continue;
                }
                Some(2 | 6) if place.is_some() => Err(4005),
                Some(2 | 6) if payload["d"]["token"] != TOKEN => Err(4004),
                Some(2) => self.identify(&payload["d"]),
                Some(6) => self.resume(&payload["d"]),
                _ => Err(4001),
            };
            match greeted {
                Ok(begun) => place = Some(begun),
                Err(code) => return close(&mut socket, code).await,
            }
        }
        Ok(())
    }

    fn identify(&self, data: &Value) -> Result<(usize, usize), u16> {
        self.board.attempt("identify");
        match (self.board.quirk(), data["intents"].as_u64().ok_or(4013u16)?) {
            (Quirk::Closes(code), _) => return Err(code),
            (_, intents) if intents & PRIVILEGED_INTENTS != 0 => return Err(4014),
            _ => {}
        }
        let (mut sessions, state) = (self.sessions.lock().unwrap(), self.board.lock());
        let url = format!("{}/gateway", state.origin.replace("http", "ws"));
        let ready = json!({"v": 10, "user": user(Who::Bot), "guilds": [], "application": {"id": BOT, "flags": 0}, "session_id": sessions.len().to_string(), "resume_gateway_url": url});
        sessions.push(Session {
            events: vec![("READY", ready)],
            next_note: state.notes.len(),
        });
        Ok((sessions.len() - 1, 0))
    }

    fn resume(&self, data: &Value) -> Result<(usize, usize), u16> {
        self.board.attempt("resume");
        if self.board.quirk() == Quirk::NoResume {
            return Err(4000);
        }
        let session = data["session_id"].as_str().unwrap().parse().unwrap();
        let known = self.events(session).len();
        let had = data["seq"]
            .as_u64()
            .map(|had| had as usize)
            .filter(|had| *had <= known)
            .ok_or(4007u16)?;
        self.sessions.lock().unwrap()[session]
            .events
            .push(("RESUMED", json!({})));
        Ok((session, had))
    }

    fn events(&self, session: usize) -> Vec<(&'static str, Value)> {
        let session = &mut self.sessions.lock().unwrap()[session];
        for (index, note) in self.board.notes(session.next_note) {
            session
                .events
                .push(("MESSAGE_CREATE", self.message(index, &note)));
            session.next_note = index + 1;
        }
        session.events.clone()
    }

    fn message(&self, index: usize, note: &Note) -> Value {
        let (channel, kind) = match (note.place, note.from) {
            (Place::Direct, Who::Stranger) => ("302", 1),
            (Place::Direct, _) => (DIRECT, 1),
            (Place::Group, _) => (GROUP, 0),
            (Place::Thread, _) => (THREAD, 11),
        };
        // Without the privileged intent, a message in a server has text only if it mentions the bot.
        let content = match (note.mentions_bot, note.place) {
            (true, _) => format!("<@{BOT}> {}", note.text),
            (false, Place::Direct) => note.text.clone(),
            (false, _) => String::new(),
        };
        let url = format!("{}/attachments/{index}", self.board.lock().origin);
        let files = Vec::from_iter(note.file.iter().map(
            |(name, bytes)| json!({"id": "1", "filename": name, "size": bytes.len(), "url": url}),
        ));
        let mentions = Vec::from_iter(note.mentions_bot.then(|| user(Who::Bot)));
        let mut message = json!({"id": snowflake(note).to_string(), "type": 0, "channel_id": channel, "channel_type": kind, "author": user(note.from), "content": content, "mentions": mentions, "attachments": files});
        if note.forwarded_from.is_some() {
            let (content, files) = (message["content"].take(), message["attachments"].take());
            message["message_reference"] =
                json!({"type": 1, "message_id": "1", "channel_id": "302"});
            message["message_snapshots"] =
                json!([{"message": {"type": 0, "content": content, "attachments": files}}]);
            (message["content"], message["attachments"]) = (json!(""), json!([]));
        }
        if note.place != Place::Direct {
            message["guild_id"] = GUILD.into();
        }
        message
    }
}

fn place(channel: &str) -> Place {
    match channel {
        GROUP => Place::Group,
        THREAD => Place::Thread,
        _ => Place::Direct,
    }
}

fn snowflake(note: &Note) -> u64 {
    (note.micros / 1000 - EPOCH_MS) << 22 | (note.micros % 1000 + 1)
}

fn user(who: Who) -> Value {
    match who {
        Who::Owner => json!({"id": FACTS.owner, "username": "owner", "discriminator": "0"}),
        Who::Stranger => json!({"id": "99", "username": "stranger", "discriminator": "0"}),
        Who::Bot => json!({"id": BOT, "username": "link", "discriminator": "0", "bot": true}),
    }
}

async fn send(socket: &mut Socket, payload: Value) -> Result<(), Error> {
    socket.send(Message::text(payload.to_string())).await
}

async fn close(socket: &mut Socket, code: u16) -> Result<(), Error> {
    socket
        .close(Some(CloseFrame {
            code: code.into(),
            reason: "".into(),
        }))
        .await?;
    while socket.next().await.transpose()?.is_some() {}
    Ok(())
}
