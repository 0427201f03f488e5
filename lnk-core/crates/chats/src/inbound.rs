//! Incoming messages: whose count, and storing them before they are acknowledged.

use std::sync::Arc;

use jiff::Timestamp;
use lnk_agent::journal::Message;
use lnk_agent::sync::unblock;
use lnk_agent::{ChatKey, Report};

use crate::connection::LiveConnection;
use crate::error::{Fault, Result};
use crate::files::outgoing;
use crate::message::{ChatAddress, Incoming};
use crate::pairing::Pairing;
use crate::status::ConnectionState;

pub const MEMORY_WARNING: &str =
    "The agent's memory and files speak in a group too, and everyone there reads its answers.";
/// How many of the latest threads are caught up on.
const MAX_THREADS: usize = 20;

/// Takes a message from the owner, and returns once it is stored. It may block.
pub type OnMessage = Arc<dyn Fn(Message) -> Result<(), Report> + Send + Sync>;

/// What a service hands its messages to.
#[derive(Clone)]
pub struct Inbound {
    pub(crate) connection: Arc<LiveConnection>,
    pub(crate) pairing: Pairing,
    pub(crate) on_message: OnMessage,
}

impl Inbound {
    /// The connection works, and has just carried something.
    pub fn connected(&self) {
        self.note_traffic();
        let mut health = self.connection.health.lock();
        if std::mem::replace(&mut health.state, ConnectionState::Connected)
            != ConnectionState::Connected
        {
            tracing::info!("{}: connected", self.connection.service);
        }
        health.error = None;
    }

    pub fn note_traffic(&self) {
        self.connection.health.lock().last_traffic = Some(Timestamp::now());
    }

    /// Stores a message if it is the owner's, and else drops it. Either way it may then be
    /// acknowledged.
    pub async fn receive(&self, incoming: Incoming) -> Result<()> {
        let inbound = self.clone();
        unblock(move || inbound.store(incoming)).await
    }

    fn store(&self, incoming: Incoming) -> Result<()> {
        let owner = self.connection.settings.lock().owner.clone();
        let mark = incoming.mark.clone();
        let is_owners = match owner {
            Some(owner) if incoming.sender.contains(&owner) => {
                self.accept(owner, incoming).map(|()| true)
            }
            None if incoming.group.is_none() => self.pair(&incoming),
            _ => Ok(false),
        };
        if is_owners.map_err(Fault::Passing)? {
            self.connection.health.lock().last_message = Some(Timestamp::now());
            if let Some((channel, position)) = mark {
                let channel = self.connection.scoped(&channel);
                self.connection.journal.advance(&channel, position)?;
            }
        }
        Ok(())
    }

    /// The threads that were last used, in the owner's chat and the groups that are on.
    pub async fn threads(&self) -> Result<Vec<ChatAddress>> {
        let chats = self.connection.on_disk(|it| it.journal.chats()).await?;
        Ok(chats
            .iter()
            .filter_map(|chat| self.connection.address(&chat.key))
            .filter(|chat| chat.thread.is_some())
            .take(MAX_THREADS)
            .collect())
    }

    /// How far a channel has been read, in the service's own measure, which `position_at` gives
    /// for a time. Nothing counts from before the bot was `connected`.
    pub async fn mark(
        &self,
        channel: &str,
        connected: Timestamp,
        position_at: fn(Timestamp) -> i64,
    ) -> Result<i64> {
        let channel = self.connection.scoped(channel);
        let read = move |it: &LiveConnection| {
            Ok(match it.journal.mark(&channel)? {
                // If damage has cost the mark, messages that were answered long ago must not run again.
                0 => position_at(connected.max(it.journal.salvaged_at()?)),
                mark => mark.max(position_at(connected)),
            })
        };
        self.connection.on_disk(read).await
    }

    pub async fn advance(&self, channel: &str, position: i64) -> Result<()> {
        let channel = self.connection.scoped(channel);
        let write = move |it: &LiveConnection| it.journal.advance(&channel, position);
        Ok(self.connection.on_disk(write).await?)
    }

    /// One channel that the bot may not read must not keep it from the others.
    pub fn skip_unreadable(&self, reading: Result<()>) -> Result<()> {
        match reading {
            Err(Fault::Barred(report) | Fault::Rejected(report)) => {
                let service = self.connection.service;
                tracing::warn!("{service}: cannot read a channel: {}", report.message);
                Ok(())
            }
            other => other,
        }
    }

    /// A group that is on stays on under its new id.
    pub async fn group_moved(&self, old: &str, new: String) -> Result<()> {
        if self.connection.has_group(old) {
            let saved = self.connection.on_disk(move |it| it.save(None, Some(&new)));
            saved.await.map_err(Fault::Passing)
        } else {
            Ok(())
        }
    }

    fn accept(&self, owner: String, incoming: Incoming) -> Result<(), Report> {
        let text = &incoming.prompt();
        let room = match &incoming.group {
            _ if text.is_empty() && incoming.attachments.is_empty() => return Ok(()),
            None => &owner,
            Some(group) if !group.mentions_bot => return Ok(()),
            Some(group) if self.connection.has_group(&group.id) => &group.id,
            Some(group) => return self.offer_group(&owner, &group.id),
        };
        let chat = ChatKey::in_service(self.connection.service, room, incoming.thread.as_deref())?;
        (self.on_message)(Message {
            source: Some(self.connection.scoped(&incoming.id)),
            reply_to: Some(chat.clone()),
            attachments: incoming.attachments,
            ..Message::new(chat, text)
        })
    }

    fn offer_group(&self, owner: &str, group: &str) -> Result<(), Report> {
        let (service, agent) = (self.connection.service, self.connection.agent.name());
        let text = format!(
            "You mentioned me in a group that is not turned on. {MEMORY_WARNING} To turn it on, run:\n\n\
             `lnk agent connect {service} --agent {agent} --group={group}`"
        );
        self.notify_owner(owner, &format!("group:{group}"), &text)
    }

    /// Returns whether the message made its sender the owner.
    fn pair(&self, incoming: &Incoming) -> Result<bool, Report> {
        let admitted = self.pairing.admits(&incoming.text).map_err(Report::io)?;
        let Some(sender) = incoming.sender.first().filter(|_| admitted) else {
            return Ok(false);
        };
        // Stored first, so that the code is known for what it was if it is handed over again.
        let text = "Paired. I listen only to you. Say anything, or /help.";
        self.notify_owner(sender, &incoming.id, text)?;
        self.connection.save(Some(sender), None)?;
        self.pairing.close().map_err(Report::io)?;
        tracing::info!("{}: paired with {sender}", self.connection.service);
        Ok(true)
    }

    /// Sends `text` to the direct chat, once for each `occasion`.
    fn notify_owner(&self, owner: &str, occasion: &str, text: &str) -> Result<(), Report> {
        let connection = &self.connection;
        let message = outgoing(ChatKey::in_service(connection.service, owner, None)?, text);
        let source = connection.scoped(occasion);
        connection
            .journal
            .record_outgoing(&message, None, Some(&source))?;
        connection.outbox_changed.notify_one();
        Ok(())
    }
}
