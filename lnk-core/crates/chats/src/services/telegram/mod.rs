//! Telegram's Bot API, by long polling.

mod update;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use lnk_agent::config::Service;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::web::{Web, with_file};
use super::{is_number, items, keep_typing, text_of};
use crate::credential::Bot;
use crate::error::{Fault, Result};
use crate::inbound::Inbound;
use crate::message::{ChatAddress, File};
use crate::messenger::{Messenger, ServiceProfile, TokenKind};
use crate::text::{Rich, Style};

const POLL_SECONDS: u32 = 25;
const MAX_UNITS: usize = 4096;
/// Telegram drops the entities after these.
const MAX_ENTITIES: usize = 100;

pub static PROFILE: ServiceProfile = ServiceProfile {
    service: Service::Telegram,
    title: "Telegram",
    api: Some("https://api.telegram.org"),
    program: None,
    tokens: &[TokenKind {
        variable: "TELEGRAM_BOT_TOKEN",
        title: "Bot token",
    }],
    setup: |_| {
        "1. Open https://t.me/BotFather and send it /newbot.\n2. Choose a name. BotFather answers with the bot's token.".into()
    },
    invitation: |bot, code| {
        format!(
            "Open https://t.me/{0}?start={code} and press Start, or send @{0} this code",
            bot.name
        )
    },
    is_user: is_number,
    is_group: |id| id.strip_prefix('-').is_some_and(is_number),
    fits: |part| {
        part.spans.len() <= MAX_ENTITIES
            && without_mentions(part).text.encode_utf16().count() <= MAX_UNITS
    },
    max_upload_bytes: 50_000_000,
    open: |credential| {
        Ok(Arc::new(Telegram {
            web: Web::new(&PROFILE, credential)?,
            contested: AtomicBool::new(false),
        }))
    },
};

struct Telegram {
    web: Web,
    /// Another program polls too. A quick poll would succeed all the same, and hide that.
    contested: AtomicBool,
}

#[async_trait]
impl Messenger for Telegram {
    async fn identify(&self) -> Result<Bot> {
        let me = self.call("getMe", &json!({})).await?;
        let (id, name) = text_of(&me["id"])
            .zip(text_of(&me["username"]))
            .ok_or_else(|| self.web.bad_token())?;
        Ok(Bot { id, name })
    }

    async fn listen(&self, inbound: &Inbound) -> Result<Infallible> {
        let mut wait = if self.contested.load(Ordering::Relaxed) {
            POLL_SECONDS
        } else {
            0
        };
        // Only ever the end of the last batch: ids start anew after a quiet week.
        let mut offset = 0;
        loop {
            let poll = json!({"offset": offset, "timeout": wait, "allowed_updates": ["message"]});
            let updates = self.call("getUpdates", &poll).await?;
            self.contested.store(false, Ordering::Relaxed);
            inbound.connected();
            offset = 0;
            for update in items(&updates) {
                let message = &update["message"];
                if let Some((old, new)) =
                    text_of(&message["chat"]["id"]).zip(text_of(&message["migrate_to_chat_id"]))
                {
                    inbound.group_moved(&old, new).await?;
                } else if let Some(incoming) = update::read(update, &self.web.credential.bot) {
                    inbound.receive(incoming).await?;
                }
                offset = update["update_id"]
                    .as_i64()
                    .map_or(offset, |id| id.saturating_add(1));
            }
            if offset == 0 && wait > 0 {
                // Something on the way may answer polls at once.
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            wait = POLL_SECONDS;
        }
    }

    async fn send(&self, to: &ChatAddress, part: &Rich, _: &str) -> Result<()> {
        let part = without_mentions(part);
        let entities = Vec::from_iter(part.utf16_spans().map(entity));
        self.send_to(to, |to| {
            let mut message = target(to);
            message["text"] = json!(part.text);
            message["entities"] = json!(entities);
            message["link_preview_options"] = json!({"is_disabled": true});
            self.request("sendMessage").json(&message)
        })
        .await
    }

    async fn send_file(&self, to: &ChatAddress, file: &File, _: &str) -> Result<()> {
        self.send_to(to, |to| {
            let mut fields = vec![("chat_id", to.room.clone())];
            fields.extend(
                to.thread
                    .clone()
                    .map(|thread| ("message_thread_id", thread)),
            );
            with_file(self.request("sendDocument"), &fields, "document", file)
        })
        .await
    }

    async fn show_work(&self, to: &ChatAddress, _: &str, done: &CancellationToken) {
        let mut action = target(to);
        action["action"] = "typing".into();
        keep_typing(done, || self.call("sendChatAction", &action)).await;
    }

    async fn download(&self, reference: &str) -> Result<Vec<u8>> {
        let file = self.call("getFile", &json!({"file_id": reference})).await?;
        let path = format!(
            "file/bot{}/{}",
            self.web.token(0),
            file["file_path"].as_str().unwrap_or_default()
        );
        self.web.download(self.web.to(Method::GET, &path)).await
    }
}

impl Telegram {
    fn request(&self, method: &str) -> RequestBuilder {
        self.web
            .to(Method::POST, &format!("bot{}/{method}", self.web.token(0)))
    }

