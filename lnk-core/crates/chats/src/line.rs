//! One connection's side of the house: who may speak, and what becomes of what they say.

use std::sync::Arc;

use jiff::Timestamp;
use lnk_agent::config::{Connection, Service};
use lnk_agent::journal::{Journal, Message};
use lnk_agent::sync::Shared;
use lnk_agent::{Agent, ChatKey, Report};
use tokio::sync::Notify;

use super::pairing::Pairing;
use super::service::{Address, Fault, Incoming, Result};
use super::status::{ConnectionState, Health};
use super::{Hear, MEMORY_WARNING};

/// How many of the latest threads are caught up on.
const MAX_THREADS: usize = 20;

pub struct Line {
    pub(super) service: Service,
    /// The service and the bot's id, which set its messages and marks apart from another bot's.
    pub(super) scope: String,
    pub(super) agent: Agent,
    pub(super) journal: Arc<Journal>,
    pub(super) pairing: Pairing,
    pub(super) hear: Hear,
    pub(super) settings: Shared<Connection>,
    pub(super) health: Shared<Health>,
    /// Notified when the outbox has something new.
    pub(super) mail: Notify,
}

impl Line {
    /// The connection works, and has just carried something.
    pub fn connected(&self) {
        self.heard();
        let mut health = self.health.lock();
        if std::mem::replace(&mut health.state, ConnectionState::Connected)
            != ConnectionState::Connected
        {
            tracing::info!("{}: connected", self.service);
        }
        health.error = None;
    }

    pub fn heard(&self) {
        self.health.lock().last_traffic = Some(Timestamp::now());
    }

    /// Stores a message if it is the owner's, and else drops it. Either way it may then be
    /// acknowledged.
    pub fn receive(&self, incoming: Incoming) -> Result<()> {
        let owner = self.settings.lock().owner.clone();
        let mark = incoming.mark.clone();
        let is_owners = match owner {
            Some(owner) if incoming.sender.contains(&owner) => {
                self.pass_on(owner, incoming).map(|()| true)
            }
            None if incoming.group.is_none() => self.pair(&incoming),
            _ => Ok(false),
        };
        if is_owners.map_err(Fault::Passing)? {
            self.health.lock().last_message = Some(Timestamp::now());
            mark.map_or(Ok(()), |(channel, position)| {
                self.advance(&channel, position)
            })?;
        }
        Ok(())
    }

    /// The owner's direct chat, and the groups that are on.
    pub fn rooms(&self) -> Vec<Address> {
        let Connection { owner, groups } = self.settings.lock().clone();
        let room = |room, is_direct| Address {
            room,
            thread: None,
            is_direct,
        };
        owner
            .into_iter()
            .map(|owner| room(owner, true))
            .chain(groups.into_iter().map(|group| room(group, false)))
            .collect()
    }

    /// The threads in those rooms that were last spoken in.
    pub fn threads(&self) -> Result<Vec<Address>> {
        let chats = self.journal.chats()?;
        Ok(chats
            .iter()
            .filter_map(|chat| self.address(&chat.key))
            .filter(|chat| chat.thread.is_some())
            .take(MAX_THREADS)
            .collect())
    }

    /// How far a channel has been read, in the service's own measure, which `position_at` gives
    /// for a time. Nothing counts from before the bot was `connected`.
    pub fn mark(
        &self,
        channel: &str,
        connected: Timestamp,
        position_at: fn(Timestamp) -> i64,
    ) -> Result<i64> {
        Ok(
            match self.journal.mark(&format!("{}:{channel}", self.scope))? {
                // If damage has cost the mark, messages that were answered long ago must not run again.
                0 => position_at(connected.max(self.journal.salvaged_at()?)),
                mark => mark.max(position_at(connected)),
            },
        )
    }

    pub fn advance(&self, channel: &str, position: i64) -> Result<()> {
        Ok(self
            .journal
            .advance(&format!("{}:{channel}", self.scope), position)?)
    }

