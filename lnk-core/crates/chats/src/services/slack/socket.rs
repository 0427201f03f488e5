//! Socket Mode, and fetching what came while no socket was open.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::Slack;
use super::events::micros;
use crate::error::{Fault, Result};
use crate::inbound::Inbound;
use crate::message::ChatAddress;
use crate::retry::past_rate_limits;
use crate::services::items;
use crate::services::web::{Frame, Socket, went_silent};

/// A socket is pinged after this much silence, and given up after as much again.
const QUIET: Duration = Duration::from_secs(8);
/// A socket may answer pings and still bring no events.
const CATCH_UP_EVERY: Duration = Duration::from_secs(300);
const MAX_PAGES: usize = 25;
const MICROS: i64 = 1_000_000;

impl Slack {
    pub(super) async fn open_socket(&self) -> Result<Socket> {
        self.web.socket(&self.socket_url().await?).await
    }

    /// Returns when Slack asks for a new socket.
    pub(super) async fn read_events(&self, socket: &mut Socket, inbound: &Inbound) -> Result<()> {
        let (opened, mut pinged) = (Instant::now(), false);
        let mut next_catch_up = opened;
        loop {
            // Before any event is read, as that would move its channel's mark past what was missed.
            if Instant::now() >= next_catch_up {
                for room in inbound.connection.rooms() {
                    inbound.skip_unreadable(self.catch_up(&room, inbound).await)?;
                }
                next_catch_up = Instant::now() + CATCH_UP_EVERY;
            }
            let envelope = match timeout(QUIET, socket.next()).await {
                Ok(Frame::Json(envelope)) => envelope,
                Ok(Frame::Other) => Value::Null,
                Ok(Frame::Closed(_)) => return Err(Fault::passing("Slack closed the connection")),
                Err(_) if pinged => return Err(went_silent()),
                Err(_) => {
                    pinged = true;
                    socket.ping().await;
                    continue;
                }
            };
            pinged = false;
            inbound.connected();
            let mut receipt = json!({"envelope_id": envelope["envelope_id"]});
            let (payload, mut edit) = (&envelope["payload"], None);
            match envelope["type"].as_str() {
                Some("disconnect") if envelope["reason"] == "link_disabled" => {
                    return Err(Fault::fatal("Socket Mode is off for this Slack app")
                        .hint("turn it on in the app's settings, and run `lnk agent start`"));
                }
                Some("disconnect") => {
                    sleep(Duration::from_secs(1).saturating_sub(opened.elapsed())).await;
                    return Ok(());
                }
                Some("events_api") => self.on_event(&payload["event"], inbound).await?,
                Some("interactive") if payload["type"] == "block_actions" => {
                    edit = self.on_press(payload, inbound).await?;
                }
                Some("slash_commands") => {
                    receipt["payload"] = json!({"text": self.on_command(payload, inbound).await?});
                }
                _ => {}
            }
            if !receipt["envelope_id"].is_null() {
                socket.send(receipt).await;
            }
            if let Some(edit) = edit {
                // Failing this, the buttons stay, and answer nothing.
                self.post("chat.update", &edit).await.ok();
            }
        }
    }

    async fn catch_up(&self, room: &ChatAddress, inbound: &Inbound) -> Result<()> {
        let channel = past_rate_limits(|| self.channel(room)).await?;
        let since = self.web.credential.since;
        let mark = inbound
            .mark(&channel, since, jiff::Timestamp::as_microsecond)
            .await?;
        let is_new = |ts: &Value| micros(ts) > Some(mark);
        // One page at least, since an old message may have new replies.
        let has_old = |page: &[Value]| page.iter().any(|message| !is_new(&message["ts"]));
        let mut messages = self
            .pages(
                "conversations.history",
                json!({"channel": channel}),
                has_old,
            )
            .await?;
        let threads = Vec::from_iter(
            messages
                .iter()
                .filter(|message| is_new(&message["latest_reply"]))
                .map(|message| message["ts"].clone()),
        );
        for thread in threads {
            let oldest = format!("{}.{:06}", mark / MICROS, mark % MICROS);
            let arguments = json!({"channel": channel, "ts": thread, "oldest": oldest});
            let replies = self.pages("conversations.replies", arguments, |_| false);
            messages.extend(replies.await?);
        }
        messages.retain(|message| is_new(&message["ts"]));
        messages.sort_by_key(|message| micros(&message["ts"]));
        for message in &messages {
            self.ingest(&channel, message, inbound).await?;
        }
        if let Some(last) = messages.last().and_then(|last| micros(&last["ts"])) {
            inbound.advance(&channel, last).await?;
        }
        Ok(())
    }

    async fn pages(
        &self,
        method: &str,
        mut arguments: Value,
        is_enough: impl Fn(&[Value]) -> bool,
    ) -> Result<Vec<Value>> {
        let mut messages = Vec::new();
        arguments["limit"] = 200.into();
        for _ in 0..MAX_PAGES {
            let page = past_rate_limits(|| self.call(method, arguments.clone())).await?;
            messages.extend_from_slice(items(&page["messages"]));
            match page["response_metadata"]["next_cursor"].as_str() {
                Some(cursor) if !cursor.is_empty() && !is_enough(items(&page["messages"])) => {
                    arguments["cursor"] = cursor.into()
                }
                _ => break,
            }
        }
        Ok(messages)
    }
}
