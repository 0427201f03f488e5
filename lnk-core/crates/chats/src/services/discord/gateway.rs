//! Discord's gateway: identifying, resuming, and the heartbeat.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::Discord;
use crate::error::{Fault, Result};
use crate::inbound::Inbound;
use crate::services::text_of;
use crate::services::web::{Frame, Socket, went_silent};

const DISPATCH: u64 = 0;
const HEARTBEAT: u64 = 1;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;
const RECONNECT: u64 = 7;
const INVALID_SESSION: u64 = 9;
const HELLO: u64 = 10;
const HEARTBEAT_ACK: u64 = 11;

/// `GUILDS`, `GUILD_MESSAGES` and `DIRECT_MESSAGES`, none of which is privileged.
const INTENTS: u32 = 1 | 1 << 9 | 1 << 12;
const MAX_RESUMES: u32 = 2;
/// Discord resets the token of a bot that uses up its day's identifies, so some are left alone.
const SPARE_IDENTIFIES: u64 = 100;
const HELLO_TIME: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Session {
    id: String,
    url: String,
    /// Of the last event that was dealt with.
    sequence: u64,
    /// Since the last that worked.
    resumes: u32,
}

impl Discord {
    pub(super) async fn run_gateway(&self, inbound: &Inbound) -> Result<Infallible> {
        let token = self.web.token(0);
        let (url, greeting) = match self.session_to_resume() {
            Some(session) => (
                session.url,
                json!({"op": RESUME, "d": {"token": token, "session_id": session.id, "seq": session.sequence}}),
            ),
            None => {
                let properties =
                    json!({"os": std::env::consts::OS, "browser": "lnk", "device": "lnk"});
                (
                    self.gateway_url().await?,
                    json!({"op": IDENTIFY, "d": {"token": token, "intents": INTENTS, "properties": properties}}),
                )
            }
        };
        if !self.web.trusts_socket(&url, "discord.gg") {
            return Err(Fault::passing(
                "the gateway is not at the address that the token was saved for",
            ));
        }
        let socket = self
            .web
            .socket(&format!(
                "{}/?v=10&encoding=json",
                url.trim_end_matches('/')
            ))
            .await?;
        // The heartbeat goes on while an event takes its time.
        let (events, queue) = mpsc::unbounded_channel();
        tokio::select! {
            biased;
            ended = self.take_events(queue, inbound) => ended,
            ended = self.keep_alive(socket, greeting, events, inbound) => ended,
        }
    }

    fn session_to_resume(&self) -> Option<Session> {
        let mut session = self.session.lock();
        session.take_if(|session| session.resumes >= MAX_RESUMES);
        session.as_mut()?.resumes += 1;
        session.clone()
    }

    async fn gateway_url(&self) -> Result<String> {
        let gateway = self.get("gateway/bot").await?;
        let limit = &gateway["session_start_limit"];
        if limit["remaining"]
            .as_u64()
            .is_some_and(|remaining| remaining <= SPARE_IDENTIFIES)
        {
            return Err(Fault::passing(
                "the bot has nearly used up the day's connections to Discord, and waits for more",
            ));
        }
        Ok(text_of(&gateway["url"]).unwrap_or_default())
    }

    async fn keep_alive(
        &self,
        mut socket: Socket,
        greeting: Value,
        events: mpsc::UnboundedSender<Value>,
        inbound: &Inbound,
    ) -> Result<Infallible> {
        let (mut interval, mut sequence) = (HELLO_TIME, greeting["d"]["seq"].clone());
        let (mut due, mut is_answered) = (Instant::now() + interval, false);
        loop {
            let frame = tokio::select! {
                biased;
                frame = socket.next() => frame,
                () = sleep_until(due) => {
                    if !std::mem::take(&mut is_answered) {
                        return Err(went_silent());
                    }
                    socket.send(json!({"op": HEARTBEAT, "d": sequence})).await;
                    due = Instant::now() + interval;
                    continue;
                }
            };
            let payload = match frame {
                Frame::Json(payload) => payload,
                Frame::Other => continue,
                Frame::Closed(code) => return Err(self.closed(code)),
            };
            match payload["op"].as_u64() {
                Some(HELLO) => {
                    interval = Duration::from_millis(
                        payload["d"]["heartbeat_interval"]
                            .as_u64()
                            .unwrap_or(41_250)
                            .clamp(100, 600_000),
                    );
                    (due, is_answered) = (Instant::now() + interval.mul_f64(rand::random()), true);
                    socket.send(greeting.clone()).await;
                }
                Some(HEARTBEAT) => socket.send(json!({"op": HEARTBEAT, "d": sequence})).await,
                Some(HEARTBEAT_ACK) => {
                    is_answered = true;
                    inbound.note_traffic();
                }
                Some(DISPATCH) => {
                    sequence = payload["s"].clone();
                    events.send(payload).ok();
                }
                Some(RECONNECT) => {
                    return Err(Fault::passing("Discord asked for a new connection"));
                }
                Some(INVALID_SESSION) => {
                    self.session.lock().take_if(|_| payload["d"] != true);
                    return Err(Fault::passing("Discord ended the session"));
                }
                _ => {}
            }
        }
    }

    async fn take_events(
        &self,
        mut events: mpsc::UnboundedReceiver<Value>,
        inbound: &Inbound,
    ) -> Result<Infallible> {
        while let Some(event) = events.recv().await {
            let data = &event["d"];
            match event["t"].as_str() {
                Some("READY") => {
                    let rooms = inbound.connection.rooms();
                    for chat in rooms.into_iter().chain(inbound.threads().await?) {
                        inbound.skip_unreadable(self.catch_up(&chat, inbound).await)?;
                    }
                    // Only now, since a session that is resumed does not catch up.
                    let named =
                        text_of(&data["session_id"]).zip(text_of(&data["resume_gateway_url"]));
                    *self.session.lock() = named.map(|(id, url)| Session {
                        id,
                        url,
                        sequence: 0,
                        resumes: 0,
                    });
                }
                Some(name) => inbound.skip_unreadable(self.on_event(name, data, inbound).await)?,
                None => {}
            }
            if let Some(session) = self.session.lock().as_mut() {
                session.sequence = event["s"].as_u64().unwrap_or(session.sequence);
                session.resumes = 0;
            }
            inbound.connected();
        }
        Err(went_silent())
    }

    fn closed(&self, code: Option<u16>) -> Fault {
        match code {
            Some(4004) => self.web.bad_token(),
            Some(code @ (4013 | 4014)) => {
                let intents = "GUILDS, GUILD_MESSAGES and DIRECT_MESSAGES";
                Fault::fatal(format!("Discord does not allow the bot the intents {intents} ({code})"))
                    .hint("check the Bot page at https://discord.com/developers/applications, then run `lnk agent start`")
            }
            Some(code @ 4010..=4012) => {
                Fault::fatal(format!("Discord refuses this kind of connection ({code})"))
                    .hint("update lnk")
            }
            Some(code) => {
                self.session.lock().take_if(|_| matches!(code, 4007 | 4009));
                Fault::passing(format!("Discord closed the connection ({code})"))
            }
            None => Fault::passing("the connection to Discord broke"),
        }
    }
}