    async fn call(&self, method: &str, parameters: &Value) -> Result<Value> {
        self.check_reply(self.web.call(self.request(method).json(parameters)).await?)
    }

    /// Sends to a chat, following a group that has moved and leaving a topic that is gone.
    async fn send_to(
        &self,
        to: &ChatAddress,
        request: impl Fn(&ChatAddress) -> RequestBuilder,
    ) -> Result<()> {
        let (status, body) = self.web.call(request(to)).await?;
        let instead = match text_of(&body["parameters"]["migrate_to_chat_id"]) {
            Some(room) => ChatAddress { room, ..to.clone() },
            None if description(&body).contains("thread not found") => ChatAddress {
                thread: None,
                ..to.clone()
            },
            None => return self.check_reply((status, body)).map(drop),
        };
        self.check_reply(self.web.call(request(&instead)).await?)
            .map(drop)
    }

    fn check_reply(&self, (status, mut body): (StatusCode, Value)) -> Result<Value> {
        if body["ok"] == true {
            return Ok(body["result"].take());
        }
        let words = description(&body);
        let reason = self.web.answered(words);
        Err(match status.as_u16() {
            401 | 404 => self.web.bad_token(),
            409 => {
                self.contested.store(true, Ordering::Relaxed);
                let rival = if words.contains("webhook") {
                    "a webhook takes this bot's messages"
                } else {
                    "another program is polling this bot"
                };
                Fault::passing(format!("{rival} (409 Conflict)"))
                    .hint("stop that, or make this agent a bot of its own")
            }
            403 => Fault::barred(reason).hint("open the chat with the bot, and press Start"),
            400 if words.contains("chat not found")
                || words.contains("rights")
                || words.contains("TOPIC_CLOSED") =>
            {
                Fault::barred(reason)
            }
            400 | 413 => Fault::rejected(reason),
            _ => Fault::passing(reason),
        })
    }
}

fn description(body: &Value) -> &str {
    body["description"]
        .as_str()
        .unwrap_or("something other than its API's JSON")
}

fn target(to: &ChatAddress) -> Value {
    let mut target = json!({"chat_id": to.room.parse::<i64>().ok()});
    if let Some(thread) = &to.thread {
        target["message_thread_id"] = json!(thread.parse::<i64>().ok());
    }
    target
}

fn entity((offset, length, style): (usize, usize, &Style)) -> Value {
    let mut entity = match style {
        Style::Bold => json!({"type": "bold"}),
        Style::Italic => json!({"type": "italic"}),
        Style::Strike => json!({"type": "strikethrough"}),
        Style::Code => json!({"type": "code"}),
        Style::Block(language) => json!({"type": "pre", "language": language}),
        Style::Link(url) => json!({"type": "text_link", "url": url}),
        Style::Quote => json!({"type": "blockquote"}),
    };
    (entity["offset"], entity["length"]) = (offset.into(), length.into());
    entity
}

/// Telegram finds `@name` in any text but code, and has no switch for that. An invisible joiner
/// after the `@` hides it.
fn without_mentions(part: &Rich) -> Rich {
    let text = &part.text;
    let is_mention = |at: &usize| {
        !text[..*at].ends_with(|c: char| c.is_ascii_alphanumeric())
            && text[at + 1..].starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && !part
                .spans
                .iter()
                .any(|span| span.style.is_code() && span.range.contains(at))
    };
    let mentions = text.match_indices('@').map(|(at, _)| at).filter(is_mention);
    part.with_insertions(mentions.map(|at| (at + 1, "\u{2060}".into())))
}
