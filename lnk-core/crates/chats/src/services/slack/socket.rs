//! Socket Mode, and fetching what came while no socket was open.

use std::time::Duration;

use lnk_agent::journal::Attachment;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::Slack;
use super::markup::as_typed;
use crate::error::{Fault, Result};
use crate::inbound::Inbound;
use crate::message::{ChatAddress, Forward, Group, Incoming};
use crate::retry::past_rate_limits;
use crate::services::web::{Frame, Socket, went_silent};
use crate::services::{items, text_of};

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
            match envelope["type"].as_str() {
                Some("disconnect") if envelope["reason"] == "link_disabled" => {
                    return Err(Fault::fatal("Socket Mode is off for this Slack app")
                        .hint("turn it on in the app's settings, and run `lnk agent start`"));
                }
                Some("disconnect") => {
                    sleep(Duration::from_secs(1).saturating_sub(opened.elapsed())).await;
                    return Ok(());
                }
                Some("events_api") => {
                    let event = &envelope["payload"]["event"];
                    let channel = event["channel"].as_str().unwrap_or_default();
                    self.ingest(channel, event, inbound).await?;
                }
                _ => {}
            }
            if let Some(id) = envelope.get("envelope_id") {
                socket.send(json!({"envelope_id": id})).await;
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

    async fn ingest(&self, channel: &str, message: &Value, inbound: &Inbound) -> Result<()> {
        let Some(incoming) = read(channel, message, &self.web.credential.bot.id) else {
            return Ok(());
        };
        if incoming.group.is_none() {
            let entry = |user: &String| (user.clone(), channel.to_owned());
            self.direct.lock().extend(incoming.sender.iter().map(entry));
        }
        inbound.receive(incoming).await
    }
}

fn micros(ts: &Value) -> Option<i64> {
    let (seconds, fraction) = ts.as_str()?.split_once('.')?;
    format!("{seconds}{fraction:0<6.6}").parse().ok()
}

fn read(channel: &str, message: &Value, bot: &str) -> Option<Incoming> {
    let is_written = matches!(message["type"].as_str(), Some("message" | "app_mention"))
        && matches!(
            message["subtype"].as_str(),
            None | Some("file_share" | "thread_broadcast")
        );
    if !is_written || message["bot_id"].is_string() {
        return None;
    }
    let (ts, text) = (
        text_of(&message["ts"])?,
        message["text"].as_str().unwrap_or_default(),
    );
    let mention = format!("<@{bot}>");
    let group = (!channel.starts_with('D')).then(|| Group {
        id: channel.into(),
        mentions_bot: text.contains(&mention),
    });
    let attachment = |file: &Value| {
        Some(Attachment {
            name: text_of(&file["name"]).unwrap_or_default(),
            size: file["size"].as_u64(),
            is_voice: false,
            reference: text_of(&file["url_private_download"])
                .or_else(|| text_of(&file["url_private"]))?,
        })
    };
    let shared = items(&message["attachments"])
        .iter()
        .filter(|shown| shown["is_share"] == true);
    let forward = |shared: &Value| Forward {
        origin: text_of(&shared["author_name"]).or_else(|| text_of(&shared["author_subname"])),
        text: as_typed(shared["text"].as_str().unwrap_or_default()),
    };
    // A message gets a `thread_ts` of its own once it has replies.
    let thread = text_of(&message["thread_ts"]).filter(|thread| *thread != ts);
    Some(Incoming {
        // A mention comes twice, as two kinds of event.
        id: format!("{channel}:{ts}"),
        sender: vec![text_of(&message["user"])?],
        // In a channel, the answer starts a thread.
        thread: thread.or(group.is_some().then_some(ts)),
        group,
        text: as_typed(&text.replace(&mention, "")),
        forwards: shared.clone().map(forward).collect(),
        attachments: shared
            .chain([message])
            .flat_map(|message| items(&message["files"]))
            .filter_map(attachment)
            .collect(),
        mark: Some((channel.into(), micros(&message["ts"])?)),
    })
}
