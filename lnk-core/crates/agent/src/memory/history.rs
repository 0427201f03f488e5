//! Every version of the agent's memory and persona, where no harness can reach it.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Component, Path};

use jiff::Timestamp;
use link_plugin::{describe, files};
use rusqlite::{Connection, OptionalExtension, params};

use super::change::{Change, Snapshot, diff};
use super::listing::{Listing, is_copy};
use super::{MemoryError, legacy};
use crate::Agent;
use crate::database::{Database, Durability, OnDamage, Schema};

const KEPT_CHANGES: i64 = 1000;
static SCHEMA: Schema = Schema {
    file: "history.sqlite",
    contents: "the earlier versions of the agent's memory and persona",
    migrations: &MIGRATIONS,
    durability: Durability::PowerCut,
    // Every file is read again, since its latest version may be among what was lost.
    on_damage: OnDamage::Salvage(
        "INSERT OR REPLACE INTO files SELECT path, NULL FROM versions UNION SELECT path, NULL FROM files;
        INSERT OR IGNORE INTO changes SELECT change, unixepoch() * 1000, 'lost to damage' FROM versions;",
    ),
};
const MIGRATIONS: [&str; 2] = [
    "CREATE TABLE changes (id INTEGER PRIMARY KEY AUTOINCREMENT, at_ms INTEGER NOT NULL, cause TEXT NOT NULL) STRICT;
    -- A file as a change left it. NULL if the change removed it.
    CREATE TABLE versions (
        path TEXT NOT NULL, change INTEGER NOT NULL, contents BLOB, PRIMARY KEY (path, change)
    ) STRICT;
    CREATE INDEX versions_by_change ON versions (change);
    -- So that the first real change can be undone too.
    INSERT INTO changes VALUES (0, unixepoch() * 1000, 'the beginning');",
    "-- The files that may exist. One that still has this revision need not be read again.
    CREATE TABLE files (path TEXT PRIMARY KEY, revision TEXT) STRICT;
    INSERT INTO files SELECT DISTINCT path, NULL FROM versions;",
];

pub struct History<'a> {
    agent: &'a Agent,
    database: Database,
}

/// What a look at the agent's folder found.
pub(super) struct Captured {
    /// The change that was added, if anything had changed.
    pub change: Option<i64>,
    /// The files that cannot be read, each with the cause.
    pub unreadable: BTreeMap<String, String>,
}

impl<'a> History<'a> {
    pub(super) fn open(agent: &'a Agent) -> Result<Self, MemoryError> {
        let database = Database::open(agent, &SCHEMA)?;
        Ok(Self { agent, database })
    }

    /// Adds a change, if anything has changed.
    pub fn record(&self, cause: &str) -> Result<(), MemoryError> {
        self.capture(cause).map(drop)
    }

    pub(super) fn capture(&self, cause: &str) -> Result<Captured, MemoryError> {
        let listing = Listing::of(self.agent)?;
        let capture = |database: &Connection| self.capture_in(database, &listing, cause);
        Ok(self.database.transact(capture)?)
    }

    /// The latest changes, newest first.
    pub fn log(&self, limit: u32) -> Result<Vec<Change>, MemoryError> {
        self.with_database(|database| {
            let sql = "SELECT id, at_ms, cause FROM changes ORDER BY id DESC LIMIT ?";
            let mut select = database.prepare(sql)?;
            let changes = select.query_map([limit], |row| {
                let id = row.get(0)?;
                let paths = paths(database, "SELECT path FROM versions WHERE change = ?", id)?;
                let before = texts_at(database, &paths, id - 1)?;
                Ok(Change {
                    id,
                    at: Timestamp::from_millisecond(row.get(1)?).unwrap_or_default(),
                    cause: row.get(2)?,
                    files: diff(&before, &texts_at(database, &paths, id)?),
                })
            })?;
            changes.collect()
        })
    }

    /// Every file as change `id` left it.
    pub(super) fn snapshot(&self, id: i64) -> Result<Snapshot, MemoryError> {
        self.find("SELECT id FROM changes WHERE id = ?", id)?
            .ok_or(MemoryError::NoSuchChange(id))?;
        let mut snapshot = self.with_database(|database| {
            let sql = "SELECT DISTINCT path FROM versions WHERE change <= ?";
            texts_at(database, &paths(database, sql, id)?, id)
        })?;
        let is_plain = |part: Component<'_>| matches!(part, Component::Normal(_));
        snapshot.retain(|name, _| Path::new(name).components().all(is_plain));
        legacy::migrate_snapshot(&mut snapshot);
        Ok(snapshot)
    }

    pub(super) fn last(&self) -> Result<i64, MemoryError> {
        self.previous(i64::MAX)
    }

    pub(super) fn previous(&self, id: i64) -> Result<i64, MemoryError> {
        let sql = "SELECT id FROM changes WHERE id < ? ORDER BY id DESC LIMIT 1";
        self.find(sql, id)?.ok_or(MemoryError::NothingBefore(id))
    }

