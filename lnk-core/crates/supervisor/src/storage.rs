//! Whether the agent's records can be written, and who has been told that they cannot.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::path::PathBuf;

use lnk_agent::sync::Shared;
use lnk_agent::{Agent, ChatKey, Report};

/// About what the records of one short turn take.
static PROBE: [u8; 64 << 10] = [0; 64 << 10];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("the disk is full, so the agent cannot store anything")]
#[diagnostic(code(disk_full), help(
    "free some space, and the agent goes on by itself; its own files are in {}",
    folder.display()
))]
pub struct DiskFull {
    folder: PathBuf,
}

pub struct Storage {
    agent: Agent,
    /// The chats whose messages wait for a write that keeps failing, with why.
    stalled: Shared<HashMap<ChatKey, Report>>,
    /// The chats that have been told so, since something of theirs was last stored.
    warned: Shared<HashSet<ChatKey>>,
}

impl Storage {
    pub fn of(agent: &Agent) -> Self {
        Self {
            agent: agent.clone(),
            stalled: Shared::default(),
            warned: Shared::default(),
        }
    }

    /// Tries a write, since a count of free blocks knows nothing of quotas or of root's reserve.
    pub fn check(&self) -> Result<(), DiskFull> {
        let written =
            tempfile::tempfile_in(self.agent.private()).and_then(|mut file| file.write_all(&PROBE));
        match written.map_err(|error| error.kind()) {
            Err(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => Err(DiskFull {
                folder: self.agent.folder().into(),
            }),
            _ => Ok(()),
        }
    }

    /// The cause of a failed write: a full disk if there is one, and else `error`.
    pub fn explain(&self, error: Report) -> Report {
        self.check().map_or_else(Report::from, |()| error)
    }

    /// What keeps the agent from storing messages, if anything does.
    pub fn fault(&self) -> Option<Report> {
        let full = self.check().err().map(Report::from);
        full.or_else(|| self.stalled.lock().values().next().cloned())
    }

    /// Notes that `chat` waits for a write, and returns whether it is the first that does.
    pub fn stall(&self, chat: &ChatKey, cause: Report) -> bool {
        let mut stalled = self.stalled.lock();
        let is_first = stalled.is_empty();
        stalled.insert(chat.clone(), cause);
        is_first
    }

    /// Returns whether `chat` has yet to be told of the fault, and takes it that it now is.
    pub fn should_warn(&self, chat: &ChatKey) -> bool {
        self.warned.lock().insert(chat.clone())
    }

    /// Notes that something of `chat`'s has been stored.
    pub fn resume(&self, chat: &ChatKey) {
        self.stalled.lock().remove(chat);
        self.warned.lock().remove(chat);
    }
}

/// `cause`, with what it means for a message.
pub fn with_consequence(cause: &Report, consequence: &str) -> Report {
    Report {
        message: format!("{}; {consequence}", cause.message),
        ..cause.clone()
    }
}
