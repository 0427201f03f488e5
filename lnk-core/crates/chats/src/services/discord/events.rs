//! What comes from Discord: messages, their edits, pressed buttons and slash commands.

use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Discord, SUPPRESS_EMBEDS, body};
use crate::error::Result;
use crate::inbound::Inbound;
use crate::message::{Body, ChatAddress, Group, Incoming, Kind};
use crate::retry::past_rate_limits;
use crate::services::{items, string};

/// Ids count milliseconds from here.
const EPOCH_MS: i64 = 1_420_070_400_000;
const PAGE: usize = 100;
const MAX_PAGES: usize = 50;

// The kinds of interaction, and of the response to one.
const COMMAND: u64 = 2;
const PRESS: u64 = 3;
const NEW_MESSAGE: u64 = 4;
const UPDATE_MESSAGE: u64 = 7;
const EPHEMERAL: u64 = 1 << 6;

impl Discord {
    pub(super) async fn on_event(&self, name: &str, data: &Value, inbound: &Inbound) -> Result<()> {
        let is_direct = data["guild_id"].is_null();
        match name {
            "MESSAGE_CREATE" => self.ingest(data, is_direct, inbound).await,
            "MESSAGE_UPDATE" => self.on_update(data, is_direct, inbound).await,
            "MESSAGE_DELETE" => inbound.deleted(string(&data["id"])).await,
            "INTERACTION_CREATE" => self.on_interaction(data, is_direct, inbound).await,
            _ => Ok(()),
        }
    }

    /// A new session replays nothing.
    pub(super) async fn catch_up(&self, chat: &ChatAddress, inbound: &Inbound) -> Result<()> {
        let channel = past_rate_limits(|| self.channel(chat)).await?;
        let id_at = |time: Timestamp| (time.as_millisecond() - EPOCH_MS) << 22;
        for _ in 0..MAX_PAGES {
            let after = inbound
                .mark(&channel, self.web.credential.since, id_at)
                .await?;
            let path = format!("channels/{channel}/messages?after={after}&limit={PAGE}");
            let page = self.get(&path).await?;
            let mut messages = Vec::from_iter(items(&page));
            messages.sort_by_key(|message| snowflake(message));
            for message in &messages {
                self.ingest(message, chat.is_direct, inbound).await?;
            }
            if let Some(last) = messages.last().and_then(|last| snowflake(last)) {
                inbound.advance(&channel, last).await?;
            }
            if messages.len() < PAGE {
                break;
            }
        }
        Ok(())
    }

    async fn ingest(&self, message: &Value, is_direct: bool, inbound: &Inbound) -> Result<()> {
        match self.read(message, is_direct).await? {
            Some(incoming) => inbound.receive(incoming).await,
            None => Ok(()),
        }
    }

    /// A message is also updated when it is pinned, or its link gets a preview.
    async fn on_update(&self, message: &Value, is_direct: bool, inbound: &Inbound) -> Result<()> {
        let Ok(edited) = string(&message["edited_timestamp"]).parse::<Timestamp>() else {
            return Ok(());
        };
        let Some(incoming) = self.read(message, is_direct).await? else {
            return Ok(());
        };
        let edit = Incoming {
            kind: Kind::Edit(incoming.id.clone()),
            sent_ms: edited.as_millisecond(),
            mark: None,
            ..incoming
        };
        inbound.receive(edit).await
    }

    async fn read(&self, message: &Value, is_direct: bool) -> Result<Option<Incoming>> {
        let (bot, channel) = (&self.web.credential.bot.id, string(&message["channel_id"]));
        let is_for_bot = is_direct
            || body::pings(message, bot)
            || message["referenced_message"]["author"]["id"] == *bot;
        let (Some(id), true) = (snowflake(message), body::is_written(message) && is_for_bot) else {
            return Ok(None);
        };
        Ok(Some(Incoming {
            id: id.to_string(),
            sent_ms: (id >> 22) + EPOCH_MS,
            own: body::own_body(message, bot, is_direct),
            forwards: body::forwards(message, bot),
            reply: body::reply(message, bot),
            mark: Some((channel.into(), id)),
            ..self.placed(channel, &message["author"], is_direct).await?
        }))
    }

    /// Only who has addressed the bot, and where.
    async fn placed(&self, channel: &str, user: &Value, is_direct: bool) -> Result<Incoming> {
        let sender = string(&user["id"]).to_owned();
        let parent = if is_direct {
            None
        } else {
            self.parent(channel).await?
        };
        Ok(Incoming {
            sender: vec![sender],
            thread: parent.is_some().then(|| channel.into()),
            group: (!is_direct).then(|| Group {
                id: parent.unwrap_or_else(|| channel.into()),
                mentions_bot: true,
            }),
            ..Incoming::default()
        })
    }

    async fn on_interaction(
        &self,
        event: &Value,
        is_direct: bool,
        inbound: &Inbound,
    ) -> Result<()> {
        let (data, id) = (&event["data"], string(&event["id"]));
        let user = event.get("user").unwrap_or(&event["member"]["user"]);
        let mut incoming = self
            .placed(string(&event["channel_id"]), user, is_direct)
            .await?;
        incoming.id = id.into();
        let mut response = match event["type"].as_u64() {
            Some(PRESS) => {
                incoming.kind = Kind::Press(string(&data["custom_id"]).into());
                json!({"type": UPDATE_MESSAGE, "data": {"components": []}})
            }
            Some(COMMAND) => {
                let (name, argument) = (string(&data["name"]), &data["options"][0]["value"]);
                incoming.own = Body::of(format!("/{name} {}", string(argument)));
                // Discord needs a response at once. The answer follows through the outbox.
                only_for_sender(&format!("Sent /{name}."))
            }
            _ => return Ok(()),
        };
        if inbound.chat_of(&incoming).is_none() {
            response = only_for_sender("I answer only my owner, and only where I am turned on.");
        }
        inbound.receive(incoming).await?;
        let path = format!("interactions/{id}/{}/callback", string(&event["token"]));
        // It is too late for one that a resumed session has replayed.
        let request = self.request(Method::POST, &path).json(&response);
        self.call(request).await.ok();
        Ok(())
    }
}

fn only_for_sender(text: &str) -> Value {
    json!({"type": NEW_MESSAGE, "data": {"content": text, "flags": EPHEMERAL | SUPPRESS_EMBEDS}})
}

fn snowflake(message: &Value) -> Option<i64> {
    message["id"].as_str()?.parse().ok()
}
