//! Incoming messages: whose count, and storing them before they are acknowledged.

mod accept;

use std::sync::Arc;

use jiff::Timestamp;
use lnk_agent::journal::{Message, Part};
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

/// What the owner has done in a chat.
pub enum Arrival {
    Part(Box<Part>),
    /// The press of a button, whose value is the message's text.
    Press(Message),
    /// The deletion of the only message of a turn that has yet to begin.
    Deletion {
        chat: ChatKey,
        turn: i64,
    },
}

impl Arrival {
    pub fn chat(&self) -> &ChatKey {
        match self {
            Self::Part(part) => &part.chat,
            Self::Press(Message { chat, .. }) | Self::Deletion { chat, .. } => chat,
        }
    }
}

/// Takes what the owner has done, and returns once it is stored. It may block.
pub type OnMessage = Arc<dyn Fn(Arrival) -> Result<(), Report> + Send + Sync>;

/// What a service hands its messages to.
#[derive(Clone)]
pub struct Inbound {
    pub(crate) connection: Arc<LiveConnection>,
    pub(crate) pairing: Pairing,
    pub(crate) on_message: OnMessage,
}

impl Inbound {
    /// The connection works, and all that it has carried so far has been handed over.
    pub fn connected(&self) {
        self.note_traffic();
        self.connection.is_caught_up.send_replace(true);
        let mut health = self.connection.health.lock();
        if std::mem::replace(&mut health.state, ConnectionState::Connected)
            != ConnectionState::Connected
        {
            tracing::info!("{}: connected", self.connection.service);
        }
        health.error = None;
    }

    /// Until [`connected`](Self::connected), messages wait to be handed over.
    pub fn catching_up(&self) {
        self.connection.is_caught_up.send_replace(false);
    }

    pub fn note_traffic(&self) {
        self.connection.health.lock().last_traffic = Some(Timestamp::now());
    }

    pub fn owner(&self) -> Option<String> {
        self.connection.settings.lock().owner.clone()
    }

    /// The chat that a message is in, if it is the owner's and in no group that is off.
    pub fn chat_of(&self, incoming: &Incoming) -> Option<ChatKey> {
        let owner = self.owner().filter(|it| incoming.sender.contains(it))?;
        let room = match &incoming.group {
            Some(group) if !self.connection.has_group(&group.id) => return None,
            Some(group) => &group.id,
            None => &owner,
        };
        ChatKey::in_service(self.connection.service, room, incoming.thread.as_deref()).ok()
    }

    /// Whether a message is the first of a chat of the owner's.
    pub async fn begins_chat(&self, incoming: &Incoming) -> Result<bool> {
        let Some(chat) = self.chat_of(incoming) else {
            return Ok(false);
        };
        let read = move |it: &LiveConnection| it.journal.latest(&chat, 1);
        Ok(self.connection.on_disk(read).await?.is_empty())
    }

    /// Stores a message if it is the owner's, and else drops it. Either way it may then be
    /// acknowledged.
    pub async fn receive(&self, incoming: Incoming) -> Result<()> {
        let inbound = self.clone();
        unblock(move || inbound.store(incoming)).await
    }

    /// The message with that key has been deleted.
    pub async fn deleted(&self, key: &str) -> Result<()> {
        let (inbound, key) = (self.clone(), self.connection.scoped(key));
        unblock(
            move || match inbound.connection.journal.delete_part(&key)? {
                Some((chat, turn)) => {
                    (inbound.on_message)(Arrival::Deletion { chat, turn }).map_err(Fault::Passing)
                }
                None => Ok(()),
            },
        )
        .await
    }

    /// Sends `text` to the owner's direct chat, once for each `occasion`.
    pub async fn tell_owner(&self, occasion: String, text: String) -> Result<()> {
        let (inbound, Some(owner)) = (self.clone(), self.owner()) else {
            return Ok(());
        };
        let told = unblock(move || inbound.notify_owner(&owner, &occasion, &text));
        told.await.map_err(Fault::Passing)
    }

    fn store(&self, incoming: Incoming) -> Result<()> {
        let mark = incoming.mark.clone();
        let is_owners = match self.owner() {
            Some(owner) if incoming.sender.contains(&owner) => {
                self.accept(&owner, incoming).map(|()| true)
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

    /// Returns whether the message made its sender the owner.
    fn pair(&self, incoming: &Incoming) -> Result<bool, Report> {
        // A code that was pasted may have kept its style.
        let text = incoming.own.text.replace('`', "");
        let admitted = self.pairing.admits(&text).map_err(Report::io)?;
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

    fn notify_owner(&self, owner: &str, occasion: &str, text: &str) -> Result<(), Report> {
        let chat = ChatKey::in_service(self.connection.service, owner, None)?;
        self.notify(chat, occasion, text)
    }

    /// Sends `text` to `chat`, once for each `occasion`.
    fn notify(&self, chat: ChatKey, occasion: &str, text: &str) -> Result<(), Report> {
        let connection = &self.connection;
        let source = connection.scoped(occasion);
        connection
            .journal
            .record_outgoing(&outgoing(chat, text), None, Some(&source))?;
        connection.outbox_changed.notify_one();
        Ok(())
    }
}
