//! Rebuilding a damaged database from the rows that can still be read.

use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use rusqlite::config::DbConfig;
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, params_from_iter};

use super::{DatabaseError, Schema, failure, in_transaction, is_damage, migrate};
use crate::notices;

const PAGE_BYTES: usize = 4096;
/// Where the header gives the number of pages. Zero means as many as the file has.
const PAGE_COUNT: std::ops::Range<usize> = 28..32;
/// After this many unreadable row ids in a row, the rest of a table counts as lost.
const LONGEST_GAP: i64 = 10_000_000;

/// Rebuilds the file in place, through SQLite's own locks, so that other processes can keep it open.
pub fn repair(
    connection: &mut Connection,
    path: &Path,
    schema: &Schema,
    tidy: &str,
) -> Result<(), DatabaseError> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let turn = fs::File::create(with_suffix(path, ".repair"))?;
    turn.lock()?;

    let now = jiff::Timestamp::now()
        .strftime("%Y%m%dT%H%M%S%.3f")
        .to_string();
    let aside = with_suffix(path, &format!(".damaged-{now}"));
    // Reading a database changes it, so the copy that is set aside is not the one that is read.
    let scratch = tempfile::tempdir_in(folder)?;
    let source = readable_copy(path, scratch.path(), schema)?;
    copy(path, &aside).inspect_err(|_| drop(fs::remove_file(&aside)))?;

    let mut rebuild = || {
        // A connection that has met a bad header does not read it again.
        *connection = Connection::open(path)?;
        reset(connection)?;
        migrate(connection, schema)?;
        in_transaction(connection, |connection| {
            let kept = copy_tables(&source, connection)?;
            connection.execute_batch(tidy).map(|()| kept)
        })
    };
    let kept = rebuild().map_err(|source| failure(path, source))?;
    let notice = format!(
        "{}, which holds {}, was damaged. Link kept what it could read ({}), and some may be missing. The damaged file is now {}.",
        schema.file,
        schema.contents,
        crate::text::count(kept, "record"),
        aside.display(),
    );
    tracing::warn!("{notice}");
    Ok(notices::leave(folder, &notice)?)
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Copies a database with its write-ahead log.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let log = with_suffix(from, "-wal");
    if log.metadata().is_ok_and(|log| log.len() > 0) {
        fs::copy(log, with_suffix(to, "-wal"))?;
    }
    fs::copy(from, to).map(drop)
}

fn readable_copy(
    damaged: &Path,
    scratch: &Path,
    schema: &Schema,
) -> Result<Connection, DatabaseError> {
    let (path, template) = (scratch.join("damaged"), scratch.join("template"));
    let open = || {
        let connection = Connection::open(&path)?;
        // This has SQLite put up with a file that is shorter than its header says.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
        Ok(connection)
    };
    copy(damaged, &path)?;
    if !open()
        .and_then(|it| tables(&it))
        .is_ok_and(|found| !found.is_empty())
    {
        // The first page only says where each table begins, which is the same in a new file.
        Connection::open(&template)
            .and_then(|it| migrate(&it, schema))
            .map_err(|source| failure(&template, source))?;
        let mut page = [0; PAGE_BYTES];
        std::fs::File::open(&template)?.read_exact_at(&mut page, 0)?;
        page[PAGE_COUNT].fill(0);
        copy(damaged, &path)?;
        std::fs::File::options()
            .write(true)
            .open(&path)?
            .write_all_at(&page, 0)?;
    }
    open().map_err(|source| failure(&path, source))
}

/// Empties a database, however damaged.
fn reset(connection: &Connection) -> rusqlite::Result<()> {
    // Keeps the file in WAL mode, if that much can be read.
    tables(connection).ok();
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_RESET_DATABASE, true)?;
    let emptied = connection.execute_batch("VACUUM");
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_RESET_DATABASE, false)?;
    emptied
}

fn tables(connection: &Connection) -> rusqlite::Result<Vec<String>> {
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY rowid";
    connection
        .prepare(sql)?
        .query_map([], |row| row.get(0))?
        .collect()
}

/// Returns how many rows it kept.
fn copy_tables(from: &Connection, to: &Connection) -> rusqlite::Result<usize> {
    tables(to)?
        .iter()
        .map(|table| copy_rows(from, to, table))
        .sum()
}

fn copy_rows(from: &Connection, to: &Connection, table: &str) -> rusqlite::Result<usize> {
    let sql = format!("SELECT rowid, * FROM {table} WHERE rowid >= ? ORDER BY rowid");
    let Ok(mut select) = from.prepare(&sql) else {
        return Ok(0);
    };
    let columns = Vec::from_iter(select.column_names().skip(1)).join("\", \"");
    let slots = vec!["?"; select.column_count() - 1].join(", ");
    let Ok(mut insert) = to.prepare(&format!(
        "INSERT OR IGNORE INTO {table} (\"{columns}\") VALUES ({slots})"
    )) else {
        return Ok(0);
    };

    let (width, mut next, mut gap, mut kept) = (select.column_count(), 0, 0, 0);
    while gap < LONGEST_GAP {
        let mut rows = select.query([next])?;
        loop {
            let row = match rows.next() {
                Ok(Some(row)) => row,
                Ok(None) => return Ok(kept),
                Err(error) if is_damage(&error) => break,
                Err(error) => return Err(error),
            };
            let id: i64 = row.get(0)?;
            if id < next {
                break;
            }
            (next, gap) = (id.saturating_add(1), 0);
            let values = (1..width).map(|column| row.get_ref(column).map(owned));
            match insert.execute(params_from_iter(
                values.collect::<rusqlite::Result<Vec<_>>>()?,
            )) {
                Ok(added) => kept += added,
                Err(error) if is_misfit(&error) => {}
                Err(error) => return Err(error),
            }
        }
        // Longer steps in a longer gap, so that a table that is all gone costs little time.
        let step = 1 + gap / 64;
        (next, gap) = (next.saturating_add(step), gap + step);
    }
    Ok(kept)
}

/// Whether a row was refused for what damage has made of it.
fn is_misfit(error: &rusqlite::Error) -> bool {
    use rusqlite::ErrorCode::{ConstraintViolation, TypeMismatch};
    matches!(
        error.sqlite_error_code(),
        Some(ConstraintViolation | TypeMismatch)
    )
}

fn owned(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Real(number),
        ValueRef::Text(bytes) => Value::Text(String::from_utf8_lossy(bytes).into_owned()),
        ValueRef::Blob(bytes) => Value::Blob(bytes.into()),
    }
}
