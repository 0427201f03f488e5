//! Carrying the agent's state out of harnesses and into them, over ASP.
//!
//! A start, a switch, the end of a turn and a memory command all do the same two things: *collect*
//! what a harness holds of its own, and *deliver* to it what the agent has from elsewhere. Both can
//! be repeated, which is what makes a kill between any two steps harmless.

mod adopt;
pub mod chats;
mod guide;
mod home;
mod state;
mod sync;
pub mod transcripts;

use std::io;

use link_plugin::asp::Omission;
use lnk_agent::Name;
use lnk_agent::journal::JournalError;
use lnk_agent::memory::MemoryError;
use lnk_agent::text::excerpt;
use serde::{Deserialize, Serialize};

pub use self::adopt::{AdoptError, Adopted};
pub use self::home::note_if_new;
pub use self::state::{revision, unreadable_skills};
pub use self::sync::StateSync;
use crate::ConnectionError;
use crate::context::ContextReport;
use crate::plugin::PluginError;

/// The most that is shown of a plugin's reason for an omission.
const MAX_REASON: usize = 400;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum SyncError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Connection(#[from] ConnectionError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Plugin(#[from] PluginError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Adopt(#[from] AdoptError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Memory(#[from] MemoryError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

/// What came of a switch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Switched {
    pub from: Name,
    pub to: Name,
    /// Judged by the new harness's dry turn.
    pub context: ContextReport,
    pub chats: usize,
    /// Whether the chats went in as real turns, rather than wait for a recap.
    pub chats_as_turns: bool,
    pub remarks: Remarks,
}

/// What the user should know of a carry.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Remarks {
    pub kept_both: Vec<String>,
    pub not_carried: Vec<String>,
}

impl Remarks {
    pub fn note(&mut self, harness: &str, omissions: Vec<Omission>) {
        let line = |Omission { kind, reason }| {
            format!("{kind} ({harness}): {}", excerpt(&reason, MAX_REASON))
        };
        self.not_carried
            .extend(omissions.into_iter().take(200).map(line));
    }
}
