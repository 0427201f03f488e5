//! Signal, through `signal-cli`'s JSON-RPC on standard input and output.

mod envelope;
pub mod program;
mod spool;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use lnk_agent::config::Service;
use lnk_agent::journal::Button;
use lnk_agent::sync::Shared;
use lnk_agent::text::excerpt;
use serde_json::{Value, json};
use tokio::fs;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::program::Call;
use super::{is_number, items, keep_typing, text_of};
use crate::credential::{Bot, Credential};
use crate::error::{Fault, Result};
use crate::habits::Sending;
use crate::inbound::Inbound;
use crate::message::{ChatAddress, File, MAX_DOWNLOAD_BYTES};
use crate::messenger::{Messenger, ServiceProfile};
use crate::text::{Rich, Style};

/// A longer text would travel as an attachment.
const MAX_BYTES: usize = 2000;
const CALL_TIME: Duration = Duration::from_secs(180);
/// Signal shows no further edits of one message.
const MAX_EDITS: u32 = 10;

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
    sending: Sending {
        cuts_at: None,
        comments_first: false,
    },
    // The few edits must last the turn. A deleted draft leaves a mark, so a short turn gets none.
    pace: |_, shown| match shown {
        0 => Some(Duration::from_secs(6)),
        1..=MAX_EDITS => Some(Duration::from_secs(1 << shown)),
        _ => None,
    },
    open: |credential| {
        let (calls, queue) = mpsc::unbounded_channel();
        Ok(Arc::new(Signal {
            credential,
            calls,
            queue: Mutex::new(queue),
            owner_uuid: Shared::default(),
            exits: TaskTracker::new(),
        }))
    },
};

struct Signal {
    credential: Credential,
    calls: mpsc::UnboundedSender<Call>,
    queue: Mutex<mpsc::UnboundedReceiver<Call>>,
    /// The number that names the owner, and its UUID, if Signal has told it.
    owner_uuid: Shared<Option<(String, String)>>,
    /// Each waits for a `signal-cli` to end.
    exits: TaskTracker,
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
        tokio::select! {
            biased;
            ended = self.run(&mut calls, inbound) => ended,
            Err(fault) = self.subscribe(inbound) => Err(fault),
        }
    }

    async fn closed(&self) {
        self.exits.close();
        self.exits.wait().await;
    }

    /// Signal has no buttons.
    async fn send(&self, to: &ChatAddress, part: &Rich, _: &[Button], _: &str) -> Result<()> {
        self.call("send", addressed(to, styled(part)))
            .await
            .map(drop)
    }

    async fn show_draft(
        &self,
        to: &ChatAddress,
        draft: &Rich,
        before: Option<&str>,
    ) -> Result<Option<String>> {
        let mut message = addressed(to, styled(draft));
        if let Some(before) = before {
            message["editTimestamp"] = json!(before.parse::<i64>().ok());
        }
        Ok(text_of(&self.call("send", message).await?["timestamp"]))
    }

    async fn delete(&self, to: &ChatAddress, message: &str) -> Result<()> {
        let deletion = json!({"targetTimestamp": message.parse::<i64>().ok()});
        self.call("remoteDelete", addressed(to, deletion))
            .await
            .map(drop)
    }

    /// By the path of a private copy: `signal-cli` ends at a request that holds more than 15 MB.
    async fn send_file(&self, to: &ChatAddress, file: &File, _: &str) -> Result<()> {
        let folder = self.credential.folder.join("outgoing");
        let copy = folder.join(&file.name);
        // A crash may have left one.
        fs::remove_dir_all(&folder).await.ok();
        let copied = async {
            fs::create_dir(&folder).await?;
            fs::write(&copy, &file.bytes).await
        };
        let sent = match copied.await {
            Ok(()) => {
                let mut message = json!({"attachments": [copy.to_string_lossy()]});
                if file.is_voice() {
                    message["voiceNote"] = true.into();
                }
                self.call("send", addressed(to, message)).await.map(drop)
            }
            Err(error) => Err(Fault::passing(format!(
                "cannot copy it for signal-cli: {error}"
            ))),
        };
        fs::remove_dir_all(&folder).await.ok();
        sent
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
    async fn subscribe(&self, inbound: &Inbound) -> Result<()> {
        // Signal hides a sender's number by default, so the owner must be known by UUID too.
        let is_second = |owner: &String| owner.starts_with('+') && *owner != self.credential.bot.id;
        let mut uuid = None;
        if let Some(number) = inbound.owner().filter(is_second) {
            let found = self
                .call("getUserStatus", json!({"recipient": [number]}))
                .await;
            uuid = text_of(&found.unwrap_or_default()[0]["uuid"]).map(|uuid| (number, uuid));
        }
        *self.owner_uuid.lock() = uuid;
        self.call("subscribeReceive", json!({})).await.map(drop)
    }

    fn trust_hint(&self, params: &Value, results: &[Value]) -> String {
        let address = results.first().map(|it| &it["recipientAddress"]["uuid"]);
        let user = address
            .and_then(text_of)
            .or_else(|| text_of(&params["recipient"][0]));
        let (folder, account) = (self.credential.folder.display(), &self.credential.bot.id);
        format!(
            "the safety number has changed. If you expected that, run `lnk agent stop`, then \
             `signal-cli --config '{folder}' -a {account} trust -a {}`, then `lnk agent start`",
            user.as_deref().unwrap_or("NUMBER")
        )
    }

    async fn call(&self, method: &'static str, params: Value) -> Result<Value> {
        let (response, answer) = oneshot::channel();
        self.calls
            .send(Call {
                method,
                params: params.clone(),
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
            Some(-4) => Fault::barred(reason).hint(&self.trust_hint(&params, results)),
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

fn styled(part: &Rich) -> Value {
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
    json!({"message": part.text, "textStyle": Vec::from_iter(styles)})
}
