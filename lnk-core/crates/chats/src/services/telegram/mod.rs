//! Telegram's Bot API, by long polling.

mod body;
mod outgoing;
mod update;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use lnk_agent::config::Service;
use lnk_agent::journal::Button;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use self::outgoing::{as_media, keyboard, message, target, without_mentions};
use super::web::{Web, with_file};
use super::{is_number, items, keep_typing, string, text_of};
use crate::credential::Bot;
use crate::error::{Fault, Result};
use crate::habits::{MenuEntry, Sending};
use crate::inbound::Inbound;
use crate::message::{ChatAddress, File};
use crate::messenger::{Messenger, ServiceProfile, TokenKind};
use crate::text::Rich;

const POLL_SECONDS: u32 = 25;
const UPDATES: [&str; 3] = ["message", "edited_message", "callback_query"];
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
    sending: Sending {
        cuts_at: Some(MAX_UNITS),
        comments_first: true,
    },
    // A chat takes one message a second, and a group twenty a minute.
    pace: |to, shown| {
        Some(Duration::from_millis(match (to.is_direct, shown) {
            (true, 0) => 2000,
            (true, _) => 1200,
            (false, _) => 4000,
        }))
    },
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

    async fn webhook(&self) -> Result<Option<String>> {
        let info = self.call("getWebhookInfo", &json!({})).await?;
        // The rest of the address may be another program's secret.
        let url = url::Url::parse(string(&info["url"])).ok();
        Ok(url.and_then(|url| url.host_str().map(String::from)))
    }

    async fn delete_webhook(&self) -> Result<()> {
        self.call("deleteWebhook", &json!({})).await.map(drop)
    }

    async fn set_menu(&self, menu: &[MenuEntry]) -> Result<()> {
        let entry = |it: &MenuEntry| json!({"command": it.name, "description": it.description});
        let commands = Vec::from_iter(menu.iter().map(entry));
        // A menu that another program left in a narrower scope would hide the default.
        for scope in ["default", "all_private_chats", "all_group_chats"] {
            let menu = json!({"commands": commands, "scope": {"type": scope}});
            self.call("setMyCommands", &menu).await?;
        }
        Ok(())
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
            let poll = json!({"offset": offset, "timeout": wait, "allowed_updates": UPDATES});
            let updates = self.call("getUpdates", &poll).await?;
            self.contested.store(false, Ordering::Relaxed);
            inbound.catching_up();
            offset = 0;
            for update in items(&updates) {
                self.ingest(update, inbound).await?;
                offset = update["update_id"]
                    .as_i64()
                    .map_or(offset, |id| id.saturating_add(1));
            }
            inbound.connected();
            if offset == 0 && wait > 0 {
                // Something on the way may answer polls at once.
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            wait = POLL_SECONDS;
        }
    }

    async fn send(&self, to: &ChatAddress, part: &Rich, buttons: &[Button], _: &str) -> Result<()> {
        let request = |to: &ChatAddress| {
            let mut message = message(to, part);
            if !buttons.is_empty() {
                message["reply_markup"] = keyboard(buttons);
            }
            self.request("sendMessage").json(&message)
        };
        self.send_to(to, request).await.map(drop)
    }

    async fn show_draft(
        &self,
        to: &ChatAddress,
        draft: &Rich,
        before: Option<&str>,
    ) -> Result<Option<String>> {
        let with = |field: &str, value: Value| {
            let mut message = message(to, draft);
            message[field] = value;
            message
        };
        if let Some(id) = before {
            let edit = with("message_id", json!(id.parse::<i64>().ok()));
            self.call("editMessageText", &edit).await?;
            return Ok(Some(id.into()));
        }
        if to.is_direct {
            match self
                .call("sendMessageDraft", &with("draft_id", 1.into()))
                .await
            {
                // An older server does not know the method.
                Err(Fault::Rejected(_) | Fault::Fatal(_)) => {}
                shown => return shown.map(|_| None),
            }
        }
        let silent = with("disable_notification", true.into());
        Ok(text_of(
            &self.call("sendMessage", &silent).await?["message_id"],
        ))
    }

    async fn delete(&self, to: &ChatAddress, message: &str) -> Result<()> {
        let mut deletion = target(to);
        deletion["message_id"] = json!(message.parse::<i64>().ok());
        self.call("deleteMessage", &deletion).await.map(drop)
    }

    async fn send_file(&self, to: &ChatAddress, file: &File, _: &str) -> Result<()> {
        if let Some(media) = as_media(file) {
            match self.upload(to, file, media).await {
                // A picture can be too tall for a photo, and a chat can forbid voice notes.
                Err(Fault::Rejected(_) | Fault::Barred(_)) => {}
                sent => return sent,
            }
        }
        self.upload(to, file, ("sendDocument", "document")).await
    }

    async fn show_work(&self, to: &ChatAddress, _: &str, done: &CancellationToken) {
        let mut action = target(to);
        action["action"] = "typing".into();
        keep_typing(done, || self.call("sendChatAction", &action)).await;
    }

    async fn download(&self, reference: &str) -> Result<Vec<u8>> {
        let file = self.call("getFile", &json!({"file_id": reference})).await?;
        let path = string(&file["file_path"]);
        // Link reads no file of this machine's because a server has named it.
        if path.starts_with('/') {
            return Err(Fault::rejected(
                "the Bot API server keeps it on its own disk; run that server without --local",
            ));
        }
        let path = format!("file/bot{}/{path}", self.web.token(0));
        self.web.download(self.web.to(Method::GET, &path)).await
    }
}

