//! Strays: installs of a harness that were made outside Link. Finding one, reading it, ending it.

mod contents;
mod delete;
mod installed;
mod path;
mod process;
mod secrets;
mod service;
mod survey;

use std::io;
use std::path::PathBuf;

use lnk_harness::update::UpdateError;

pub use self::contents::Contents;
pub use self::delete::{Deletion, Saved, SavedKind};
pub use self::installed::Installed;
pub use self::path::size;
pub use self::survey::{Fate, Found, Survey, is_state_of};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum StrayError {
    #[error("cannot stop the service {}, so nothing was removed: {cause}", unit.display())]
    #[diagnostic(help("run `{command}`, and then this command again"))]
    Service {
        unit: PathBuf,
        cause: String,
        command: String,
    },
    #[error("{0} is still running or was started again, so nothing was removed")]
    #[diagnostic(help(
        "stop whatever starts it, such as pm2, cron or a desktop app, and run this command again"
    ))]
    StillRunning(String),
    #[error("cannot stop the agent, so nothing was removed: {0}")]
    #[diagnostic(help("run `lnk agent stop`, and then this command again"))]
    AgentRuns(String),
    #[error("{} is not a folder", .0.display())]
    NotAFolder(PathBuf),
    #[error("{} holds Link's own folders, which no plugin may read", .0.display())]
    #[diagnostic(help("name the workspace itself: the folder with SOUL.md or AGENTS.md"))]
    TooWide(PathBuf),
    #[error("found no persona, instructions, memory or skills in {}{left}", folder.display())]
    #[diagnostic(help(
        "a workspace holds files such as SOUL.md, AGENTS.md and MEMORY.md, or a folder of skills"
    ))]
    Empty { folder: PathBuf, left: String },
    #[error("cannot list the running processes")]
    Processes(#[from] sysinfo::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Update(#[from] UpdateError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A command as the user can paste it into a shell.
fn as_root<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    format!("sudo {}", shell_words::join(words))
}
