//! Earlier versions of Home's files.
//!
//! A scan compares Home with an index, copies what is new, and records each difference as a change
//! of the turns that were running. The supervisor scans before and after each turn. Any process may
//! scan or undo, under one file lock, so all of this also works while the agent is stopped.

mod apply;
mod chunks;
mod diff;
mod history;
mod listing;
mod path;
mod plan;
mod scan;
mod store;
#[cfg(test)]
mod tests;
mod trim;
mod version;

pub use self::apply::Applied;
pub use self::diff::{Diff, NoDiff};
pub use self::history::{ChangeKind, FileChange, LogEntry, UnkeptFile};
pub use self::path::HomePath;
pub use self::plan::{Action, Left, Obstacle, Plan, Step};
pub use self::scan::Scanned;
pub use self::store::{Versions, VersionsError};
pub use self::version::NotKept;
