//! What comes from Slack: messages, their edits, pressed buttons and the slash command.

use serde_json::{Value, json};

use super::{Slack, body};
use crate::error::{Fault, Result};
use crate::inbound::Inbound;
use crate::message::{Author, Body, Group, Incoming, Kind, Reply};
use crate::retry::past_rate_limits;
use crate::services::{string, text_of};

impl Slack {
    pub(super) async fn on_event(&self, event: &Value, inbound: &Inbound) -> Result<()> {
        let channel = string(&event["channel"]);
        let edited = match string(&event["subtype"]) {
            "message_deleted" => {
                let key = format!("{channel}:{}", string(&event["deleted_ts"]));
                return inbound.deleted(&key).await;
            }
            "message_changed" => &event["message"],
            _ => {
                self.ingest(channel, event, inbound).await?;
                // In a channel, an edit comes as another mention.
                event
            }
        };
        // A message also changes when it gets a reply, or its link a preview.
        let (Some(at), Some(incoming)) =
            (micros(&edited["edited"]["ts"]), self.read(channel, edited))
        else {
            return Ok(());
        };
        let edit = Incoming {
            kind: Kind::Edit(incoming.id.clone()),
            sent_ms: at / 1000,
            mark: None,
            ..incoming
        };
        inbound.receive(edit).await
    }

    pub(super) async fn ingest(
        &self,
        channel: &str,
        message: &Value,
        inbound: &Inbound,
    ) -> Result<()> {
        let Some(mut incoming) = self.read(channel, message) else {
            return Ok(());
        };
        if incoming.group.is_none() {
            let entry = |user: &String| (user.clone(), channel.to_owned());
            self.direct.lock().extend(incoming.sender.iter().map(entry));
        }
        // A thread is a chat of its own, which would not know the message that it is under.
        if let Some(parent) = parent_of(message)
            && incoming.group.as_ref().is_none_or(|it| it.mentions_bot)
            && inbound.begins_chat(&incoming).await?
        {
            incoming.reply = self.fetch_reply(channel, parent, &message["user"]).await?;
        }
        inbound.receive(incoming).await
    }

    /// Returns the edit that takes away the buttons, if the owner has pressed one.
    pub(super) async fn on_press(&self, press: &Value, inbound: &Inbound) -> Result<Option<Value>> {
        let (channel, action) = (string(&press["channel"]["id"]), &press["actions"][0]);
        let question = &press["message"];
        let incoming = Incoming {
            id: format!("press/{channel}/{}", string(&action["action_ts"])),
            kind: Kind::Press(string(&action["value"]).into()),
            sender: vec![string(&press["user"]["id"]).into()],
            group: group(channel, true),
            thread: parent_of(question).map(String::from),
            ..Incoming::default()
        };
        let is_owners = inbound.chat_of(&incoming).is_some();
        inbound.receive(incoming).await?;
        let (text, blocks) = (&question["text"], [&question["blocks"][0]]);
        Ok(is_owners.then(
            || json!({"channel": channel, "ts": question["ts"], "text": text, "blocks": blocks}),
        ))
    }

    /// Returns what only the sender is shown.
    pub(super) async fn on_command(&self, command: &Value, inbound: &Inbound) -> Result<String> {
        let words = string(&command["text"]).trim().trim_start_matches('/');
        let text = format!("/{}", if words.is_empty() { "help" } else { words });
        let incoming = Incoming {
            id: format!("command/{}", string(&command["trigger_id"])),
            sender: vec![string(&command["user_id"]).into()],
            own: Body::of(super::markup::as_typed(&text)),
            ..Incoming::default()
        };
        // Slack takes no slash command in a thread, which is where a channel's chats are.
        let channel = string(&command["channel_id"]);
        if !channel.starts_with('D') || inbound.chat_of(&incoming).is_none() {
            return Ok("This works only for my owner, in our direct chat.".into());
        }
        inbound.receive(incoming).await?;
        Ok(format!("Sent {text}."))
    }

    async fn fetch_reply(&self, channel: &str, ts: &str, sender: &Value) -> Result<Option<Reply>> {
        let arguments = json!({"channel": channel, "ts": ts, "limit": 1});
        let fetched = past_rate_limits(|| self.call("conversations.replies", arguments.clone()));
        let thread = match fetched.await {
            Err(Fault::Rejected(_) | Fault::Barred(_)) => {
                let mut body = Body::default();
                body.unread.push("the first message of the thread");
                let author = Author::Other(None);
                return Ok(Some(Reply { author, body }));
            }
            thread => thread?,
        };
        let parent = &thread["messages"][0];
        let author = match &parent["user"] {
            _ if !parent["attachments"].is_null() => Author::Other(None),
            user if *user == self.web.credential.bot.id => Author::Bot,
            user if user == sender => Author::Sender,
            user => Author::Other(text_of(&parent["username"]).or_else(|| text_of(user))),
        };
        let body = body::whole_body(parent);
        Ok((parent["ts"] == ts).then_some(Reply { author, body }))
    }

    fn read(&self, channel: &str, message: &Value) -> Option<Incoming> {
        let is_written = matches!(message["type"].as_str(), Some("message" | "app_mention"))
            && matches!(
                message["subtype"].as_str(),
                None | Some("file_share" | "thread_broadcast" | "me_message")
            );
        if !is_written || message["bot_id"].is_string() {
            return None;
        }
        let (ts, at) = (message["ts"].as_str()?, micros(&message["ts"])?);
        let mention = format!("<@{}>", self.web.credential.bot.id);
        let group = group(channel, string(&message["text"]).contains(&mention));
        // In a channel, the answer starts a thread.
        let thread = parent_of(message).or(group.is_some().then_some(ts));
        Some(Incoming {
            // A mention comes twice, as two kinds of event.
            id: format!("{channel}:{ts}"),
            sender: vec![text_of(&message["user"])?],
            thread: thread.map(String::from),
            group,
            sent_ms: at / 1000,
            own: body::own_body(message, &mention),
            forwards: body::forwards(message),
            mark: Some((channel.into(), at)),
            ..Incoming::default()
        })
    }
}

fn group(channel: &str, mentions_bot: bool) -> Option<Group> {
    (!channel.starts_with('D')).then(|| Group {
        id: channel.into(),
        mentions_bot,
    })
}

/// A message gets a `thread_ts` of its own once it has replies.
fn parent_of(message: &Value) -> Option<&str> {
    message["thread_ts"]
        .as_str()
        .filter(|ts| message["ts"] != *ts)
}

pub fn micros(ts: &Value) -> Option<i64> {
    let (seconds, fraction) = ts.as_str()?.split_once('.')?;
    format!("{seconds}{fraction:0<6.6}").parse().ok()
}
