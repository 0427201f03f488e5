//! OpenClaw's guard against injected memory.
//!
//! It keeps a row for each memory file that the model has edited. The row turns `untrusted`, and
//! the file leaves the prompt, when the model edits it after reading untrusted text, or after
//! anyone else has edited it.

use std::collections::HashSet;
use std::path::Path;

use rusqlite::{Connection, OpenFlags};

const ROWS: &str = "FROM plugin_state_entries WHERE plugin_id = 'core:memory-artifact-provenance'";

/// Opens a database in a folder that cannot be written.
pub fn open_unwritable(path: &Path) -> rusqlite::Result<Connection> {
    // With no log beside it, SQLite would want to make one unless told that nothing writes.
    let is_at_rest = !path.with_extension("sqlite-wal").exists();
    let escaped: String = path
        .as_os_str()
        .as_encoded_bytes()
        .iter()
        .map(|byte| format!("%{byte:02x}"))
        .collect();
    let uri = format!("file:{escaped}?immutable={is_at_rest}");
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    Connection::open_with_flags(uri, flags)
}

/// `None` until OpenClaw has made its database.
pub struct Guard(Option<Connection>);

impl Guard {
    pub fn open(workspace: &Path) -> rusqlite::Result<Self> {
        let path = workspace.with_file_name("state").join("openclaw.sqlite");
        if !path.exists() {
            return Ok(Self(None));
        }
        Self::over(Connection::open_with_flags(
            path,
            OpenFlags::SQLITE_OPEN_READ_WRITE,
        )?)
    }

    /// The files that it distrusts in a state folder that cannot be written.
    pub fn untrusted_in(state: &Path) -> rusqlite::Result<HashSet<String>> {
        open_to_read(state)?
            .map_or(Ok(Self(None)), Self::over)?
            .untrusted()
    }

    fn over(connection: Connection) -> rusqlite::Result<Self> {
        Ok(Self(
            connection
                .table_exists(None, "plugin_state_entries")?
                .then_some(connection),
        ))
    }

    /// The files that it distrusts.
    pub fn untrusted(&self) -> rusqlite::Result<HashSet<String>> {
        let Some(connection) = &self.0 else {
            return Ok(HashSet::new());
        };
        let sql = format!(
            "SELECT value_json ->> 'relativePath' {ROWS} AND value_json ->> 'originClass' = 'untrusted'"
        );
        connection
            .prepare(&sql)?
            .query_map([], |row| row.get(0))?
            .collect()
    }

    /// Must come before Link edits the file, or the model's next edit would condemn it.
    pub fn expect_edit(&self, name: &str) -> rusqlite::Result<()> {
        self.delete(name, "agent")
    }

    /// Only for text that the owner has reviewed.
    pub fn release(&self, name: &str) -> rusqlite::Result<()> {
        self.delete(name, "untrusted")
    }

    fn delete(&self, name: &str, origin: &str) -> rusqlite::Result<()> {
        let sql = format!(
            "DELETE {ROWS} AND value_json ->> 'relativePath' = ? AND value_json ->> 'originClass' = ?"
        );
        self.0
            .iter()
            .try_for_each(|connection| connection.execute(&sql, [name, origin]).map(drop))
    }
}

/// The database of a state folder that cannot be written, if it has one.
pub fn open_to_read(state: &Path) -> rusqlite::Result<Option<Connection>> {
    let path = state.join("state/openclaw.sqlite");
    if !path.exists() {
        return Ok(None);
    }
    open_unwritable(&path).map(Some)
}
