//! Slack's Web API. Messages come by Socket Mode.

mod body;
mod events;
mod files;
mod markup;
mod setup;
mod socket;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lnk_agent::config::Service;
use lnk_agent::journal::Button;
use lnk_agent::sync::Shared;
use lnk_agent::text::excerpt;
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use url::form_urlencoded;

use self::markup::Mrkdwn;
use super::text_of;
use super::web::Web;
use crate::credential::Bot;
use crate::error::{Fault, Result};
use crate::habits::Sending;
use crate::inbound::Inbound;
use crate::message::{ChatAddress, File};
use crate::messenger::{Messenger, ServiceProfile, TokenKind};
use crate::text::Rich;

/// Slack cuts a longer text into messages of its own.
const MAX_UNITS: usize = 4000;
/// A text above buttons can be no longer.
const MAX_SECTION_UNITS: usize = 3000;
const BOT_TOKEN: usize = 0;
const APP_TOKEN: usize = 1;

pub static PROFILE: ServiceProfile = ServiceProfile {
    service: Service::Slack,
    title: "Slack",
    api: Some("https://slack.com/api"),
    program: None,
    tokens: &[
        TokenKind {
            variable: "SLACK_BOT_TOKEN",
            title: "Bot token (xoxb-…)",
        },
        TokenKind {
            variable: "SLACK_APP_TOKEN",
            title: "App-level token (xapp-…)",
        },
    ],
    setup: setup::setup,
    invitation: |bot, _| {
        format!(
            "In Slack, open {} under Apps, and send it this code",
            bot.name
        )
    },
    is_user: |id| is_id(id, ['U', 'W']),
    is_group: |id| is_id(id, ['C', 'G']),
    fits: |part| part.marked_up(&Mrkdwn::STYLED).encode_utf16().count() <= MAX_UNITS,
    max_upload_bytes: 50 << 20,
    sending: Sending {
        cuts_at: Some(MAX_UNITS),
        comments_first: false,
    },
    // An app may edit 50 messages a minute. A draft notifies, so a turn must be long to get one.
    pace: |_, shown| Some(Duration::from_millis(if shown == 0 { 4000 } else { 1500 })),
    open: |credential| {
        Ok(Arc::new(Slack {
            web: Web::new(&PROFILE, credential)?,
            direct: Shared::default(),
        }))
    },
};

fn is_id(id: &str, initials: [char; 2]) -> bool {
    id.starts_with(initials)
        && (2..=24).contains(&id.len())
        && id
            .chars()
            .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit())
}

struct Slack {
    web: Web,
    /// The channel of each direct chat, by its user.
    direct: Shared<HashMap<String, String>>,
}

#[async_trait]
impl Messenger for Slack {
    async fn identify(&self) -> Result<Bot> {
        let me = self.call("auth.test", json!({})).await?;
        self.socket_url().await?;
        let id = text_of(&me["user_id"]).ok_or_else(|| self.web.bad_token())?;
        Ok(Bot {
            name: text_of(&me["user"]).unwrap_or_else(|| id.clone()),
            id,
        })
    }

    async fn listen(&self, inbound: &Inbound) -> Result<Infallible> {
        let mut socket = self.open_socket().await?;
        loop {
            self.read_events(&mut socket, inbound).await?;
            // Slack is about to close this one, which stays open until there is another.
            socket = self.open_socket().await?;
        }
    }