    /// One channel that the bot may not read must not keep it from the others.
    pub fn excuse(&self, reading: Result<()>) -> Result<()> {
        match reading {
            Err(Fault::Barred(report) | Fault::Rejected(report)) => {
                tracing::warn!(
                    "{}: cannot read a channel: {}",
                    self.service,
                    report.message
                );
                Ok(())
            }
            other => other,
        }
    }

    /// A group that is on stays on under its new id.
    pub fn group_moved(&self, old: &str, new: &str) -> Result<()> {
        let is_on = self.settings.lock().groups.iter().any(|group| group == old);
        if is_on {
            self.settle(None, Some(new)).map_err(Fault::Passing)
        } else {
            Ok(())
        }
    }

    /// Where a chat is, if it is one of this connection's that the agent may speak in.
    pub(super) fn address(&self, chat: &ChatKey) -> Option<Address> {
        let mut parts = chat.as_str().splitn(3, ':').skip(1);
        let (room, thread) = (parts.next()?, parts.next().map(String::from));
        let known = self.rooms().into_iter().find(|known| known.room == room)?;
        (Service::of(chat) == Some(self.service)).then_some(Address { thread, ..known })
    }

    pub(super) fn chat(
        &self,
        room: &str,
        thread: Option<&str>,
    ) -> std::result::Result<ChatKey, Report> {
        let thread = thread
            .map(|thread| format!(":{thread}"))
            .unwrap_or_default();
        format!("{}:{room}{thread}", self.service)
            .parse()
            .map_err(Report::plain)
    }

    fn source(&self, id: &str) -> String {
        format!("{}:{id}", self.scope)
    }

    fn pass_on(&self, owner: String, incoming: Incoming) -> std::result::Result<(), Report> {
        let text = &incoming.prompt();
        let room = match &incoming.group {
            _ if text.is_empty() && incoming.attachments.is_empty() => return Ok(()),
            None => &owner,
            Some(group) if !group.mentions_bot => return Ok(()),
            Some(group) if self.settings.lock().groups.contains(&group.id) => &group.id,
            Some(group) => return self.offer_group(&owner, &group.id),
        };
        let chat = self.chat(room, incoming.thread.as_deref())?;
        (self.hear)(Message {
            source: Some(self.source(&incoming.id)),
            reply_to: Some(chat.clone()),
            attachments: incoming.attachments,
            ..Message::new(chat, text)
        })
    }

    fn offer_group(&self, owner: &str, group: &str) -> std::result::Result<(), Report> {
        let (service, agent) = (self.service, self.agent.name());
        let text = format!(
            "You mentioned me in a group that is not turned on. {MEMORY_WARNING} To turn it on, run:\n\n\
             `lnk agent connect {service} --agent {agent} --group={group}`"
        );
        self.tell(owner, &format!("group:{group}"), &text)
    }

    /// Returns whether the message made its sender the owner.
    fn pair(&self, incoming: &Incoming) -> std::result::Result<bool, Report> {
        let admitted = self.pairing.admits(&incoming.text).map_err(Report::plain)?;
        let Some(sender) = incoming.sender.first().filter(|_| admitted) else {
            return Ok(false);
        };
        // Stored first, so that the code is known for what it was if it is handed over again.
        self.tell(
            sender,
            &incoming.id,
            "Paired. I listen only to you. Say anything, or /help.",
        )?;
        self.settle(Some(sender), None)?;
        self.pairing.close().map_err(Report::plain)?;
        tracing::info!("{}: paired with {sender}", self.service);
        Ok(true)
    }

    /// Says `text` in the direct chat, once for each `occasion`.
    fn tell(&self, owner: &str, occasion: &str, text: &str) -> std::result::Result<(), Report> {
        let post = super::post(self.chat(owner, None)?, text);
        self.journal
            .say(&post, None, Some(&self.source(occasion)))?;
        self.mail.notify_one();
        Ok(())
    }

    fn settle(&self, owner: Option<&str>, group: Option<&str>) -> std::result::Result<(), Report> {
        self.agent
            .config_file()
            .connect(self.service, owner, group)?;
        *self.settings.lock() = self
            .agent
            .config()?
            .connections
            .remove(&self.service)
            .unwrap_or_default();
        Ok(())
    }
}
