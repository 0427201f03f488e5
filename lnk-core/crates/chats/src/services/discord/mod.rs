//! Discord's HTTP API. Messages come by its gateway.

mod gateway;
mod markup;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use lnk_agent::config::Service;
use lnk_agent::journal::Attachment;
use lnk_agent::sync::Shared;
use reqwest::header::{AUTHORIZATION, USER_AGENT};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use self::gateway::Session;
use self::markup::Markdown;
use super::web::{Web, with_file};
use super::{is_number, items, keep_typing, text_of};
use crate::credential::Bot;
use crate::error::{Fault, Result};
use crate::inbound::Inbound;
use crate::message::{ChatAddress, File, Forward, Group, Incoming};
use crate::messenger::{Messenger, ServiceProfile, TokenKind};
use crate::retry::past_rate_limits;
use crate::text::Rich;

const MAX_UNITS: usize = 2000;
const SUPPRESS_EMBEDS: u32 = 1 << 2;
/// View channels, send messages, attach files, read history, and send in threads.
const PERMISSIONS: u64 = 1 << 10 | 1 << 11 | 1 << 15 | 1 << 16 | 1 << 38;
/// Ids count milliseconds from here.
const EPOCH_MS: i64 = 1_420_070_400_000;
const PAGE: usize = 100;
const MAX_PAGES: usize = 50;

pub static PROFILE: ServiceProfile = ServiceProfile {
    service: Service::Discord,
    title: "Discord",
    api: Some("https://discord.com/api/v10"),
    program: None,
    tokens: &[TokenKind {
        variable: "DISCORD_BOT_TOKEN",
        title: "Bot token",
    }],
    setup: |_| {
        "1. Open https://discord.com/developers/applications and choose New Application.\n2. Under Bot, choose Reset Token. That shows the bot's token.".into()
    },
    invitation: |bot, _| {
        format!(
            "Add the bot to a server of yours, which Discord needs before you can write to it:\n\
             https://discord.com/oauth2/authorize?client_id={}&scope=bot&permissions={PERMISSIONS}\n\
             Then send {} this code in a direct message",
            bot.id, bot.name
        )
    },
    is_user: is_number,
    is_group: is_number,
    fits: |part| part.marked_up(&Markdown).encode_utf16().count() <= MAX_UNITS,
    max_upload_bytes: 10 << 20,
    open: |credential| {
        Ok(Arc::new(Discord {
            web: Web::new(&PROFILE, credential)?,
            session: Shared::default(),
            direct: Shared::default(),
            parents: Shared::default(),
        }))
    },
};

struct Discord {
    web: Web,
    session: Shared<Option<Session>>,
    /// The channel of each direct chat, by its user.
    direct: Shared<HashMap<String, String>>,
    /// For each channel that was asked about, the one that it is a thread of.
    parents: Shared<HashMap<String, Option<String>>>,
}

#[async_trait]
impl Messenger for Discord {
    async fn identify(&self) -> Result<Bot> {
        let me = self.get("users/@me").await?;
        let (id, name) = text_of(&me["id"])
            .zip(text_of(&me["username"]))
            .ok_or_else(|| self.web.bad_token())?;
        Ok(Bot { id, name })
    }

    async fn listen(&self, inbound: &Inbound) -> Result<Infallible> {
        self.run_gateway(inbound).await
    }

    async fn send(&self, to: &ChatAddress, part: &Rich, nonce: &str) -> Result<()> {
        let request = self.post_to(to, "messages").await?;
        self.call(request.json(&message(&part.marked_up(&Markdown), nonce)))
            .await
            .map(drop)
    }

    async fn send_file(&self, to: &ChatAddress, file: &File, nonce: &str) -> Result<()> {
        let fields = [("payload_json", message("", nonce).to_string())];
        let request = self.post_to(to, "messages").await?;
        self.call(with_file(request, &fields, "files[0]", file))
            .await
            .map(drop)
    }

    async fn show_work(&self, to: &ChatAddress, _: &str, done: &CancellationToken) {
        keep_typing(done, || async {
            self.call(self.post_to(to, "typing").await?.json(&json!({})))
                .await
        })
        .await;
    }

    /// The address is signed, and needs no token.
    async fn download(&self, url: &str) -> Result<Vec<u8>> {
        self.web
            .download(self.web.elsewhere(Method::GET, url))
            .await
    }
}

