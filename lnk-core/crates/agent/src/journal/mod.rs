//! The journal: every message is written here before it runs, and every answer before it is sent.

mod history;
mod message;
mod notices;
mod outbox;
mod part;
mod parts;
mod seen;
mod tag;
mod turn;

use std::io::{self, Write};
use std::path::PathBuf;

use fs_err as fs;
use jiff::Timestamp;
use rusqlite::{Connection, Params, params};
use serde::Serialize;

pub use self::message::{Attachment, Message, Purpose};
pub use self::outbox::{Button, Content, OutboxItem, OutgoingMessage, SEND_FILE};
pub use self::part::{Part, Wait};
pub use self::parts::Edited;
pub use self::tag::TurnTag;
pub use self::turn::{Outcome, StopReason, Turn, TurnState};
pub(crate) use self::turn::{parsed, time};
use crate::database::{Database, DatabaseError, Durability, OnDamage, Schema};
use crate::folder::JOURNAL;
use crate::sync::Shared;
use crate::{Agent, ChatKey};

static SCHEMA: Schema = Schema {
    file: JOURNAL,
    contents: "the agent's chats",
    migrations: &[
        include_str!("schema.sql"),
        include_str!("phone.sql"),
        include_str!("undo.sql"),
    ],
    durability: Durability::PowerCut,
    on_damage: OnDamage::Salvage(include_str!("salvaged.sql")),
};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum JournalError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Database(#[from] DatabaseError),
    #[error(transparent)]
    #[diagnostic(code(io))]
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
    database: Database,
    conversations: PathBuf,
    transcribing: Shared<()>,
}

impl Journal {
    pub fn open(agent: &Agent) -> Result<Self> {
        agent.make_folders()?;
        Ok(Self {
            database: Database::open(agent, &SCHEMA)?,
            conversations: agent.conversations(),
            transcribing: Shared::default(),
        })
    }

    /// Stores a message, to be dealt with after those before it in its chat. `None` if its source
    /// is known.
    pub fn accept(&self, message: &Message, purpose: Purpose) -> Result<Option<i64>> {
        let sql = "INSERT INTO turns (tag, at_ms, state, chat, message, source, reply_to, quiet, attachments, new_thread, is_undo)
            VALUES (?, ?, 'queued', ?, ?, ?, ?, ?, ?, ?, ?)";
        let values = params![
            TurnTag::random().0,
            Timestamp::now().as_millisecond(),
            message.chat.as_str(),
            message.text,
            message.source,
            message.reply_to.as_ref().map(ChatKey::as_str),
            message.quiet,
            serde_json::json!(message.attachments).to_string(),
            purpose == Purpose::NewThread,
            purpose == Purpose::Undo,
        ];
        Ok(self
            .database
            .run(|connection| insert_once(connection, sql, values))?)
    }

    /// Stores a message of Link's own, unasked or in answer to `asked`. `None` if
    /// `source` is known.
    pub fn record_outgoing(
        &self,
        message: &OutgoingMessage,
        asked: Option<&str>,
        source: Option<&str>,
    ) -> Result<Option<i64>> {
        let stored = self.database.transact(|connection| {
            let stored = record(connection, message, asked, source)?;
            stored
                .map(|id| outbox::enqueue(connection, message).map(|()| id))
                .transpose()
        })?;
        self.transcribe_or_warn();
        Ok(stored)
    }

    pub fn by_source(&self, source: &str) -> Result<Option<Turn>> {
        Ok(self
            .query(
                "SELECT * FROM turns WHERE source = ?",
                [source],
                Turn::from_row,
            )?
            .pop())
    }

    pub fn turn(&self, id: i64) -> Result<Turn> {
        let sql = "SELECT * FROM turns WHERE id = ?";
        Ok(self.database.run(|connection| {
            connection
                .prepare_cached(sql)?
                .query_row([id], Turn::from_row)
        })?)
    }

