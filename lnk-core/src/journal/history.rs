//! The chats as an archive holds them: only turns that have ended, and nothing that could run.

use std::io::{BufRead, Read, Write};

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{ChatKey, Journal, Outcome, Purpose, Result, Turn, TurnState, TurnTag};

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
    /// Writes one turn to a line, as of one moment.
    pub fn write_history(&self, mut out: impl Write) -> Result<()> {
        let connection = self.connection.lock();
        let mut select = connection
            .prepare("SELECT * FROM turns WHERE state NOT IN ('queued', 'running') ORDER BY id")?;
        for turn in select.query_map([], Turn::from_row)? {
            let Turn {
                chat,
                at,
                message,
                harness,
                outcome,
                purpose,
                ..
            } = turn?;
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

    pub fn read_history(&self, mut lines: impl BufRead) -> Result<()> {
        let mut connection = self.connection.lock();
        let transaction = connection.transaction()?;
        let mut text = String::new();
        while (&mut lines).take(MAX_LINE_BYTES).read_line(&mut text)? > 0 {
            let Line {
                chat,
                at,
                message,
                harness,
                new_thread,
                outcome,
            } = serde_json::from_str(&text).map_err(std::io::Error::from)?;
            let state = match outcome.state {
                TurnState::Queued | TurnState::Running => TurnState::CutOff,
                ended => ended,
            };
            let error = outcome.error.map(|error| error.message);
            let sql = "INSERT INTO turns (tag, chat, at_ms, message, state, harness, answer, error, new_thread, transcribed)
                VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 1)";
            let values = params![
                TurnTag::random().0,
                chat.as_str(),
                at.as_millisecond(),
                message,
                <&str>::from(state),
                harness,
                outcome.answer,
                error,
                new_thread
            ];
            transaction.prepare_cached(sql)?.execute(values)?;
            text.clear();
        }
        Ok(transaction.commit()?)
    }
}
