//! Strays: installs of a harness that were made outside Link. Finding one, reading it, ending it.

mod adopt;
mod contents;
mod delete;
mod found;
mod installed;
mod model;
mod path;
mod process;
mod removal;
mod secrets;
mod show;
mod survey;
mod unit;
mod variables;

use std::path::PathBuf;

pub use self::adopt::{AdoptOptions, Adoption, adopt, mention};
pub(crate) use self::contents::Contents;
pub use self::contents::Tally;
pub use self::delete::{Deleted, delete};
pub use self::found::{Fate, Found};
pub(crate) use self::path::system_root;
pub use self::process::Process;
pub use self::removal::{Saved, SavedKind};
pub(crate) use self::secrets::{MASK, is_key_file, masked};
pub use self::show::{Shown, show};
use crate::Cause;
use crate::error::causes;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum StrayError {
    #[error("cannot stop the service {}, so nothing was removed: {cause}", unit.display())]
    #[diagnostic(code(failed), help("run `{command}`, and then this command again"))]
    Unit {
        unit: PathBuf,
        cause: String,
        command: String,
    },
    #[error("{0} is still running or was started again, so nothing was removed")]
    #[diagnostic(
        code(conflict),
        help(
            "stop whatever starts it, such as pm2, cron or a desktop app, and run this command again"
        )
    )]
    StillRunning(String),
    #[error("cannot stop the agent, so nothing was removed: {0}")]
    #[diagnostic(
        code(conflict),
        help("run `lnk agent stop`, and then this command again")
    )]
    AgentRuns(String),
    #[error("{} is not a folder", .0.display())]
    #[diagnostic(code(invalid))]
    NotAFolder(PathBuf),
    #[error("{} holds Link's own folders, which no plugin may read", .0.display())]
    #[diagnostic(
        code(denied),
        help("name the workspace itself: the folder with SOUL.md or AGENTS.md")
    )]
    TooWide(PathBuf),
    #[error("found no persona, instructions, memory or skills in {}{left}", folder.display())]
    #[diagnostic(
        code(not_found),
        help(
            "a workspace holds files such as SOUL.md, AGENTS.md and MEMORY.md, or a folder of skills"
        )
    )]
    Empty { folder: PathBuf, left: String },
    #[error("found no {0} outside Link to adopt")]
    #[diagnostic(
        code(not_found),
        help(
            "name its folder with `lnk agent harness adopt FOLDER`, or another harness with --harness"
        )
    )]
    NoneFound(String),
    /// Without the cause's hint, which points to a log that a reader does not write.
    #[error("cannot read {}: {cause}", folder.display())]
    #[diagnostic(code(failed))]
    Unreadable { folder: PathBuf, cause: Cause },
    #[error("cannot list the running processes")]
    #[diagnostic(code(io))]
    Processes(#[from] sysinfo::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}

causes!(StrayError);

/// A command as the user can paste it into a shell.
fn as_root<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    format!("sudo {}", shell_words::join(words))
}