    /// For an id that a user gave.
    pub fn find(&self, id: i64) -> Result<Option<Turn>> {
        Ok(self
            .query("SELECT * FROM turns WHERE id = ?", [id], Turn::from_row)?
            .pop())
    }

    pub fn amend(&self, id: i64, message: &str) -> Result<()> {
        self.database.execute(
            "UPDATE turns SET message = ? WHERE id = ?",
            params![message, id],
        )?;
        Ok(())
    }

    /// The chat's turns that are running or waiting to.
    pub fn waiting(&self, chat: &ChatKey) -> Result<Vec<i64>> {
        let sql =
            "SELECT id FROM turns WHERE chat = ? AND state IN ('queued', 'running') ORDER BY id";
        self.query(sql, [chat.as_str()], |row| row.get(0))
    }

    /// The chats that have messages waiting.
    pub fn waiting_chats(&self) -> Result<Vec<ChatKey>> {
        let sql = "SELECT DISTINCT chat FROM turns WHERE state IN ('queued', 'running')";
        self.query(sql, [], |row| turn::parsed(row, "chat"))
    }

    /// How many turns are queued, and how many running.
    pub fn count_open(&self) -> Result<[u32; 2]> {
        let sql = "SELECT count(*) FILTER (WHERE state = 'queued'), count(*) FILTER (WHERE state = 'running')
            FROM turns WHERE state IN ('queued', 'running')";
        let mut counts = self.query(sql, [], |row| Ok([row.get(0)?, row.get(1)?]))?;
        Ok(counts.pop().unwrap_or_default())
    }

    pub fn next_waiting(&self, chat: &ChatKey) -> Result<Option<Turn>> {
        let sql = "SELECT * FROM turns WHERE chat = ? AND state IN ('queued', 'running') ORDER BY id LIMIT 1";
        Ok(self.query(sql, [chat.as_str()], Turn::from_row)?.pop())
    }

    /// Marks a turn as running, so that it can never run twice. False if it was no longer waiting.
    pub fn begin(&self, id: i64, harness: &str) -> Result<bool> {
        let sql =
            "UPDATE turns SET state = 'running', harness = ? WHERE id = ? AND state = 'queued'";
        Ok(self.database.execute(sql, params![harness, id])? == 1)
    }

    /// Ends a turn that is in state `from`, and returns whether it was. Its `reply` is stored in the
    /// same step, so that there is never one without the other.
    pub fn finish(
        &self,
        turn: &Turn,
        from: TurnState,
        outcome: &Outcome,
        reply: Option<&OutgoingMessage>,
    ) -> Result<bool> {
        let sql = "UPDATE turns SET state = ?, answer = ?, error = ?, hint = ? WHERE id = ? AND state = ?";
        let error = outcome.error.as_ref();
        let (message, hint) = (
            error.map(|e| &e.message),
            error.and_then(|e| e.remedy.as_ref().map(ToString::to_string)),
        );
        let values = params![
            <&str>::from(outcome.state),
            outcome.answer,
            message,
            hint,
            turn.id,
            <&str>::from(from)
        ];
        let finished = self.database.transact(|connection| {
            let finished = connection.prepare_cached(sql)?.execute(values)? == 1;
            if let Some(reply) = reply.filter(|_| finished) {
                if reply.chat != turn.chat {
                    record(connection, reply, None, None)?;
                }
                outbox::enqueue(connection, reply)?;
            }
            Ok(finished)
        })?;
        self.transcribe_or_warn();
        Ok(finished)
    }

    /// Whether that turn has ended without the harness having finished it.
    pub fn was_cut_short(&self, tag: TurnTag) -> Result<bool> {
        let sql =
            "SELECT 1 FROM turns WHERE tag = ? AND state IN ('running', 'cancelled', 'cut_off')";
        Ok(!self.query(sql, [tag.0], |_| Ok(()))?.is_empty())
    }

    pub(crate) fn state_of(&self, tag: TurnTag) -> Result<Option<TurnState>> {
        let sql = "SELECT state FROM turns WHERE tag = ?";
        Ok(self.query(sql, [tag.0], |row| parsed(row, "state"))?.pop())
    }