impl Telegram {
    async fn ingest(&self, update: &Value, inbound: &Inbound) -> Result<()> {
        let message = &update["message"];
        if let Some((old, new)) =
            text_of(&message["chat"]["id"]).zip(text_of(&message["migrate_to_chat_id"]))
        {
            return inbound.group_moved(&old, new).await;
        }
        let Some(incoming) = update::read(update, &self.web.credential.bot) else {
            return Ok(());
        };
        if let Some(group) = &incoming.group
            && group.mentions_bot
            && inbound.connection.has_group(&group.id)
            && message["sender_chat"]["id"] == message["chat"]["id"]
            && message["sender_chat"].is_object()
        {
            let text = "An anonymous admin mentioned me in a group, and I cannot tell whether that \
                        was you. If it was, turn off Remain Anonymous there, and write again.";
            let occasion = format!("anonymous:{}", group.id);
            return inbound.tell_owner(occasion, text.into()).await;
        }
        let is_owners = inbound.chat_of(&incoming).is_some();
        inbound.receive(incoming).await?;
        if let Some(press) = update.get("callback_query") {
            self.confirm_press(press, is_owners).await;
        }
        Ok(())
    }

    /// Ends the button's spinner, and takes away the buttons that the owner has used. Neither
    /// matters if it fails.
    async fn confirm_press(&self, press: &Value, is_owners: bool) {
        let answer = json!({"callback_query_id": press["id"]});
        self.call("answerCallbackQuery", &answer).await.ok();
        if is_owners {
            let question = &press["message"];
            let bare =
                json!({"chat_id": question["chat"]["id"], "message_id": question["message_id"]});
            self.call("editMessageReplyMarkup", &bare).await.ok();
        }
    }

    async fn upload(
        &self,
        to: &ChatAddress,
        file: &File,
        (method, field): (&str, &str),
    ) -> Result<()> {
        let request = |to: &ChatAddress| {
            let mut fields = vec![("chat_id", to.room.clone())];
            fields.extend(to.thread.clone().map(|id| ("message_thread_id", id)));
            with_file(self.request(method), &fields, field, file)
        };
        self.send_to(to, request).await.map(drop)
    }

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
    ) -> Result<Value> {
        let (status, body) = self.web.call(request(to)).await?;
        let instead = match text_of(&body["parameters"]["migrate_to_chat_id"]) {
            Some(room) => ChatAddress { room, ..to.clone() },
            None if description(&body).contains("thread not found") => ChatAddress {
                thread: None,
                ..to.clone()
            },
            None => return self.check_reply((status, body)),
        };
        self.check_reply(self.web.call(request(&instead)).await?)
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
                if words.contains("webhook") {
                    Fault::passing("a webhook takes this bot's messages (409 Conflict)")
                        .hint("run `lnk agent connect telegram`, which offers to delete it")
                } else {
                    Fault::passing("another program is polling this bot (409 Conflict)")
                        .hint("stop that, or make this agent a bot of its own")
                }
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
