//! Slack's Web API. Messages come by Socket Mode.

mod markup;
mod socket;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use lnk_agent::config::Service;
use lnk_agent::sync::Shared;
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use url::form_urlencoded;

use self::markup::Mrkdwn;
use super::text_of;
use super::web::{TRANSFER_TIME, Web};
use crate::credential::Bot;
use crate::error::{Fault, Result};
use crate::inbound::Inbound;
use crate::message::{ChatAddress, File};
use crate::messenger::{Messenger, ServiceProfile, TokenKind};
use crate::text::Rich;

/// Slack cuts a longer text into messages of its own.
const MAX_UNITS: usize = 4000;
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
    setup,
    invitation: |bot, _| {
        format!(
            "In Slack, open {} under Apps, and send it this code",
            bot.name
        )
    },
    is_user: |id| is_id(id, ['U', 'W']),
    is_group: |id| is_id(id, ['C', 'G']),
    fits: |part| part.marked_up(&Mrkdwn).encode_utf16().count() <= MAX_UNITS,
    max_upload_bytes: 50 << 20,
    open: |credential| {
        Ok(Arc::new(Slack {
            web: Web::new(&PROFILE, credential)?,
            direct: Shared::default(),
        }))
    },
};

fn setup(agent: &str) -> String {
    let scopes = [
        "app_mentions:read",
        "channels:history",
        "chat:write",
        "files:read",
        "files:write",
        "groups:history",
        "im:history",
        "im:write",
        "reactions:write",
    ];
    let name = format!("link-{agent:.30}");
    let manifest = json!({
        "display_information": {"name": name},
        "features": {
            "app_home": {"messages_tab_enabled": true, "messages_tab_read_only_enabled": false},
            "bot_user": {"display_name": name, "always_online": true},
        },
        "oauth_config": {"scopes": {"bot": scopes}},
        "settings": {"event_subscriptions": {"bot_events": ["app_mention", "message.im"]}, "socket_mode_enabled": true},
    });
    format!(
        "1. Open https://api.slack.com/apps?new_app=1, choose \"From a manifest\", and paste:\n\n{manifest}\n\n\
         2. Under Install App, install it. That shows the bot token.\n\
         3. Under Basic Information, generate an app-level token with the scope connections:write."
    )
}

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

    async fn send(&self, to: &ChatAddress, part: &Rich, _: &str) -> Result<()> {
        let mut message = json!({
            "channel": self.channel(to).await?,
            "text": part.marked_up(&Mrkdwn),
            "mrkdwn": !part.spans.is_empty(),
            "unfurl_links": false,
            "unfurl_media": false,
        });
        if let Some(thread) = &to.thread {
            message["thread_ts"] = json!(thread);
        }
        let request = self
            .web
            .to(Method::POST, "chat.postMessage")
            .bearer_auth(self.web.token(BOT_TOKEN));
        self.check_reply(self.web.call(request.json(&message)).await?.1)
            .map(drop)
    }

    async fn send_file(&self, to: &ChatAddress, file: &File, _: &str) -> Result<()> {
        let channel = self.channel(to).await?;
        let place = self
            .call(
                "files.getUploadURLExternal",
                json!({"filename": file.name, "length": file.bytes.len()}),
            )
            .await?;
        let upload = self.web.elsewhere(
            Method::POST,
            place["upload_url"].as_str().unwrap_or_default(),
        );
        self.web
            .download(upload.timeout(TRANSFER_TIME).body(file.bytes.clone()))
            .await?;
        let files = json!([{"id": place["file_id"], "title": file.name}]);
        self.call(
            "files.completeUploadExternal",
            json!({"files": files, "channel_id": channel, "thread_ts": to.thread}),
        )
        .await
        .map(drop)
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
        if !self.web.trusts(url, "slack.com") {
            return Err(Fault::rejected("it is kept outside Slack"));
        }
        let request = self.web.elsewhere(Method::GET, url);
        let token = self.web.token(BOT_TOKEN);
        self.web.download(request.bearer_auth(token)).await
    }
}

impl Slack {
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
