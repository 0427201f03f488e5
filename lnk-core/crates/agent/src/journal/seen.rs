//! How much of each chat each harness knows.

use link_plugin::asp::Exchange;
use rusqlite::{Connection, Rows, params};

use super::{Journal, Result, Turn};
use crate::ChatKey;

/// The turns of a chat that a harness does not know.
pub struct Missed {
    /// The latest of them, oldest first.
    pub exchanges: Vec<Exchange>,
    /// How many more there are.
    pub older: usize,
}

impl Missed {
    fn read(mut rows: Rows<'_>, mut room: usize) -> rusqlite::Result<Self> {
        let (mut missed, longest) = (
            Self {
                exchanges: Vec::new(),
                older: 0,
            },
            room / 2,
        );
        while let Some(row) = rows.next()? {
            if missed.older == 0 {
                let (message, answer) = (
                    shortened(row.get(2)?, longest),
                    shortened(row.get(3)?, longest),
                );
                if let Some(left) = room.checked_sub(message.len() + answer.len()) {
                    missed.exchanges.push(Exchange {
                        turn: row.get(0)?,
                        at: row.get(1)?,
                        message,
                        answer,
                    });
                    room = left;
                    continue;
                }
            }
            missed.older += 1;
        }
        missed.exchanges.reverse();
        Ok(missed)
    }
}

impl Journal {
    /// The latest answered turns of the chat's thread that `harness` has missed, in about `room` bytes.
    pub fn missed(&self, harness: &str, chat: &ChatKey, room: usize) -> Result<Missed> {
        let sql = "SELECT id, at_ms / 1000, message, answer FROM turns
            WHERE chat = ?2 AND state = 'answered' AND harness IS NOT NULL AND id > ?3
                AND id > coalesce((SELECT turn FROM seen WHERE harness = ?1 AND chat = ?2), 0)
            ORDER BY id DESC";
        let start = self.thread_start(chat)?.unwrap_or(0);
        Ok(self.database.run(|connection| {
            let mut select = connection.prepare_cached(sql)?;
            Missed::read(select.query(params![harness, chat.as_str(), start])?, room)
        })?)
    }

    /// The name by which harnesses know the chat's conversation, which `/new` changes.
    pub fn thread(&self, chat: &ChatKey) -> Result<String> {
        Ok(self
            .thread_start(chat)?
            .map_or_else(|| chat.to_string(), |turn| format!("{chat}#{turn}")))
    }

    pub(super) fn thread_start(&self, chat: &ChatKey) -> Result<Option<i64>> {
        let sql = "SELECT id FROM turns INDEXED BY thread_starts WHERE chat = ? AND new_thread AND state = 'answered' ORDER BY id DESC LIMIT 1";
        Ok(self.query(sql, [chat.as_str()], |row| row.get(0))?.pop())
    }

    /// Notes that `harness` knows the chat up to that turn.
    pub fn mark_seen(&self, harness: &str, chat: &ChatKey, turn: i64) -> Result<()> {
        let mark = |connection: &Connection| mark(connection, harness, chat, turn);
        Ok(self.database.run(mark)?)
    }

    /// The same for a turn that is about to [finish](Self::finish), which syncs both changes.
    pub fn mark_answered(&self, harness: &str, turn: &Turn) -> Result<()> {
        let mark = |connection: &Connection| mark(connection, harness, &turn.chat, turn.id);
        Ok(self.database.run_unsynced(mark)?)
    }

    /// The last turn of each chat that `harness` knows.
    pub fn seen(&self, harness: &str) -> Result<Vec<(ChatKey, i64)>> {
        let sql = "SELECT chat, turn FROM seen WHERE harness = ?";
        self.query(sql, [harness], |row| {
            Ok((super::turn::parsed(row, "chat")?, row.get("turn")?))
        })
    }

    pub fn forget_seen(&self, harness: &str) -> Result<()> {
        self.database
            .execute("DELETE FROM seen WHERE harness = ?", [harness])?;
        Ok(())
    }

    pub fn last_answered_by(&self, harness: &str) -> Result<Option<i64>> {
        let sql = "SELECT id FROM turns WHERE harness = ? AND state = 'answered' ORDER BY id DESC LIMIT 1";
        Ok(self.query(sql, [harness], |row| row.get(0))?.pop())
    }
}

fn mark(connection: &Connection, harness: &str, chat: &ChatKey, turn: i64) -> rusqlite::Result<()> {
    let mut insert = connection.prepare_cached("INSERT OR REPLACE INTO seen VALUES (?, ?, ?)")?;
    insert
        .execute(params![harness, chat.as_str(), turn])
        .map(drop)
}

/// So that one long turn cannot crowd out the whole chat.
fn shortened(mut text: String, limit: usize) -> String {
    const CUT: &str = " [cut by Link]";
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit.saturating_sub(CUT.len())));
        text += CUT;
    }
    text
}
