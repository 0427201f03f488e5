//! The chats as an archive holds them: only turns that have ended, and nothing that could run.

use std::io::{self, BufRead, Read, Write};

use jiff::Timestamp;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::{Journal, Outcome, Purpose, Result, Turn, TurnState, TurnTag};
use crate::ChatKey;

/// A message and an answer at their limits, written out as JSON.
const MAX_LINE_BYTES: u64 = 32 << 20;
/// Few, since each may be that large.
const TURNS_PER_READ: usize = 16;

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
        let ids = self.query(sql, [], |row| row.get::<_, i64>(0))?;
        for batch in ids.chunks(TURNS_PER_READ) {
            let sql = "SELECT * FROM turns WHERE id BETWEEN ? AND ? ORDER BY id";
            let turns = self.query(sql, (batch.first(), batch.last()), Turn::from_row)?;
            for turn in turns.into_iter().filter(|it| batch.contains(&it.id)) {
                serde_json::to_writer(&mut out, &Line::from(turn)).map_err(io::Error::from)?;
                writeln!(out)?;
            }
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
        // Otherwise each row writes its pages to a temporary file, and the indexes' again and again.
        let settings = "PRAGMA temp_store = MEMORY; PRAGMA cache_size = -32768";
        self.database.run(|it| it.execute_batch(settings))?;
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

impl From<Turn> for Line {
    fn from(turn: Turn) -> Self {
        Self {
            chat: turn.chat,
            at: turn.at,
            message: turn.message,
            harness: turn.harness,
            new_thread: turn.purpose == Purpose::NewThread,
            outcome: turn.outcome,
        }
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
