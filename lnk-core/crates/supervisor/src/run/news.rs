//! What a harness says of its background work, and where that goes.

use lnk_agent::ChatKey;
use lnk_agent::journal::{Turn, TurnTag};
use serde::{Deserialize, Serialize};

/// The turn that began some work, as far as its result needs it.
#[derive(Clone)]
pub struct Origin {
    pub tag: TurnTag,
    pub chat: ChatKey,
    pub reply_to: Option<ChatKey>,
    pub quiet: Option<String>,
}

impl Origin {
    pub fn of(turn: &Turn) -> Self {
        Self {
            tag: turn.tag,
            chat: turn.chat.clone(),
            reply_to: turn.reply_to.clone(),
            quiet: turn.quiet.clone(),
        }
    }

    /// Where the owner hears of it.
    pub fn destination(&self) -> &ChatKey {
        self.reply_to.as_ref().unwrap_or(&self.chat)
    }

    pub(super) fn concerns(&self, chat: &ChatKey) -> bool {
        self.chat == *chat || self.destination() == chat
    }
}

pub enum News {
    /// A whole message for the chat.
    Report(String),
    /// What the model is to be told, in a turn of its own.
    Wake(String),
    /// The name of a task that was stopped, and not by the owner or in a turn.
    CutOff(String),
}

/// A task that is running.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Task {
    /// Where the owner hears of it.
    pub chat: ChatKey,
    pub name: String,
}