impl Discord {
    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let agent = concat!("DiscordBot (lnk, ", env!("CARGO_PKG_VERSION"), ")");
        self.web
            .to(method, path)
            .header(USER_AGENT, agent)
            .header(AUTHORIZATION, format!("Bot {}", self.web.token(0)))
    }

    async fn call(&self, request: RequestBuilder) -> Result<Value> {
        let (status, body) = self.web.call(request).await?;
        let reason = || {
            self.web
                .answered(body["message"].as_str().unwrap_or(status.as_str()))
        };
        match status.as_u16() {
            ..300 => Ok(body),
            401 => Err(self.web.bad_token()),
            403 | 404 => Err(Fault::barred(reason())),
            _ => Err(Fault::rejected(reason())),
        }
    }

    async fn get(&self, path: &str) -> Result<Value> {
        past_rate_limits(|| self.call(self.request(Method::GET, path))).await
    }

    async fn post_to(&self, to: &ChatAddress, what: &str) -> Result<RequestBuilder> {
        Ok(self.request(
            Method::POST,
            &format!("channels/{}/{what}", self.channel(to).await?),
        ))
    }

    async fn channel(&self, to: &ChatAddress) -> Result<String> {
        if !to.is_direct {
            return Ok(to
                .thread
                .as_ref()
                .filter(|thread| is_number(thread))
                .unwrap_or(&to.room)
                .clone());
        }
        if let Some(channel) = self.direct.lock().get(&to.room) {
            return Ok(channel.clone());
        }
        let request = self.request(Method::POST, "users/@me/channels");
        let request = request.json(&json!({"recipient_id": to.room}));
        let opened = self.call(request).await?;
        let channel = text_of(&opened["id"])
            .ok_or_else(|| Fault::barred("Discord named no channel for the owner"))?;
        self.direct.lock().insert(to.room.clone(), channel.clone());
        Ok(channel)
    }

    async fn parent(&self, channel: &str) -> Result<Option<String>> {
        if let Some(parent) = self.parents.lock().get(channel) {
            return Ok(parent.clone());
        }
        let found = self.get(&format!("channels/{channel}")).await?;
        // Any other channel's parent is a category.
        let parent = text_of(&found["parent_id"])
            .filter(|_| matches!(found["type"].as_u64(), Some(10..=12)));
        self.parents.lock().insert(channel.into(), parent.clone());
        Ok(parent)
    }

    /// A new session replays nothing.
    async fn catch_up(&self, chat: &ChatAddress, inbound: &Inbound) -> Result<()> {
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
        let bot = &self.web.credential.bot.id;
        let (Some(id), Some(channel), Some(sender)) = (
            snowflake(message),
            text_of(&message["channel_id"]),
            text_of(&message["author"]["id"]),
        ) else {
            return Ok(());
        };
        // Only a plain message or a reply is something that a person wrote.
        let is_written = matches!(message["type"].as_u64(), None | Some(0 | 19))
            && message["author"]["bot"] != true;
        let mentions_bot = items(&message["mentions"])
            .iter()
            .any(|user| user["id"] == *bot);
        if !is_written || !(is_direct || mentions_bot) {
            return Ok(());
        }
        let parent = if is_direct {
            self.direct.lock().insert(sender.clone(), channel.clone());
            None
        } else {
            self.parent(&channel).await?
        };
        let attachment = |file: &Value| {
            Some(Attachment {
                name: text_of(&file["filename"])?,
                size: file["size"].as_u64(),
                is_voice: false,
                reference: text_of(&file["url"])?,
            })
        };
        let text = message["content"].as_str().unwrap_or_default();
        // Discord does not say who wrote a forward.
        let forwarded = items(&message["message_snapshots"])
            .iter()
            .map(|snapshot| &snapshot["message"]);
        let forward = |message: &Value| Forward {
            origin: None,
            text: text_of(&message["content"]).unwrap_or_default(),
        };
        let incoming = Incoming {
            id: id.to_string(),
            sender: vec![sender],
            thread: parent.is_some().then(|| channel.clone()),
            group: (!is_direct).then(|| Group {
                id: parent.unwrap_or_else(|| channel.clone()),
                mentions_bot,
            }),
            text: text
                .replace(&format!("<@{bot}>"), "")
                .replace(&format!("<@!{bot}>"), ""),
            forwards: forwarded.clone().map(forward).collect(),
            attachments: forwarded
                .chain([message])
                .flat_map(|message| items(&message["attachments"]))
                .filter_map(attachment)
                .collect(),
            mark: Some((channel, id)),
        };
        inbound.receive(incoming).await
    }
}

fn snowflake(message: &Value) -> Option<i64> {
    message["id"].as_str()?.parse().ok()
}

fn message(content: &str, nonce: &str) -> Value {
    json!({"content": content, "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS, "nonce": nonce, "enforce_nonce": true})
}
