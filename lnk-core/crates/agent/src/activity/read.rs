//! Reading one page of the record. It takes as long in a long record as in a short one.

use rusqlite::{Connection, Row, params};

use super::{Cost, Entry, Host, Options, Page, SCHEMA, SecretUse, ToolCall, TurnSummary};
use crate::database::{Database, DatabaseError};
use crate::journal::{Journal, JournalError, TurnState, TurnTag, parsed, time};
use crate::money::Usd;
use crate::versions::{ChangeKind, Versions, VersionsError};
use crate::{Agent, ChatKey};

/// The most turns on one page.
pub const MAX_TURNS: u32 = 1000;
/// A page ends early once it has this many entries that are outside any turn.
const MAX_OUTSIDE: usize = 100;
const MAX_FILES: usize = 1000;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ActivityError {
    #[error("a page of activity has 1 to {MAX_TURNS} turns, not {0}")]
    #[diagnostic(code(invalid))]
    BadCount(u32),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Database(#[from] DatabaseError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Versions(#[from] VersionsError),
}

pub fn page(agent: &Agent, journal: &Journal, options: &Options) -> Result<Page, ActivityError> {
    if !(1..=MAX_TURNS).contains(&options.last) {
        return Err(ActivityError::BadCount(options.last));
    }
    let database = Database::open(agent, &SCHEMA)?;
    let (mut entries, older) = database.run(|connection| select(connection, options))?;
    let versions = Versions::open(agent)?;
    for entry in &mut entries {
        if let Some(turn) = &mut entry.turn
            && let Some(state) = journal.state_of(entry.tag)?
        {
            turn.state = state;
            entry.files = versions.changes(turn.id)?;
            entry.files.sort_by_key(|it| it.kind != ChangeKind::Deleted);
            entry.incomplete |= entry.files.len() > MAX_FILES;
            entry.files.truncate(MAX_FILES);
        }
        add_details(&database, entry)?;
    }
    let first = database.query("SELECT id FROM entries ORDER BY id LIMIT 1", [], |row| {
        row.get::<_, i64>(0)
    })?;
    Ok(Page {
        entries,
        older,
        trimmed: older.is_none() && first.iter().any(|id| *id > 1),
    })
}

/// The page's entries, and the cursor of the next page.
fn select(
    connection: &Connection,
    options: &Options,
) -> rusqlite::Result<(Vec<Entry>, Option<i64>)> {
    let sql = match options.chat {
        Some(_) => "SELECT * FROM entries WHERE id < ? AND chat = ? ORDER BY id DESC",
        None => "SELECT * FROM entries WHERE id < ? AND ? IS NULL ORDER BY id DESC",
    };
    let chat = options.chat.as_ref().map(ChatKey::as_str);
    let mut statement = connection.prepare(sql)?;
    let mut rows = statement.query(params![options.before.unwrap_or(i64::MAX), chat])?;
    let (mut entries, mut turns) = (Vec::<Entry>::new(), 0);
    while let Some(row) = rows.next()? {
        if turns == options.last as usize || entries.len() - turns == MAX_OUTSIDE {
            let older = entries.last().map(|entry| entry.id);
            return Ok((entries, older));
        }
        let entry = read_entry(row)?;
        turns += usize::from(entry.turn.is_some());
        entries.push(entry);
    }
    Ok((entries, None))
}

fn read_entry(row: &Row<'_>) -> rusqlite::Result<Entry> {
    let number = |column| row.get(column).map(i64::unsigned_abs);
    let turn = row.get::<_, Option<i64>>("turn")?.map(|id| {
        Ok::<_, rusqlite::Error>(TurnSummary {
            id,
            asked_by: parsed(row, "asked_by")?,
            message: row.get("message")?,
            harness: row.get("harness")?,
            // Unless the journal knows better: it may have lost the turn to damage.
            state: TurnState::CutOff,
        })
    });
    Ok(Entry {
        id: row.get("id")?,
        tag: TurnTag(row.get("tag")?),
        at: time(row, "at_ms")?,
        until: time(row, "until_ms")?,
        chat: (row.get::<_, Option<String>>("chat")?).and_then(|chat| chat.parse().ok()),
        turn: turn.transpose()?,
        tools: Vec::new(),
        files: Vec::new(),
        hosts: Vec::new(),
        secrets: Vec::new(),
        cost: Cost {
            calls: row.get("calls")?,
            tokens: number("tokens")?,
            usd: Usd(number("nano_usd")?),
            estimated: row.get("estimated")?,
        },
        incomplete: row.get("incomplete")?,
    })
}

fn add_details(database: &Database, entry: &mut Entry) -> Result<(), DatabaseError> {
    let sql = "SELECT * FROM tool_calls WHERE entry = ? ORDER BY number";
    entry.tools = database.query(sql, [entry.id], |row| {
        Ok(ToolCall {
            at: time(row, "at_ms")?,
            name: row.get("name")?,
            arguments: row.get("arguments")?,
            outcome: parsed(row, "outcome")?,
            result: row.get("result")?,
        })
    })?;
    let sql = "SELECT * FROM hosts WHERE entry = ? ORDER BY rowid";
    entry.hosts = database.query(sql, [entry.id], |row| {
        Ok(Host {
            host: row.get("host")?,
            outcome: parsed(row, "outcome")?,
            ambiguous: row.get("ambiguous")?,
        })
    })?;
    let sql = "SELECT * FROM secret_uses WHERE entry = ? ORDER BY rowid";
    entry.secrets = database.query(sql, [entry.id], |row| {
        Ok(SecretUse {
            name: row.get("name")?,
            host: row.get("host")?,
            ambiguous: row.get("ambiguous")?,
        })
    })?;
    Ok(())
}
