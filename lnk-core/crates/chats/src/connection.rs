//! The state of one connection, which its incoming and outgoing halves share.

use std::collections::HashMap;
use std::sync::Arc;

use lnk_agent::config::{Connection, Service};
use lnk_agent::journal::Journal;
use lnk_agent::sync::{Shared, unblock};
use lnk_agent::{Agent, ChatKey, ChatKind, Report};
use tokio::sync::{Notify, watch};

use crate::habits::Sending;
use crate::message::ChatAddress;
use crate::status::Health;

pub struct LiveConnection {
    pub service: Service,
    /// The service and the bot's id, which set its messages and marks apart from another bot's.
    pub scope: String,
    pub agent: Agent,
    pub journal: Arc<Journal>,
    pub settings: Shared<Connection>,
    pub health: Shared<Health>,
    pub outbox_changed: Notify,
    pub sending: Sending,
    /// Whether all that the service has for the bot has been handed over, as far as is known.
    pub is_caught_up: watch::Sender<bool>,
    /// The running turns whose progress is shown, by their ids.
    pub watched: Shared<HashMap<i64, Watched>>,
}

pub struct Watched {
    pub chat: ChatKey,
    pub to: ChatAddress,
    /// Gives `None` while there is nothing to show. It may block.
    pub view: Arc<dyn Fn() -> Option<Progress> + Send + Sync>,
}

/// How far a turn has come.
pub struct Progress {
    /// Markdown.
    pub answer: String,
    /// One short line.
    pub activity: String,
}

impl LiveConnection {
    /// Reads or writes the agent's files or journal, off the event loop.
    pub async fn on_disk<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let connection = Arc::clone(self);
        unblock(move || work(&connection)).await
    }

    pub async fn caught_up(&self) {
        let mut is_caught_up = self.is_caught_up.subscribe();
        is_caught_up.wait_for(|is| *is).await.ok();
    }

    /// The owner's direct chat, and the groups that are on.
    pub fn rooms(&self) -> Vec<ChatAddress> {
        let Connection { owner, groups } = self.settings.lock().clone();
        let room = |room, is_direct| ChatAddress {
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

    pub fn has_group(&self, id: &str) -> bool {
        self.settings.lock().groups.iter().any(|group| group == id)
    }

    /// Where a chat is, if it is one of this connection's that the agent may write to.
    pub fn address(&self, chat: &ChatKey) -> Option<ChatAddress> {
        let ChatKind::Service {
            service,
            room,
            thread,
        } = chat.kind()
        else {
            return None;
        };
        let known = self.rooms().into_iter().find(|known| known.room == room)?;
        let thread = thread.map(String::from);
        (service == self.service).then_some(ChatAddress { thread, ..known })
    }

    pub fn owner_chat(&self) -> Option<ChatKey> {
        ChatKey::in_service(self.service, self.settings.lock().owner.as_ref()?, None).ok()
    }

    /// The name in the journal of a message or channel with that id.
    pub fn scoped(&self, id: &str) -> String {
        format!("{}:{id}", self.scope)
    }

    /// Adds an owner or a group to the agent's settings.
    pub fn save(&self, owner: Option<&str>, group: Option<&str>) -> Result<(), Report> {
        let file = self.agent.config_file();
        file.connect(self.service, owner, group)?;
        let saved = self.agent.config()?.connections.remove(&self.service);
        *self.settings.lock() = saved.unwrap_or_default();
        // A message may have been waiting for this chat.
        self.outbox_changed.notify_one();
        Ok(())
    }
}