    /// The last text of the file that could be read.
    pub(super) fn last_good(&self, name: &str) -> Result<String, MemoryError> {
        // Editors empty a file before they write it, and the history may have caught it so.
        const SAVE_MS: i64 = 5000;
        let sql = "SELECT change FROM versions JOIN changes ON id = change
            WHERE path = ? AND contents IS NULL AND abs(at_ms - ?) < ? ORDER BY change DESC";
        let saved = self
            .agent
            .folder()
            .join(name)
            .metadata()
            .and_then(|file| file.modified());
        let saved = saved
            .ok()
            .and_then(|time| Timestamp::try_from(time).ok())
            .map(Timestamp::as_millisecond);
        self.with_database(|database| {
            let emptied =
                database.query_row(sql, (name, saved, SAVE_MS), |row| row.get::<_, i64>(0));
            match (text_at(database, name, i64::MAX)?, emptied.optional()?) {
                (text, Some(change)) if text.is_empty() => text_at(database, name, change - 1),
                (text, _) => Ok(text),
            }
        })
    }

    fn find(&self, sql: &str, id: i64) -> Result<Option<i64>, MemoryError> {
        self.with_database(|database| database.query_row(sql, [id], |row| row.get(0)).optional())
    }

    fn capture_in(
        &self,
        database: &Connection,
        listing: &Listing,
        cause: &str,
    ) -> rusqlite::Result<Captured> {
        let mut select = database.prepare("SELECT path, revision FROM files")?;
        let known = select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mut known: HashMap<String, Option<String>> = known.collect::<Result<_, _>>()?;
        let (mut unreadable, mut versions) = (listing.obstacles.clone(), Vec::new());

        for name in &listing.files {
            let path = self.agent.folder().join(name);
            let (old, mut revision) = (known.remove(name), files::revision([&path]));
            if revision.is_some() && old.as_ref() == Some(&revision) {
                continue;
            }
            let contents = self.read(name);
            // Bytes that are not text are kept too, so that nothing the owner wrote is lost.
            if let Ok(contents) = &contents
                && version_differs(database, name, contents)?
            {
                versions.push((name.clone(), contents.clone()));
            }
            if let Err(error) = contents.and_then(|contents| files::decode(contents, &path)) {
                unreadable.insert(name.clone(), describe(&error));
                revision = None;
            }
            if old.as_ref() != Some(&revision) {
                let sql = "INSERT OR REPLACE INTO files VALUES (?, ?)";
                database.execute(sql, params![name, revision])?;
            }
        }
        for name in known.into_keys() {
            let mut above = Path::new(&name).ancestors().filter_map(Path::to_str);
            if let Some(cause) = above.find_map(|path| listing.obstacles.get(path)) {
                unreadable.insert(name, cause.clone());
                continue;
            }
            database.execute("DELETE FROM files WHERE path = ?", [&name])?;
            if version_differs(database, &name, &[])? {
                versions.push((name, Vec::new()));
            }
        }
        let change = (!versions.is_empty()).then(|| insert(database, cause, &versions));
        Ok(Captured {
            change: change.transpose()?,
            unreadable,
        })
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        if !is_copy(name) {
            self.agent.check_size(name)?;
        }
        Ok(files::read(&self.agent.folder().join(name))?.unwrap_or_default())
    }

    fn with_database<T>(
        &self,
        work: impl FnMut(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, MemoryError> {
        Ok(self.database.run(work)?)
    }
}

/// Adds a change, and drops what only the changes that are now too old need.
fn insert(
    database: &Connection,
    cause: &str,
    versions: &[(String, Vec<u8>)],
) -> rusqlite::Result<i64> {
    let mut insert = database.prepare("INSERT INTO changes (at_ms, cause) VALUES (?, ?)")?;
    let id = insert.insert(params![Timestamp::now().as_millisecond(), cause])?;
    for (path, contents) in versions {
        let sql = "INSERT INTO versions VALUES (?, ?, nullif(?, x''))";
        database.execute(sql, params![path, id, contents])?;
    }
    let oldest = id - KEPT_CHANGES;
    database.execute("DELETE FROM changes WHERE id < ?", [oldest])?;
    database.execute(
        "DELETE FROM versions AS old WHERE change < ?1 AND EXISTS
            (SELECT 1 FROM versions WHERE path = old.path AND change > old.change AND change <= ?1)",
        [oldest],
    )?;
    Ok(id)
}

/// Whether `contents` differ from the file's latest version.
fn version_differs(database: &Connection, path: &str, contents: &[u8]) -> rusqlite::Result<bool> {
    let sql = "SELECT ?2 != coalesce(
        (SELECT contents FROM versions WHERE path = ?1 ORDER BY change DESC LIMIT 1), x'')";
    let mut select = database.prepare_cached(sql)?;
    select.query_row(params![path, contents], |row| row.get(0))
}

fn paths(database: &Connection, sql: &str, id: i64) -> rusqlite::Result<Vec<String>> {
    let mut select = database.prepare_cached(sql)?;
    select.query_map([id], |row| row.get(0))?.collect()
}

fn texts_at(database: &Connection, paths: &[String], id: i64) -> rusqlite::Result<Snapshot> {
    let text = |path: &String| Ok((path.clone(), text_at(database, path, id)?));
    paths.iter().map(text).collect()
}

/// The file's last version up to change `id` that is text.
fn text_at(database: &Connection, path: &str, id: i64) -> rusqlite::Result<String> {
    let sql = "SELECT contents FROM versions WHERE path = ? AND change <= ? ORDER BY change DESC";
    let mut select = database.prepare_cached(sql)?;
    for contents in select.query_map(params![path, id], |row| row.get::<_, Option<Vec<u8>>>(0))? {
        if let Ok(text) = files::decode(contents?.unwrap_or_default(), path.as_ref()) {
            return Ok(text);
        }
    }
    Ok(String::new())
}
