//! Every version of the agent's memory and persona, where no harness can reach it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use jiff::Timestamp;
use link_plugin::asp::RelativeName;
use link_plugin::{carry, files, markdown};
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;

use super::mirror::{Mirror, WITHHELD};
use super::{MAX_DEPTH, MemoryError, files_beneath};
use crate::agent::Agent;

const FORMAT: u32 = 1;
const KEPT_CHANGES: i64 = 1000;
const SCHEMA: &str = "
    CREATE TABLE changes (id INTEGER PRIMARY KEY AUTOINCREMENT, at_ms INTEGER NOT NULL, cause TEXT NOT NULL) STRICT;
    -- A file as a change left it. NULL if the change removed it.
    CREATE TABLE versions (
        path TEXT NOT NULL, change INTEGER NOT NULL, contents BLOB, PRIMARY KEY (path, change)
    ) STRICT;
    CREATE INDEX versions_by_change ON versions (change);
    -- So that the first real change can be undone too.
    INSERT INTO changes VALUES (0, unixepoch() * 1000, 'the beginning');";

/// Each file's contents, by its path in the agent's folder.
type Snapshot = BTreeMap<String, Vec<u8>>;

#[derive(Debug, Serialize)]
pub struct Change {
    pub id: i64,
    pub at: Timestamp,
    pub cause: String,
    pub files: Vec<FileChange>,
}

#[derive(Debug, Serialize)]
pub struct FileChange {
    pub file: String,
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

pub struct History<'a> {
    agent: &'a Agent,
    connection: Connection,
}

impl<'a> History<'a> {
    pub(super) fn open(agent: &'a Agent) -> Result<Self, MemoryError> {
        let connection = Connection::open(agent.private().join("history.sqlite"))?;
        match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => connection.execute_batch(&format!(
                "BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT;"
            ))?,
            FORMAT => {}
            other => return Err(MemoryError::UnknownFormat(other)),
        }
        Ok(Self { agent, connection })
    }

    /// Adds a change, if anything has changed.
    pub fn record(&self, cause: &str) -> Result<(), MemoryError> {
        let (before, now) = (self.snapshot_at(i64::MAX)?, self.snapshot_now()?);
        if before == now {
            return Ok(());
        }
        let transaction = self.connection.unchecked_transaction()?;
        let mut insert = transaction.prepare("INSERT INTO changes (at_ms, cause) VALUES (?, ?)")?;
        let id = insert.insert(params![Timestamp::now().as_millisecond(), cause])?;
        drop(insert);
        for path in differing(&before, &now) {
            transaction.execute(
                "INSERT INTO versions VALUES (?, ?, ?)",
                params![path, id, now.get(path)],
            )?;
        }
        let oldest = id - KEPT_CHANGES;
        transaction.execute("DELETE FROM changes WHERE id < ?", [oldest])?;
        transaction.execute(
            "DELETE FROM versions AS old WHERE change < ?1 AND EXISTS
                (SELECT 1 FROM versions WHERE path = old.path AND change > old.change AND change <= ?1)",
            [oldest],
        )?;
        Ok(transaction.commit()?)
    }

    /// The latest changes, newest first.
    pub fn log(&self, limit: u32) -> Result<Vec<Change>, MemoryError> {
        let mut select = self
            .connection
            .prepare("SELECT id, at_ms, cause FROM changes ORDER BY id DESC LIMIT ?")?;
        let changes = select.query_map([limit], |row| {
            let (id, at) = (
                row.get(0)?,
                Timestamp::from_millisecond(row.get(1)?).unwrap_or_default(),
            );
            Ok(Change {
                id,
                at,
                cause: row.get(2)?,
                files: self.files_of(id)?,
            })
        })?;
        Ok(changes.collect::<Result<_, _>>()?)
    }

    /// Puts every file back as change `id` left it. That is itself a change, which can be undone.
    pub fn restore(&self, id: i64) -> Result<(), MemoryError> {
        let known = self
            .connection
            .query_row("SELECT 1 FROM changes WHERE id = ?", [id], |_| Ok(()));
        known.optional()?.ok_or(MemoryError::NoSuchChange(id))?;
        let (now, then) = (self.snapshot_now()?, self.snapshot_at(id)?);
        for name in differing(&now, &then) {
            let path = self
                .agent
                .folder()
                .join(RelativeName::new(name).map_err(io::Error::other)?);
            match then.get(name) {
                Some(contents) => files::write(&path, contents).map(drop)?,
                // The user's own files stay, to be written in again.
                None if !name.contains('/') => files::write(&path, "").map(drop)?,
                None => files::remove(&path)?,
            }
        }
        self.record(&format!("memory restore {id}"))
    }

    fn files_of(&self, id: i64) -> rusqlite::Result<Vec<FileChange>> {
        let mut select = self.connection.prepare_cached(
            "SELECT path, contents, (SELECT contents FROM versions WHERE path = new.path AND change < ?1
                ORDER BY change DESC LIMIT 1) FROM versions AS new WHERE change = ?1 ORDER BY path",
        )?;
        let text = |bytes: Option<Vec<u8>>| {
            String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
        };
        let files = select.query_map([id], |row| {
            let (after, before) = (text(row.get(1)?), text(row.get(2)?));
            let (added, removed) = (
                markdown::entries(&markdown::without(&after, &before)),
                markdown::entries(&markdown::without(&before, &after)),
            );
            Ok(FileChange {
                file: row.get(0)?,
                added,
                removed,
            })
        })?;
        files.collect()
    }

    fn snapshot_at(&self, id: i64) -> rusqlite::Result<Snapshot> {
        let mut select = self.connection.prepare_cached(
            "SELECT path, contents FROM versions WHERE contents IS NOT NULL AND (path, change) IN
                (SELECT path, max(change) FROM versions WHERE change <= ? GROUP BY path)",
        )?;
        select
            .query_map([id], |row| Ok((row.get(0)?, row.get(1)?)))?
            .collect()
    }

    fn snapshot_now(&self) -> io::Result<Snapshot> {
        let agent = self.agent;
        let mut paths = Vec::new();
        for kind in Mirror::KINDS {
            paths.extend(
                agent
                    .document_names(kind)?
                    .iter()
                    .map(|name| agent.folder().join(name)),
            );
            for harness in agent.names_in(&agent.private().join("mirror"))? {
                paths.extend(files_beneath(
                    &Mirror::of(agent, harness.as_str()).folder(kind),
                    MAX_DEPTH,
                )?);
            }
        }
        paths.extend(files_beneath(&agent.memory(), MAX_DEPTH)?);
        let is_tracked = |path: &PathBuf| {
            path.extension().is_some_and(|end| end == "md") || path.ends_with(WITHHELD)
        };

        let mut snapshot = Snapshot::new();
        for path in BTreeSet::from_iter(paths.into_iter().filter(is_tracked)) {
            if let (Ok(name), Some(contents)) = (
                carry::name_under(agent.folder(), &path),
                files::read(&path)?,
            ) && !contents.is_empty()
            {
                snapshot.insert(name.to_string(), contents);
            }
        }
        Ok(snapshot)
    }
}

fn differing<'a>(a: &'a Snapshot, b: &'a Snapshot) -> BTreeSet<&'a String> {
    a.keys()
        .chain(b.keys())
        .filter(|path| a.get(*path) != b.get(*path))
        .collect()
}