    async fn send(&self, to: &ChatAddress, part: &Rich, buttons: &[Button], _: &str) -> Result<()> {
        let mut message = self.message(to, part).await?;
        let text = part.marked_up(&Mrkdwn::STYLED);
        if !buttons.is_empty() && text.encode_utf16().count() <= MAX_SECTION_UNITS {
            let button = |Button { label, value }: &Button| {
                let label = json!({"type": "plain_text", "text": excerpt(label, 75)});
                json!({"type": "button", "text": label, "action_id": value, "value": value})
            };
            message["blocks"] = json!([
                {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": true}},
                {"type": "actions", "elements": Vec::from_iter(buttons.iter().take(25).map(button))},
            ]);
        }
        self.post("chat.postMessage", &message).await.map(drop)
    }

    async fn show_draft(
        &self,
        to: &ChatAddress,
        draft: &Rich,
        before: Option<&str>,
    ) -> Result<Option<String>> {
        let mut message = self.message(to, draft).await?;
        // An edit cannot turn the markup on or off.
        message["text"] = draft.marked_up(&Mrkdwn::STYLED).into();
        message["mrkdwn"] = true.into();
        let shown = match before {
            Some(ts) => {
                let edit = json!({"channel": message["channel"], "ts": ts, "text": message["text"], "parse": "none"});
                self.post("chat.update", &edit).await?
            }
            None => self.post("chat.postMessage", &message).await?,
        };
        Ok(text_of(&shown["ts"]))
    }

    async fn delete(&self, to: &ChatAddress, message: &str) -> Result<()> {
        let deletion = json!({"channel": self.channel(to).await?, "ts": message});
        self.call("chat.delete", deletion).await.map(drop)
    }

    async fn send_file(&self, to: &ChatAddress, file: &File, _: &str) -> Result<()> {
        self.upload(to, file).await
    }

    /// An app cannot show that it is typing, so it looks at the message instead.
    async fn show_work(&self, _: &ChatAddress, message: &str, done: &CancellationToken) {
        let Some((channel, ts)) = message.split_once(':') else {
            return;
        };
        let eyes = json!({"channel": channel, "timestamp": ts, "name": "eyes"});
        self.call("reactions.add", eyes.clone()).await.ok();
        done.cancelled().await;
        self.call("reactions.remove", eyes).await.ok();
    }

    async fn download(&self, url: &str) -> Result<Vec<u8>> {
        self.fetch(url).await
    }
}

impl Slack {
    async fn message(&self, to: &ChatAddress, part: &Rich) -> Result<Value> {
        let is_styled = !part.spans.is_empty();
        let mut message = json!({
            "channel": self.channel(to).await?,
            "text": part.marked_up(&Mrkdwn { is_styled }),
            "mrkdwn": is_styled,
            "unfurl_links": false,
            "unfurl_media": false,
        });
        if let Some(thread) = &to.thread {
            message["thread_ts"] = json!(thread);
        }
        Ok(message)
    }

    /// Calls a method that takes JSON.
    async fn post(&self, method: &str, body: &Value) -> Result<Value> {
        let request = self.web.to(Method::POST, method);
        let request = request.bearer_auth(self.web.token(BOT_TOKEN)).json(body);
        self.check_reply(self.web.call(request).await?.1)
    }

    async fn call(&self, method: &str, arguments: Value) -> Result<Value> {
        self.call_with(BOT_TOKEN, method, arguments).await
    }

    /// As a form, which every method takes; only some take JSON.
    async fn call_with(&self, token: usize, method: &str, arguments: Value) -> Result<Value> {
        let given = arguments
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null());
        let pairs =
            given.map(|(name, value)| (name, text_of(value).unwrap_or_else(|| value.to_string())));
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs)
            .finish();
        let request = self
            .web
            .to(Method::POST, method)
            .bearer_auth(self.web.token(token));
        let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        self.check_reply(self.web.call(request.body(form)).await?.1)
    }

    fn check_reply(&self, body: Value) -> Result<Value> {
        if body["ok"] == true {
            return Ok(body);
        }
        let error = body["error"]
            .as_str()
            .unwrap_or("something other than its API's JSON");
        let reason = self.web.answered(error);
        Err(match error {
            "invalid_auth"
            | "not_authed"
            | "account_inactive"
            | "token_revoked"
            | "token_expired"
            | "not_allowed_token_type" => self.web.bad_token(),
            "missing_scope" => {
                let scope = body["needed"].as_str().unwrap_or_default();
                Fault::rejected(self.web.answered(&format!("{error} {scope}")))
                    .hint("add that scope to the app, and install it again")
            }
            "channel_not_found"
            | "not_in_channel"
            | "is_archived"
            | "restricted_action"
            | "user_not_found"
            | "messages_tab_disabled" => Fault::barred(reason),
            "internal_error"
            | "fatal_error"
            | "service_unavailable"
            | "request_timeout"
            | "ratelimited"
            | "rate_limited" => Fault::passing(reason),
            _ if body["error"].is_null() => Fault::passing(reason),
            _ => Fault::rejected(reason),
        })
    }

    async fn socket_url(&self) -> Result<String> {
        let opened = self
            .call_with(APP_TOKEN, "apps.connections.open", json!({}))
            .await?;
        Ok(text_of(&opened["url"]).unwrap_or_default())
    }

    async fn channel(&self, to: &ChatAddress) -> Result<String> {
        if !to.is_direct {
            return Ok(to.room.clone());
        }
        if let Some(channel) = self.direct.lock().get(&to.room) {
            return Ok(channel.clone());
        }
        let opened = self
            .call("conversations.open", json!({"users": to.room}))
            .await?;
        let channel = text_of(&opened["channel"]["id"])
            .ok_or_else(|| Fault::barred("Slack named no channel for the owner"))?;
        self.direct.lock().insert(to.room.clone(), channel.clone());
        Ok(channel)
    }
}
