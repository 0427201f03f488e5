//! Discord's HTTP API. Messages come by its gateway.

mod body;
mod events;
mod gateway;
mod markup;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use lnk_agent::config::Service;
use lnk_agent::journal::Button;
use lnk_agent::sync::Shared;
use lnk_agent::text::excerpt;
use reqwest::header::{AUTHORIZATION, USER_AGENT};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use self::body::IS_VOICE_MESSAGE;
use self::gateway::Session;
use self::markup::Markdown;
use super::web::{Web, with_file};
use super::{is_number, keep_typing, string, text_of};
use crate::credential::Bot;
use crate::error::{Fault, Result};
use crate::habits::{MenuEntry, Sending};
use crate::inbound::Inbound;
use crate::message::{ChatAddress, File};
use crate::messenger::{Messenger, ServiceProfile, TokenKind};
use crate::retry::past_rate_limits;
use crate::text::Rich;

const MAX_UNITS: usize = 2000;
const SUPPRESS_EMBEDS: u64 = 1 << 2;
const SILENT: u64 = 1 << 12;
/// View channels, send messages, attach files, read history, send in threads, and send voice
/// messages.
const PERMISSIONS: u64 = 1 << 10 | 1 << 11 | 1 << 15 | 1 << 16 | 1 << 38 | 1 << 46;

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
    sending: Sending {
        cuts_at: Some(MAX_UNITS),
        comments_first: false,
    },
    // A channel takes about five messages or edits in five seconds.
    pace: |_, shown| Some(Duration::from_millis(if shown == 0 { 3000 } else { 1500 })),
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

    async fn set_menu(&self, menu: &[MenuEntry]) -> Result<()> {
        let application = self.get("applications/@me").await?;
        let path = format!("applications/{}/commands", string(&application["id"]));
        let commands = Vec::from_iter(menu.iter().map(command));
        let request = self.request(Method::PUT, &path).json(&commands);
        self.call(request).await.map(drop)
    }

    async fn send(
        &self,
        to: &ChatAddress,
        part: &Rich,
        buttons: &[Button],
        nonce: &str,
    ) -> Result<()> {
        let mut message = once(message(&part.marked_up(&Markdown), SUPPRESS_EMBEDS), nonce);
        if !buttons.is_empty() {
            message["components"] = rows(buttons);
        }
        let request = self.post_to(to, "messages").await?;
        self.call(request.json(&message)).await.map(drop)
    }

    async fn show_draft(
        &self,
        to: &ChatAddress,
        draft: &Rich,
        before: Option<&str>,
    ) -> Result<Option<String>> {
        let (request, flags) = match before {
            Some(id) => (
                self.about_message(Method::PATCH, to, id).await?,
                SUPPRESS_EMBEDS,
            ),
            None => (
                self.post_to(to, "messages").await?,
                SUPPRESS_EMBEDS | SILENT,
            ),
        };
        let request = request.json(&message(&draft.marked_up(&Markdown), flags));
        Ok(text_of(&self.call(request).await?["id"]))
    }

    async fn delete(&self, to: &ChatAddress, message: &str) -> Result<()> {
        let request = self.about_message(Method::DELETE, to, message).await?;
        self.call(request).await.map(drop)
    }

    async fn send_file(&self, to: &ChatAddress, file: &File, nonce: &str) -> Result<()> {
        if let Some(voice) = voice_message(file) {
            match self.upload(to, file, once(voice, nonce)).await {
                // A server can forbid voice messages.
                Err(Fault::Rejected(_) | Fault::Barred(_)) => {}
                sent => return sent,
            }
        }
        let plain = once(message("", SUPPRESS_EMBEDS), nonce);
        self.upload(to, file, plain).await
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

    async fn about_message(
        &self,
        method: Method,
        to: &ChatAddress,
        id: &str,
    ) -> Result<RequestBuilder> {
        let path = format!("channels/{}/messages/{id}", self.channel(to).await?);
        Ok(self.request(method, &path))
    }

    async fn upload(&self, to: &ChatAddress, file: &File, message: Value) -> Result<()> {
        let fields = [("payload_json", message.to_string())];
        let request = with_file(
            self.post_to(to, "messages").await?,
            &fields,
            "files[0]",
            file,
        );
        self.call(request).await.map(drop)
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
}

fn message(content: &str, flags: u64) -> Value {
    json!({"content": content, "allowed_mentions": {"parse": []}, "flags": flags})
}

/// Discord drops a message whose nonce it has seen in the last few minutes.
fn once(mut message: Value, nonce: &str) -> Value {
    (message["nonce"], message["enforce_nonce"]) = (nonce.into(), true.into());
    message
}

fn rows(buttons: &[Button]) -> Value {
    let button = |Button { label, value }: &Button| json!({"type": 2, "style": 2, "label": excerpt(label, 80), "custom_id": value});
    let row =
        |row: &[Button]| json!({"type": 1, "components": Vec::from_iter(row.iter().map(button))});
    buttons.chunks(5).take(5).map(row).collect()
}

fn voice_message(file: &File) -> Option<Value> {
    let seconds = file.duration().filter(|_| file.is_voice())?.as_secs_f64();
    // Discord needs a waveform. A true one would take decoding the sound.
    let waveform = BASE64_STANDARD.encode([128; 32]);
    let mut voice = message("", IS_VOICE_MESSAGE);
    voice["attachments"] =
        json!([{"id": 0, "filename": file.name, "duration_secs": seconds, "waveform": waveform}]);
    Some(voice)
}

fn command(entry: &MenuEntry) -> Value {
    let option = |name| json!({"type": 3, "name": name, "description": name});
    let options = Vec::from_iter(entry.argument.iter().map(option));
    json!({"name": entry.name, "description": excerpt(&entry.description, 100), "options": options})
}
