//! A message on its way into the journal.

use serde::{Deserialize, Serialize};

use crate::ChatKey;

/// Begins the source of a message that tells the agent of its own background work.
pub(super) const FROM_TASK: &str = "task:";

#[derive(Debug, Clone)]
pub struct Message {
    /// The conversation that it belongs to.
    pub chat: ChatKey,
    pub text: String,
    pub attachments: Vec<Attachment>,
    /// A name that no other message has. A second message of that name is not stored.
    pub source: Option<String>,
    /// Where the answer is delivered. Whoever waits for the turn gets it in any case.
    pub reply_to: Option<ChatKey>,
    /// An answer that means "nothing to say". With it, neither that nor a failure is delivered.
    pub quiet: Option<String>,
}

impl Message {
    pub fn new(chat: ChatKey, text: &str) -> Self {
        Self {
            chat,
            text: text.into(),
            attachments: Vec::new(),
            source: None,
            reply_to: None,
            quiet: None,
        }
    }

    /// A new source, for the news of background work.
    pub fn source_for_task() -> String {
        format!("{FROM_TASK}{}", super::TurnTag::random())
    }
}

/// A file that came with a message. It is fetched when the message's turn comes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Attachment {
    /// As the sender gave it.
    pub name: String,
    pub size: Option<u64>,
    /// What its service finds it by.
    pub reference: String,
    /// Whether it is a voice note that the owner spoke.
    #[serde(default)]
    pub is_voice: bool,
}

impl Attachment {
    const IN_HOME: &str = "home:";

    /// A file that is already at `path` in the agent's Home.
    pub fn in_home(path: &str) -> Self {
        Self {
            name: path.into(),
            size: None,
            reference: format!("{}{path}", Self::IN_HOME),
            is_voice: false,
        }
    }

    pub fn path_in_home(&self) -> Option<&str> {
        self.reference.strip_prefix(Self::IN_HOME)
    }
}

/// Who deals with a waiting message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Prompt,
    /// Link does: the chat goes on in a new thread from here.
    NewThread,
    /// Link does: it takes back a turn's changes to Home.
    Undo,
}
