//! Signal, through `signal-cli`'s JSON-RPC on standard input and output.

pub mod program;
mod spool;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use lnk_agent::config::Service;
use lnk_agent::journal::Attachment;
use lnk_agent::text::excerpt;
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::program::Call;
use super::{is_number, items, keep_typing, text_of};
use crate::credential::{Bot, Credential};
use crate::error::{Fault, Result};
use crate::inbound::Inbound;
use crate::message::{ChatAddress, File, Group, Incoming, MAX_DOWNLOAD_BYTES};
use crate::messenger::{Messenger, ServiceProfile};
use crate::text::{Rich, Style};

/// A longer text would travel as an attachment.
const MAX_BYTES: usize = 2000;
const CALL_TIME: Duration = Duration::from_secs(180);
/// Stands in the text where a mention is.
const MENTION: char = '\u{fffc}';

pub static PROFILE: ServiceProfile = ServiceProfile {
    service: Service::Signal,
    title: "Signal",
    api: None,
    program: Some(program::find),
    tokens: &[],
    setup: |_| {
        "In Signal on the phone, open Settings, Linked devices, Link a new device, and scan this:"
            .into()
    },
    invitation: |bot, _| {
        format!(
            "In Signal, send {} this code (in Note to Self, if that is your own number)",
            bot.name
        )
    },
    is_user: |id| {
        id.strip_prefix('+').is_some_and(is_number)
            || (id.len() == 36 && id.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f' | '-')))
    },
    is_group: |id| {
        BASE64_STANDARD
            .decode(id)
            .is_ok_and(|bytes| bytes.len() == 32)
    },
    fits: |part| part.with_links_spelled_out().text.len() <= MAX_BYTES,
    max_upload_bytes: 50 << 20,
    open: |credential| {
        let (calls, queue) = mpsc::unbounded_channel();
        Ok(Arc::new(Signal {
            credential,
            calls,
            queue: Mutex::new(queue),
        }))
    },
};

struct Signal {
    credential: Credential,
    calls: mpsc::UnboundedSender<Call>,
    queue: Mutex<mpsc::UnboundedReceiver<Call>>,
}

#[async_trait]
impl Messenger for Signal {
    async fn identify(&self) -> Result<Bot> {
        let number = text_of(&program::accounts(&self.credential).await?[0]["number"]);
        let number = number.ok_or_else(|| Fault::barred("signal-cli has no account"))?;
        Ok(Bot {
            id: number.clone(),
            name: number,
        })
    }

    async fn link_device(&self, show: &(dyn for<'a> Fn(&'a str) + Sync)) -> Result<()> {
        program::link(&self.credential, show).await
    }

    async fn listen(&self, inbound: &Inbound) -> Result<Infallible> {
        let mut calls = self.queue.lock().await;
        program::run(&self.credential, &mut calls, inbound).await
    }

    async fn send(&self, to: &ChatAddress, part: &Rich, _: &str) -> Result<()> {
        let part = part.with_links_spelled_out();
        let styles = part.utf16_spans().filter_map(|(start, length, style)| {
            let name = match style {
                Style::Bold => "BOLD",
                Style::Italic | Style::Quote => "ITALIC",
                Style::Strike => "STRIKETHROUGH",
                Style::Code | Style::Block(_) => "MONOSPACE",
                Style::Link(_) => return None,
            };
            Some(format!("{start}:{length}:{name}"))
        });
        let message = json!({"message": part.text, "textStyle": Vec::from_iter(styles)});
        self.call("send", addressed(to, message)).await.map(drop)
    }

    async fn send_file(&self, to: &ChatAddress, file: &File, _: &str) -> Result<()> {
        let kind = crate::files::image_type(&file.bytes).unwrap_or("application/octet-stream");
        let data = format!(
            "data:{kind};filename={};base64,{}",
            file.name,
            BASE64_STANDARD.encode(&file.bytes)
        );
        self.call("send", addressed(to, json!({"attachments": [data]})))
            .await
            .map(drop)
    }

    async fn show_work(&self, to: &ChatAddress, _: &str, done: &CancellationToken) {
        keep_typing(done, || self.call("sendTyping", addressed(to, json!({})))).await;
    }

    async fn download(&self, id: &str) -> Result<Vec<u8>> {
        let found = self.call("getAttachment", json!({"id": id})).await?;
        let bytes = BASE64_STANDARD
            .decode(found["data"].as_str().unwrap_or_default())
            .map_err(|error| Fault::rejected(error.to_string()))?;
        Some(bytes)
            .filter(|bytes| bytes.len() <= MAX_DOWNLOAD_BYTES)
            .ok_or_else(Fault::too_large)
    }
}

impl Signal {
    async fn call(&self, method: &'static str, params: Value) -> Result<Value> {
        let (response, answer) = oneshot::channel();
        self.calls
            .send(Call {
                method,
                params,
                response,
            })
            .ok();
        let Ok(Ok(mut answer)) = timeout(CALL_TIME, answer).await else {
            return Err(Fault::passing("signal-cli did not answer"));
        };
        let Some(error) = answer.get("error") else {
            return Ok(answer["result"].take());
        };
        let words = error["message"].as_str().unwrap_or_default();
        let reason = format!("signal-cli answered: {}", excerpt(words, 300));
        let results = items(&error["data"]["response"]["results"]);
        Err(match error["code"].as_i64() {
            Some(-5) => {
                let asked = results
                    .iter()
                    .filter_map(|result| result["retryAfterSeconds"].as_u64())
                    .max();
                Fault::RateLimit(Duration::from_secs(asked.unwrap_or(60).clamp(1, 86_400)))
            }
            Some(-4) => Fault::barred(reason)
                .hint("the safety number has changed; accept it with `signal-cli trust`"),
            // With results, the message was fine and the way to its recipient was not.
            Some(-1 | -32602) if results.is_empty() => Fault::rejected(reason),
            _ => Fault::passing(reason),
        })
    }
}

fn addressed(to: &ChatAddress, mut params: Value) -> Value {
    if to.is_direct {
        params["recipient"] = json!([to.room]);
    } else {
        params["groupId"] = json!(to.room);
    }
    params
}

fn read(envelope: &Value, account: &str) -> Option<Incoming> {
    // Of what the account's own phone sends, only Note to Self is meant for the agent.
    let note = Some(&envelope["syncMessage"]["sentMessage"])
        .filter(|sent| sent["destinationNumber"] == account);
    let message = envelope.get("dataMessage").or(note)?;
    let sender = Vec::from_iter(
        ["sourceUuid", "sourceNumber"]
            .iter()
            .filter_map(|id| text_of(&envelope[id])),
    );
    let mentions_bot = items(&message["mentions"])
        .iter()
        .any(|mention| mention["number"] == account)
        || message["quote"]["authorNumber"] == account;
    let attachment = |file: &Value| {
        let reference = text_of(&file["id"])?;
        Some(Attachment {
            name: text_of(&file["filename"]).unwrap_or_else(|| reference.clone()),
            size: file["size"].as_u64(),
            is_voice: false,
            reference,
        })
    };
    Some(Incoming {
        id: format!("{}:{}", sender.first()?, envelope["timestamp"]),
        sender,
        group: text_of(&message["groupInfo"]["groupId"]).map(|id| Group { id, mentions_bot }),
        thread: None,
        text: message["message"]
            .as_str()
            .unwrap_or_default()
            .replace(MENTION, ""),
        // Signal marks no message as forwarded.
        forwards: Vec::new(),
        attachments: items(&message["attachments"])
            .iter()
            .filter_map(attachment)
            .collect(),
        mark: None,
    })
}
