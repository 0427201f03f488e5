//! The gateway. A session that is resumed replays what it missed; a new one replays nothing.

use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::{Error, Message};

use super::events::{event, user};
use super::{BOT, Discord, TOKEN};
use crate::phone::fakes::web::Socket;
use crate::phone::fakes::{Quirk, Who};

/// Members, presences and message content, which an app must have been granted.
const PRIVILEGED_INTENTS: u64 = 1 << 1 | 1 << 8 | 1 << 15;

pub struct Session {
    /// Each one's sequence number is its place here, counted from one.
    events: Vec<(&'static str, Value)>,
    next_note: usize,
}

impl Discord {
    pub(super) async fn talk(&self, mut socket: Socket) -> Result<(), Error> {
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
            session.events.push(event(&self.board, index, &note));
            session.next_note = index + 1;
        }
        session.events.clone()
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