    /// When the chat's `last` messages came, oldest first.
    pub fn message_times(&self, chat: &ChatKey, last: u32) -> Result<Vec<jiff::Timestamp>> {
        let sql = "SELECT at_ms FROM turns WHERE chat = ? AND harness NOT NULL
                   ORDER BY id DESC LIMIT ?";
        let values = params![chat.as_str(), last];
        let mut times = self.query(sql, values, |row| turn::time(row, "at_ms"))?;
        times.reverse();
        Ok(times)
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

    /// The latest answered turns that hold all of `words`, in any case of ASCII.
    pub fn search(&self, words: &[&str], limit: u32) -> Result<Vec<Turn>> {
        let sql = "SELECT * FROM turns WHERE state = 'answered' AND NOT EXISTS
            (SELECT 1 FROM json_each(?) WHERE NOT instr(lower(concat(message, ' ', answer)), lower(value)))
            ORDER BY id DESC LIMIT ?";
        let words = serde_json::json!(words).to_string();
        let database = self.database.reconnect()?;
        Ok(database.query(sql, params![words, limit], Turn::from_row)?)
    }

    /// A chat's latest turns, oldest first.
    pub fn latest(&self, chat: &ChatKey, limit: u32) -> Result<Vec<Turn>> {
        self.before(chat, i64::MAX, limit)
    }

    /// A chat's last turns before turn `id`, oldest first.
    pub fn before(&self, chat: &ChatKey, id: i64, limit: u32) -> Result<Vec<Turn>> {
        let sql = "SELECT * FROM (SELECT * FROM turns WHERE chat = ? AND id < ? ORDER BY id DESC LIMIT ?) ORDER BY id";
        self.query(sql, params![chat.as_str(), id, limit], Turn::from_row)
    }

    /// What is not written now is written with the next turn.
    fn transcribe_or_warn(&self) {
        if let Err(error) = self.transcribe() {
            tracing::warn!("{}", link_plugin::describe(&error));
        }
    }

    /// Adds the turns that have ended to their chats' files in `Conversations/`.
    fn transcribe(&self) -> Result<()> {
        let sql = "SELECT * FROM turns WHERE NOT transcribed AND state NOT IN ('queued', 'running') ORDER BY id";
        let _only = self.transcribing.lock();
        for turn in self.query(sql, [], Turn::from_row)? {
            let path = self.conversations.join(turn.chat.file_name());
            fs::OpenOptions::new()
                .append(true)
                .create(true)
                .open(path)?
                .write_all(turn.to_markdown().as_bytes())?;
            // As that file is not synced either.
            self.database.run_unsynced(|connection| {
                let sql = "UPDATE turns SET transcribed = 1 WHERE id = ?";
                connection.prepare_cached(sql)?.execute([turn.id])
            })?;
        }
        Ok(())
    }

    fn query<T>(
        &self,
        sql: &str,
        values: impl Params + Copy,
        read: impl FnMut(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.database.query(sql, values, read)?)
    }
}

fn record(
    connection: &Connection,
    message: &OutgoingMessage,
    asked: Option<&str>,
    source: Option<&str>,
) -> rusqlite::Result<Option<i64>> {
    let sql = "INSERT INTO turns (tag, at_ms, state, chat, message, answer, source) VALUES (?, ?, 'answered', ?, ?, ?, ?)";
    let now = Timestamp::now().as_millisecond();
    insert_once(
        connection,
        sql,
        params![
            TurnTag::random().0,
            now,
            message.chat.as_str(),
            asked,
            message.text,
            source
        ],
    )
}

fn insert_once(
    connection: &Connection,
    insert: &str,
    values: impl Params,
) -> rusqlite::Result<Option<i64>> {
    let sql = format!("{insert} ON CONFLICT (source) DO NOTHING");
    let inserted = connection.prepare_cached(&sql)?.execute(values)? == 1;
    Ok(inserted.then(|| connection.last_insert_rowid()))
}
