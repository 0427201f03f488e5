//! The journal: every message is written here before it runs, and every answer before it is sent.

mod history;
mod key;
mod seen;
mod turn;

use std::io::{self, Write};
use std::path::PathBuf;

use fs_err as fs;
use jiff::Timestamp;
use rusqlite::{Connection, Params, TransactionBehavior, params};
use serde::Serialize;

pub use self::key::{ChatKey, TurnTag};
pub use self::turn::{Outcome, Turn, TurnState};
use crate::agent::Agent;
use crate::sync::Shared;

/// Each step takes the journal from one format to the next; `user_version` counts those taken.
const MIGRATIONS: [&str; 1] = [include_str!("schema.sql")];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum JournalError {
    #[error("the agent's journal has format {0}, which this lnk does not know")]
    #[diagnostic(help("update lnk"))]
    UnknownFormat(u32),
    #[error("cannot use the agent's journal")]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

type Result<T> = std::result::Result<T, JournalError>;

#[derive(Debug, Serialize)]
pub struct Chat {
    pub key: ChatKey,
    pub turns: u32,
    pub last_at: Timestamp,
}

pub struct Journal {
    connection: Shared<Connection>,
    conversations: PathBuf,
}

impl Journal {
    pub fn open(agent: &Agent) -> Result<Self> {
        agent.make_folders()?;
        let mut connection = Connection::open(agent.private().join("journal.sqlite"))?;
        migrate(&mut connection)?;
        Ok(Self {
            connection: Shared::new(connection),
            conversations: agent.conversations(),
        })
    }

    /// Stores a message, to be run after those before it in its chat.
    pub fn accept(&self, chat: &ChatKey, message: &str) -> Result<i64> {
        self.insert(chat, Some(message), TurnState::Queued, "")
    }

    /// Stores something that Link itself has to say.
    pub fn notice(&self, chat: &ChatKey, text: &str) -> Result<()> {
        self.insert(chat, None, TurnState::Answered, text)?;
        self.transcribe()
    }

    /// The chats that have messages waiting.
    pub fn waiting_chats(&self) -> Result<Vec<ChatKey>> {
        let sql = "SELECT DISTINCT chat FROM turns WHERE state IN ('queued', 'running')";
        self.query(sql, [], |row| turn::parsed(row, "chat"))
    }

    pub fn next_waiting(&self, chat: &ChatKey) -> Result<Option<Turn>> {
        let sql = "SELECT * FROM turns WHERE chat = ? AND state IN ('queued', 'running') ORDER BY id LIMIT 1";
        Ok(self.query(sql, [chat.as_str()], Turn::from_row)?.pop())
    }

    /// Marks a turn as running, so that it can never run twice. False if it was no longer waiting.
    pub fn begin(&self, id: i64, harness: &str) -> Result<bool> {
        let sql =
            "UPDATE turns SET state = 'running', harness = ? WHERE id = ? AND state = 'queued'";
        Ok(self.connection.lock().execute(sql, params![harness, id])? == 1)
    }

    /// Ends a turn that is in state `from`, and returns whether it was.
    pub fn finish(&self, id: i64, from: TurnState, outcome: &Outcome) -> Result<bool> {
        let sql = "UPDATE turns SET state = ?, answer = ?, error = ?, hint = ? WHERE id = ? AND state = ?";
        let error = outcome.error.as_ref();
        let (message, hint) = (
            error.map(|e| &e.message),
            error.and_then(|e| e.hint.as_ref()),
        );
        let values = params![
            <&str>::from(outcome.state),
            outcome.answer,
            message,
            hint,
            id,
            <&str>::from(from)
        ];
        Ok(self.connection.lock().execute(sql, values)? == 1)
    }

    /// Whether that turn has ended without the harness having finished it.
    pub fn was_cut_short(&self, tag: TurnTag) -> Result<bool> {
        let sql =
            "SELECT 1 FROM turns WHERE tag = ? AND state IN ('running', 'cancelled', 'cut_off')";
        Ok(self
            .connection
            .lock()
            .prepare_cached(sql)?
            .exists([tag.0])?)
    }

    pub fn chat_of(&self, tag: TurnTag) -> Result<Option<ChatKey>> {
        let sql = "SELECT chat FROM turns WHERE tag = ?";
        Ok(self
            .query(sql, [tag.0], |row| turn::parsed(row, "chat"))?
            .pop())
    }

    pub fn chats(&self) -> Result<Vec<Chat>> {
        self.query("SELECT * FROM chats ORDER BY last_at_ms DESC", [], |row| {
            let (key, last_at) = (turn::parsed(row, "key")?, turn::time(row, "last_at_ms")?);
            Ok(Chat {
                key,
                turns: row.get("turns")?,
                last_at,
            })
        })
    }

    /// A chat's latest turns, oldest first.
    pub fn latest(&self, chat: &ChatKey, limit: u32) -> Result<Vec<Turn>> {
        let sql = "SELECT * FROM (SELECT * FROM turns WHERE chat = ? ORDER BY id DESC LIMIT ?) ORDER BY id";
        self.query(sql, params![chat.as_str(), limit], Turn::from_row)
    }

    /// Adds the turns that have ended to their chats' files in `Conversations/`.
    pub fn transcribe(&self) -> Result<()> {
        let connection = self.connection.lock();
        let sql = "SELECT * FROM turns WHERE NOT transcribed AND state NOT IN ('queued', 'running') ORDER BY id";
        let ended: rusqlite::Result<Vec<_>> = connection
            .prepare_cached(sql)?
            .query_map([], Turn::from_row)?
            .collect();
        for turn in ended? {
            let path = self.conversations.join(turn.chat.file_name());
            fs::OpenOptions::new()
                .append(true)
                .create(true)
                .open(path)?
                .write_all(turn.to_markdown().as_bytes())?;
            connection.execute("UPDATE turns SET transcribed = 1 WHERE id = ?", [turn.id])?;
        }
        Ok(())
    }

    fn insert(
        &self,
        chat: &ChatKey,
        message: Option<&str>,
        state: TurnState,
        answer: &str,
    ) -> Result<i64> {
        let sql = "INSERT INTO turns (tag, chat, at_ms, message, state, answer) VALUES (?, ?, ?, ?, ?, ?)";
        let now = Timestamp::now().as_millisecond();
        let values = params![
            TurnTag::random().0,
            chat.as_str(),
            now,
            message,
            <&str>::from(state),
            answer
        ];
        Ok(self.connection.lock().prepare_cached(sql)?.insert(values)?)
    }

    fn query<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let connection = self.connection.lock();
        let rows: rusqlite::Result<_> = connection
            .prepare_cached(sql)?
            .query_map(values, read)?
            .collect();
        Ok(rows?)
    }
}

fn migrate(connection: &mut Connection) -> Result<()> {
    let format = |connection: &Connection| {
        connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
    };
    if format(connection)? as usize == MIGRATIONS.len() {
        return Ok(());
    }
    connection.pragma_update(None, "journal_mode", "WAL")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let found = format(&transaction)?;
    let steps = MIGRATIONS
        .get(found as usize..)
        .ok_or(JournalError::UnknownFormat(found))?;
    for (step, reached) in steps.iter().zip(found + 1..) {
        transaction.execute_batch(step)?;
        transaction.pragma_update(None, "user_version", reached)?;
    }
    Ok(transaction.commit()?)
}
