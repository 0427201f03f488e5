//! An agent as one file: a `.tar.gz` with no secret and no program in it.

pub mod grants;
pub mod pack;
pub mod staged;
pub mod unpack;

use std::io;
use std::path::{Component, Path};

pub use self::pack::Exported;
pub use self::staged::Staged;
use crate::journal::JournalError;
use crate::unpack::{Limits, UnpackError};

/// The archive's first entry, which holds its format.
const LABEL: &str = "link-agent.json";
const FORMAT: u64 = 1;
pub const CHATS: &str = "chats.jsonl";
pub const SETTINGS: &str = "agent.toml";
/// Programs' homes, which may hold their secrets.
const HOMES: [&str; 2] = ["Harnesses", "Tools"];
const NOT_IN_A_FORK: [&str; 2] = ["Conversations", "Home"];
const LIMITS: Limits = Limits {
    bytes: 8 << 30,
    entries: 500_000,
};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ArchiveError {
    #[error("it is not an agent that `lnk agent export` wrote")]
    #[diagnostic(code(invalid))]
    NotAnAgent,
    #[error("the archive has format {0}, which this lnk does not know")]
    #[diagnostic(code(unsupported), help("update lnk"))]
    UnknownFormat(u64),
    #[error("this lnk cannot read its agent.toml: {0}")]
    #[diagnostic(code(invalid), help("if a newer lnk wrote the archive, update lnk"))]
    Settings(String),
    #[error("the archive holds {0:?}, which has no place in an agent's folder")]
    #[diagnostic(code(denied))]
    Misplaced(String),
    #[error("the agent is larger than an archive's limit of 8 GiB and 500,000 files")]
    #[diagnostic(code(limit_reached), help("move large files out of its Home first"))]
    TooLarge,
    #[error(transparent)]
    #[diagnostic(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

impl From<UnpackError> for ArchiveError {
    fn from(error: UnpackError) -> Self {
        match error {
            UnpackError::Refused(name) => Self::Misplaced(name.to_string_lossy().into()),
            UnpackError::TooLarge => Self::TooLarge,
            UnpackError::Io(error) => Self::Io(error),
        }
    }
}

/// Whether a name may lie at the top of an archive. Some file systems ignore case.
fn may_travel(name: &str) -> bool {
    name.is_ascii()
        && !name.starts_with('.')
        && !HOMES.iter().any(|home| name.eq_ignore_ascii_case(home))
}

/// Whether a link at `path` leads only to somewhere in Home. It may climb first, but not after it
/// has gone down, since what it went down into could be another link.
fn stays_in_home(path: &Path, target: &Path) -> bool {
    let climbs = target
        .components()
        .take_while(|part| *part == Component::ParentDir)
        .count();
    let only_descends = target
        .components()
        .skip(climbs)
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    path.strip_prefix("Home")
        .is_ok_and(|inside| only_descends && climbs < inside.iter().count())
}
