//! The chats as an archive holds them: only turns that have ended, and nothing that could run.

use std::io::{self, BufRead, Read, Write};

use jiff::Timestamp;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::{Journal, Outcome, Purpose, Result, Turn, TurnState, TurnTag};
use crate::ChatKey;

/// A message and an answer at their limits, written out as JSON.
const MAX_LINE_BYTES: u64 = 32 << 20;

#[derive(Serialize, Deserialize)]
struct Line {
    chat: ChatKey,
    at: Timestamp,
    message: Option<String>,
    harness: Option<String>,
    /// Whether the chat starts afresh here.
    #[serde(default)]
    new_thread: bool,
    #[serde(flatten)]
    outcome: Outcome,
}

impl Journal {
    /// Writes one turn to a line: those that had ended when it began.
    pub(crate) fn write_history(&self, mut out: impl Write) -> Result<()> {
        // Read from the table itself, so that damage in it is met before any line is written.
        let sql =
            "SELECT id FROM turns NOT INDEXED WHERE state NOT IN ('queued', 'running') ORDER BY id";
        for id in self.query(sql, [], |row| row.get::<_, i64>(0))? {
            let Some(turn) = self
                .query("SELECT * FROM turns WHERE id = ?", [id], Turn::from_row)?
                .pop()
            else {
                continue;
            };
            let Turn {
                chat,
                at,
                message,
                harness,
                outcome,
                purpose,
                ..
            } = turn;
            writeln!(
                out,
                "{}",
                serde_json::json!(Line {
                    chat,
                    at,
                    message,
                    harness,
                    new_thread: purpose == Purpose::NewThread,
                    outcome
                })
            )?;
        }
        Ok(out.flush()?)
    }

    /// For a journal that is thrown away if this fails.
    pub fn read_history(&self, mut lines: impl BufRead) -> Result<()> {
        let mut next = || {
            let mut text = String::new();
            match (&mut lines).take(MAX_LINE_BYTES).read_line(&mut text)? {
                0 => io::Result::Ok(None),
                _ => Ok(Some(serde_json::from_str::<Line>(&text)?)),
            }
        };
        Ok(self.database.transact(|connection| {
            loop {
                match next() {
                    Ok(Some(line)) => line.insert(connection)?,
                    ended => return Ok(ended.map(drop)),
                }
            }
        })??)
    }
}

impl Line {
    fn insert(self, connection: &Connection) -> rusqlite::Result<()> {
        let state = match self.outcome.state {
            TurnState::Queued | TurnState::Running => TurnState::CutOff,
            ended => ended,
        };
        let sql = "INSERT INTO turns (tag, chat, at_ms, message, state, harness, answer, error, new_thread, transcribed)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 1)";
        let values = params![
            TurnTag::random().0,
            self.chat.as_str(),
            self.at.as_millisecond(),
            self.message,
            <&str>::from(state),
            self.harness,
            self.outcome.answer,
            self.outcome.error.map(|error| error.message),
            self.new_thread
        ];
        connection.prepare_cached(sql)?.execute(values).map(drop)
    }
}
