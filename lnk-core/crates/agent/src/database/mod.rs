//! Opening, migrating and repairing the agent's SQLite files.

mod salvage;

use std::io;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, ErrorCode, Params, Row, TransactionBehavior};

use crate::Agent;
use crate::sync::Shared;

/// More than a turn uses, so that none is parsed again for the next.
const CACHED_STATEMENTS: usize = 64;

/// One of the agent's databases.
pub struct Schema {
    pub file: &'static str,
    /// What it holds, for a person: "the agent's chats".
    pub contents: &'static str,
    /// Each takes the file from one format to the next; `user_version` counts those taken.
    pub migrations: &'static [&'static str],
    pub durability: Durability,
    pub on_damage: OnDamage,
}

/// What a change outlives once it is committed.
#[derive(Clone, Copy)]
pub enum Durability {
    /// It waits for the disk.
    PowerCut,
    /// A power cut may undo it, until the next change that does wait.
    Kill,
}

impl Durability {
    fn set(self, connection: &Connection) -> rusqlite::Result<()> {
        connection.execute_batch(match self {
            Self::PowerCut => "PRAGMA synchronous = FULL",
            Self::Kill => "PRAGMA synchronous = NORMAL",
        })
    }
}

pub enum OnDamage {
    /// Sets a copy aside, keeps the rows that can be read, and then runs this SQL.
    Salvage(&'static str),
    /// Fails with this advice, for a record whose gaps would grant something.
    Refuse(&'static str),
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum DatabaseError {
    #[error("{} has format {format}, which this lnk does not know", path.display())]
    #[diagnostic(code(unsupported), help("update lnk"))]
    UnknownFormat { path: PathBuf, format: u32 },
    #[error("{} is damaged", path.display())]
    #[diagnostic(code(damaged))]
    Damaged {
        path: PathBuf,
        source: rusqlite::Error,
        #[help]
        advice: &'static str,
    },
    #[error("cannot use {}", path.display())]
    #[diagnostic(code(io))]
    Sqlite {
        path: PathBuf,
        source: rusqlite::Error,
    },
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

pub struct Database {
    path: PathBuf,
    schema: &'static Schema,
    connection: Shared<Connection>,
}

impl Database {
    pub fn open(agent: &Agent, schema: &'static Schema) -> Result<Self, DatabaseError> {
        agent.check_present()?;
        fs_err::create_dir_all(agent.private())?;
        Self::connect(agent.private().join(schema.file), schema)
    }

    /// Another connection, for a long read that must not hold up those who share this one.
    pub(crate) fn reconnect(&self) -> Result<Self, DatabaseError> {
        Self::connect(self.path.clone(), self.schema)
    }

    fn connect(path: PathBuf, schema: &'static Schema) -> Result<Self, DatabaseError> {
        let connection = Connection::open(&path).map_err(|source| failure(&path, source))?;
        connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        let database = Self {
            connection: Shared::new(connection),
            path,
            schema,
        };
        match database.run(|connection| migrate(connection, schema))? {
            format if format as usize == schema.migrations.len() => Ok(database),
            format => Err(DatabaseError::UnknownFormat {
                path: database.path,
                format,
            }),
        }
    }

    /// Runs `work`; and once more, after a repair, if it meets damage.
    pub fn run<T>(
        &self,
        mut work: impl FnMut(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, DatabaseError> {
        let mut connection = self.connection.lock();
        let outcome = match (work(&connection), &self.schema.on_damage) {
            (Err(source), OnDamage::Refuse(advice)) if is_damage(&source) => {
                return Err(DatabaseError::Damaged {
                    path: self.path.clone(),
                    source,
                    advice,
                });
            }
            (Err(error), OnDamage::Salvage(tidy)) if is_damage(&error) => {
                salvage::repair(&mut connection, &self.path, self.schema, tidy)?;
                work(&connection)
            }
            (outcome, _) => outcome,
        };
        outcome.map_err(|source| failure(&self.path, source))
    }

    /// [`run`](Self::run), all or nothing.
    pub fn transact<T>(
        &self,
        mut change: impl FnMut(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, DatabaseError> {
        self.run(|connection| in_transaction(connection, &mut change))
    }

    /// [`run`](Self::run), with [`Durability::Kill`].
    pub fn run_unsynced<T>(
        &self,
        mut change: impl FnMut(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, DatabaseError> {
        self.run(|connection| {
            Durability::Kill.set(connection)?;
            let outcome = change(connection);
            self.schema.durability.set(connection)?;
            outcome
        })
    }

    /// [`transact`](Self::transact), with [`Durability::Kill`].
    pub fn transact_unsynced<T>(
        &self,
        mut change: impl FnMut(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, DatabaseError> {
        self.run_unsynced(|connection| in_transaction(connection, &mut change))
    }

    /// Gives the unsynced changes so far the schema's own durability.
    pub fn sync(&self) -> Result<(), DatabaseError> {
        // A commit waits for the disk only if it has written something.
        self.transact(|connection| {
            connection.pragma_update(None, "user_version", format_of(connection)?)
        })
    }

    pub fn query<T>(
        &self,
        sql: &str,
        values: impl Params + Copy,
        mut read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, DatabaseError> {
        self.run(|connection| {
            connection
                .prepare_cached(sql)?
                .query_map(values, &mut read)?
                .collect()
        })
    }

    /// Returns how many rows changed.
    pub fn execute(&self, sql: &str, values: impl Params + Copy) -> Result<usize, DatabaseError> {
        self.run(|connection| connection.prepare_cached(sql)?.execute(values))
    }
}

fn failure(path: &Path, source: rusqlite::Error) -> DatabaseError {
    DatabaseError::Sqlite {
        path: path.into(),
        source,
    }
}

fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error, rusqlite::Error::Utf8Error(..))
        || matches!(
            error.sqlite_error_code(),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
        )
}

fn in_transaction<T>(
    connection: &Connection,
    change: impl FnOnce(&Connection) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    let transaction =
        rusqlite::Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
    let result = change(&transaction)?;
    transaction.commit()?;
    Ok(result)
}

fn format_of(connection: &Connection) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// Returns the format that the file then has.
fn migrate(connection: &Connection, schema: &Schema) -> rusqlite::Result<u32> {
    schema.durability.set(connection)?;
    let found = format_of(connection)?;
    if found as usize >= schema.migrations.len() {
        return Ok(found);
    }
    connection.pragma_update(None, "journal_mode", "WAL")?;
    in_transaction(connection, |connection| {
        // Another process may have got here first.
        let found = format_of(connection)?;
        for (step, reached) in schema.migrations.iter().zip(1u32..).skip(found as usize) {
            connection.execute_batch(step)?;
            connection.pragma_update(None, "user_version", reached)?;
        }
        format_of(connection)
    })
}
