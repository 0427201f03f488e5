//! Telegram's Bot API, by long polling.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use lnk_agent::Report;
use lnk_agent::config::Service;
use lnk_agent::journal::Attachment;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::line::Line;
use super::service::{
    Address, Bot, Fault, File, Forward, Group, Incoming, Messenger, Profile, Result, TokenKind,
    is_number, items, keep_typing, text_of,
};
use super::text::{Rich, Style};
use super::web::{Web, with_file};

const POLL_SECONDS: u32 = 25;
const MAX_UNITS: usize = 4096;
/// Telegram drops the entities after these.
const MAX_ENTITIES: usize = 100;

pub static PROFILE: Profile = Profile {
    title: "Telegram",
    api: Some("https://api.telegram.org"),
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
            web: Web::new(Service::Telegram, credential)?,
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
            .ok_or_else(|| Fault::bad_token(Service::Telegram))?;
        Ok(Bot { id, name })
    }

    async fn listen(&self, line: &Line) -> Result<Infallible> {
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
            line.connected();
            offset = 0;
            for update in items(&updates) {
                let message = &update["message"];
                if let Some((old, new)) =
                    text_of(&message["chat"]["id"]).zip(text_of(&message["migrate_to_chat_id"]))
                {
                    line.group_moved(&old, &new)?;
                } else if let Some(incoming) = read(update, &self.web.credential.bot) {
                    line.receive(incoming)?;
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

    async fn send(&self, to: &Address, part: &Rich, _: &str) -> Result<()> {
        let part = without_mentions(part);
        let entities = Vec::from_iter(part.utf16_spans().map(entity));
        self.post(to, |to| {
            let mut message = target(to);
            message["text"] = json!(part.text);
            message["entities"] = json!(entities);
            message["link_preview_options"] = json!({"is_disabled": true});
            self.request("sendMessage").json(&message)
        })
        .await
    }

    async fn send_file(&self, to: &Address, file: &File, _: &str) -> Result<()> {
        self.post(to, |to| {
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

    async fn show_work(&self, to: &Address, _: &str, done: &CancellationToken) {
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
        self.judge(self.web.call(self.request(method).json(parameters)).await?)
    }

    /// Sends to a chat, following a group that has moved and leaving a topic that is gone.
    async fn post(&self, to: &Address, request: impl Fn(&Address) -> RequestBuilder) -> Result<()> {
        let (status, body) = self.web.call(request(to)).await?;
        let instead = match text_of(&body["parameters"]["migrate_to_chat_id"]) {
            Some(room) => Address { room, ..to.clone() },
            None if description(&body).contains("thread not found") => Address {
                thread: None,
                ..to.clone()
            },
            None => return self.judge((status, body)).map(drop),
        };
        self.judge(self.web.call(request(&instead)).await?)
            .map(drop)
    }

    fn judge(&self, (status, mut body): (StatusCode, Value)) -> Result<Value> {
        if body["ok"] == true {
            return Ok(body["result"].take());
        }
        let words = description(&body);
        let report = self.web.said(words);
        Err(match status.as_u16() {
            401 | 404 => Fault::bad_token(Service::Telegram),
            409 => {
                self.contested.store(true, Ordering::Relaxed);
                let rival = if words.contains("webhook") {
                    "a webhook takes this bot's messages"
                } else {
                    "another program is polling this bot"
                };
                Fault::Passing(
                    Report::new(format!("{rival} (409 Conflict)"))
                        .hint("stop that, or make this agent a bot of its own"),
                )
            }
            403 => Fault::Barred(report.hint("open the chat with the bot, and press Start")),
            400 if words.contains("chat not found")
                || words.contains("rights")
                || words.contains("TOPIC_CLOSED") =>
            {
                Fault::Barred(report)
            }
            400 | 413 => Fault::Rejected(report),
            _ => Fault::Passing(report),
        })
    }
}

fn description(body: &Value) -> &str {
    body["description"]
        .as_str()
        .unwrap_or("something other than its API's JSON")
}

fn target(to: &Address) -> Value {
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

fn read(update: &Value, bot: &Bot) -> Option<Incoming> {
    let message = &update["message"];
    let written = text_of(&message["text"])
        .or_else(|| text_of(&message["caption"]))
        .or_else(|| in_words(message));
    let written = written.unwrap_or_default();
    // A forward has the forwarder as its sender, and so has what an inline bot wrote for them.
    let (own, forwards) = match message.get("forward_origin").or(message.get("via_bot")) {
        Some(origin) => (
            String::new(),
            vec![Forward {
                origin: name_of(origin),
                text: written,
            }],
        ),
        None => (written, Vec::new()),
    };
    let (text, names_bot) = without_name(&own, &bot.name);
    // In a topic, a message that answers nothing counts as a reply to the topic's first.
    let answered = &message["reply_to_message"];
    let answers_bot = text_of(&answered["from"]["id"]).as_ref() == Some(&bot.id)
        && answered["forum_topic_created"].is_null();
    let group = Group {
        id: text_of(&message["chat"]["id"])?,
        mentions_bot: names_bot || answers_bot,
    };
    Some(Incoming {
        id: format!("{}:{}", update["update_id"], message["message_id"]),
        sender: vec![text_of(&message["from"]["id"])?],
        group: (message["chat"]["type"] != "private").then_some(group),
        thread: text_of(&message["message_thread_id"])
            .filter(|_| message["is_topic_message"] == true),
        text,
        forwards,
        attachments: attachment(message).into_iter().collect(),
        mark: None,
    })
}

/// Who is behind a `MessageOrigin` or a `User`.
fn name_of(origin: &Value) -> Option<String> {
    let author = ["sender_user", "sender_chat", "chat"]
        .iter()
        .find_map(|key| origin.get(key));
    let parts = ["sender_user_name", "title", "first_name", "last_name"];
    let parts = Vec::from_iter(
        parts
            .iter()
            .filter_map(|part| author.unwrap_or(origin)[part].as_str()),
    );
    Some(parts.join(" ")).filter(|name| !name.is_empty())
}

/// The text without `@name`, and whether it had that.
fn without_name(text: &str, name: &str) -> (String, bool) {
    let mention = format!("@{name}").to_ascii_lowercase();
    let ends_there =
        |end: usize| !text[end..].starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    match text
        .to_ascii_lowercase()
        .match_indices(&mention)
        .find(|(at, _)| ends_there(at + mention.len()))
    {
        Some((at, _)) => ([&text[..at], &text[at + mention.len()..]].concat(), true),
        None => (text.into(), false),
    }
}

/// What a message shows that has neither text nor a file.
fn in_words(message: &Value) -> Option<String> {
    let shared = ["location", "contact", "poll"]
        .into_iter()
        .find(|kind| message[kind].is_object());
    text_of(&message["sticker"]["emoji"])
        .or_else(|| shared.map(|kind| format!("[{kind}: {}]", message[kind])))
}

fn attachment(message: &Value) -> Option<Attachment> {
    // A photo comes in several sizes, the largest last.
    let photo = items(&message["photo"])
        .last()
        .map(|photo| (photo, "photo.jpg"));
    let kinds = [
        ("document", "file"),
        ("voice", "voice.ogg"),
        ("audio", "audio.mp3"),
        ("video", "video.mp4"),
        ("video_note", "video.mp4"),
    ];
    let (file, name) = photo.or_else(|| {
        kinds
            .into_iter()
            .find_map(|(kind, name)| Some((message.get(kind)?, name)))
    })?;
    Some(Attachment {
        name: text_of(&file["file_name"]).unwrap_or_else(|| name.into()),
        size: file["file_size"].as_u64(),
        reference: text_of(&file["file_id"])?,
    })
}
