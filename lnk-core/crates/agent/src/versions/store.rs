//! The database that holds the versions, and its limits.

use std::io;

use rusqlite::Params;

use crate::Agent;
use crate::database::{Database, DatabaseError, Durability, OnDamage, Schema};
use crate::journal::JournalError;

static SCHEMA: Schema = Schema {
    file: "versions.sqlite",
    contents: "earlier versions of Home's files",
    migrations: &[include_str!("schema.sql")],
    // No turn waits for the disk, except where `Scanned::begin_turn` has new copies to save.
    durability: Durability::Kill,
    // Half an index would show files as new, so the next scan starts afresh.
    on_damage: OnDamage::Salvage("DELETE FROM folders; DELETE FROM entries"),
};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum VersionsError {
    #[error("no turn has changed a file in Home")]
    #[diagnostic(code(not_found), help("`lnk agent files log` shows every change"))]
    NothingToUndo,
    #[error("Link has no record of a file that turn {0} changed in Home")]
    #[diagnostic(code(not_found), help("`lnk agent files log` shows every change"))]
    NoChanges(i64),
    #[error("there is no turn {0}")]
    #[diagnostic(code(not_found), help("`lnk agent files log` shows every change"))]
    NoSuchTurn(i64),
    #[error("Link has no such version of {0}")]
    #[diagnostic(
        code(not_found),
        help(
            "a path starts at Home, as in notes/todo.md; `lnk agent files log` shows every change"
        )
    )]
    NoVersion(String),
    #[error("{0} is not inside the agent's Home")]
    #[diagnostic(
        code(invalid),
        help(
            "a path starts at Home, as in notes/todo.md; Link keeps no versions of shared folders"
        )
    )]
    OutsideHome(String),
    #[error("Home has more than {0} files and folders, which is too many to keep versions of")]
    #[diagnostic(
        code(limit_reached),
        help("move some out, and let the agent into them with `lnk agent share add`")
    )]
    TooManyFiles(usize),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Database(#[from] DatabaseError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

pub(super) type Result<T> = std::result::Result<T, VersionsError>;

/// docs/undo.md states these.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub file_bytes: u64,
    /// For the copies of the files that Home has now.
    pub home_bytes: u64,
    /// More than twice that, so that replacing every file can be undone.
    pub store_bytes: u64,
    pub entries: usize,
}

const LIMITS: Limits = Limits {
    file_bytes: 100 << 20,
    home_bytes: 1_000_000_000,
    store_bytes: 2_200_000_000,
    entries: 500_000,
};

pub struct Versions {
    pub(super) agent: Agent,
    pub(super) database: Database,
    pub(super) limits: Limits,
}

impl Versions {
    pub fn open(agent: &Agent) -> Result<Self> {
        let database = Database::open(agent, &SCHEMA)?;
        database
            .run(|connection| connection.execute_batch("PRAGMA journal_size_limit = 4194304"))?;
        Ok(Self {
            agent: agent.clone(),
            database,
            limits: LIMITS,
        })
    }

    /// The one number that a query gives, if it gives one.
    pub(super) fn number(&self, sql: &str, values: impl Params + Copy) -> Result<Option<i64>> {
        let mut rows: Vec<Option<i64>> = self.database.query(sql, values, |row| row.get(0))?;
        Ok(rows.pop().flatten())
    }
}
