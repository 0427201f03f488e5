//! Changing a turn that has yet to begin: a further part, an edit, or a deletion.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::part::{Part, Wait};
use super::{Journal, Message, Result};
use crate::ChatKey;

/// Longer than any service goes on handing a message over.
const KEPT_MS: i64 = 2 * 24 * 3600 * 1000;
/// Past either of these, the next part begins a turn of its own.
const MAX_PARTS: usize = 200;
const MAX_JOINED_BYTES: usize = 512 << 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Edited {
    /// The turn has the new words, or had them already.
    Applied,
    /// The turn has begun, or the message made none.
    TooLate,
}

/// A stored part, and the source of its turn if that is still queued.
struct Found {
    part: Part,
    queued_in: Option<String>,
}

impl Journal {
    /// Whether a part with that source is in a turn.
    pub fn has_part(&self, source: &str) -> Result<bool> {
        let sql =
            "SELECT 1 FROM parts JOIN turns ON turns.source = parts.turn WHERE parts.source = ?";
        Ok(!self.query(sql, [source], |_| Ok(()))?.is_empty())
    }

    /// Adds a part to the waiting turn that it continues. If it begins a turn instead, returns the
    /// message to [`accept`](Self::accept).
    pub fn add_part(&self, part: &Part) -> Result<Option<Message>> {
        Ok(self.database.transact(|connection| {
            if let Some(turn) = continued_turn(connection, part)? {
                insert(connection, part, Some(&turn))?;
                return rewrite(connection, &turn).map(|()| None);
            }
            if !part.is_addressed && !is_album_addressed(connection, part)? {
                // Its caption, with the mention, may be on a later part.
                if part.album.is_some() {
                    insert(connection, part, None)?;
                }
                return Ok(None);
            }
            insert(connection, part, Some(&part.source))?;
            let sql = "UPDATE parts SET turn = ? WHERE turn IS NULL AND chat = ? AND album = ?";
            connection.execute(sql, params![part.source, part.chat.as_str(), part.album])?;
            Ok(Some(part.message_of(&parts_of(connection, &part.source)?)))
        })?)
    }

    /// Gives the part with that key the words and files of `edit`.
    pub fn edit_part(&self, key: &str, edit: &Part) -> Result<Edited> {
        Ok(self.database.transact(|connection| {
            let Some(Found {
                mut part,
                queued_in,
            }) = find(connection, key)?
            else {
                return Ok(Edited::TooLate);
            };
            let has_same_files =
                edit.attachments.is_empty() || sizes(&edit.attachments) == sizes(&part.attachments);
            if edit.sent_ms < part.sent_ms || (edit.words == part.words && has_same_files) {
                return Ok(Edited::Applied);
            }
            let Some(turn) = queued_in else {
                return Ok(Edited::TooLate);
            };
            (part.key, part.sent_ms) = (edit.key.clone(), edit.sent_ms);
            part.words.clone_from(&edit.words);
            if !has_same_files {
                part.attachments.clone_from(&edit.attachments);
            }
            update(connection, &part, &turn).map(|()| Edited::Applied)
        })?)
    }

    /// Takes the part with that key out of its waiting turn. If it was the only one, returns the
    /// turn's chat and id, for the turn to be cancelled.
    pub fn delete_part(&self, key: &str) -> Result<Option<(ChatKey, i64)>> {
        Ok(self.database.transact(|connection| {
            let Some(Found {
                mut part,
                queued_in: Some(turn),
            }) = find(connection, key)?
            else {
                return Ok(None);
            };
            let is_left = |other: &Part| other.source != part.source && !other.is_empty();
            if !parts_of(connection, &turn)?.iter().any(is_left) {
                let sql = "SELECT id FROM turns WHERE source = ?";
                let id = connection.query_row(sql, [&turn], |row| row.get(0))?;
                return Ok(Some((part.chat, id)));
            }
            // The row stays, so that the message is known if it is handed over again.
            (part.words, part.forwarded, part.quoted) = Default::default();
            part.attachments.clear();
            update(connection, &part, &turn).map(|()| None)
        })?)
    }

    /// What the turn with that source waits for, and for how much longer.
    pub fn wait_of(&self, turn: &str) -> Result<(Wait, Duration)> {
        let sql = "SELECT part, at_ms FROM parts WHERE turn = ? ORDER BY id DESC LIMIT 1";
        let read = |row: &Row<'_>| Ok((part_in(row)?, row.get::<_, i64>("at_ms")?));
        let Some((Some(last), at_ms)) = self.query(sql, [turn], read)?.pop() else {
            return Ok((Wait::No, Duration::ZERO));
        };
        // The clock may have been set back meanwhile.
        let passed = Duration::from_millis(Timestamp::now().as_millisecond().abs_diff(at_ms));
        Ok((last.wait, last.wait.duration().saturating_sub(passed)))
    }
}

/// The source of the chat's last turn, if that is queued and `part` belongs in it.
fn continued_turn(connection: &Connection, part: &Part) -> rusqlite::Result<Option<String>> {
    let sql = "SELECT iif(state = 'queued', source, NULL), octet_length(message) FROM turns
        WHERE chat = ? AND state IN ('queued', 'running') ORDER BY id DESC LIMIT 1";
    let read = |row: &Row<'_>| Ok((row.get::<_, Option<String>>(0)?, row.get::<_, u32>(1)?));
    let last = connection.query_row(sql, [part.chat.as_str()], read);
    let Some((Some(turn), bytes)) = last.optional()? else {
        return Ok(None);
    };
    let earlier = parts_of(connection, &turn)?;
    let has_room = earlier.len() < MAX_PARTS && (bytes as usize) < MAX_JOINED_BYTES;
    Ok((has_room && part.continues(&earlier)).then_some(turn))
}

fn is_album_addressed(connection: &Connection, part: &Part) -> rusqlite::Result<bool> {
    let sql = "SELECT 1 FROM parts WHERE chat = ? AND album = ? AND turn IS NOT NULL";
    let mut select = connection.prepare_cached(sql)?;
    select.exists(params![part.chat.as_str(), part.album])
}

fn insert(connection: &Connection, part: &Part, turn: Option<&str>) -> rusqlite::Result<()> {
    let now = Timestamp::now().as_millisecond();
    let sql = "DELETE FROM parts WHERE at_ms < ? AND NOT EXISTS
        (SELECT 1 FROM turns WHERE turns.source = parts.turn AND state = 'queued')";
    connection.prepare_cached(sql)?.execute([now - KEPT_MS])?;
    let sql = "INSERT OR REPLACE INTO parts (source, key, chat, album, turn, at_ms, part) VALUES (?, ?, ?, ?, ?, ?, ?)";
    let values = params![
        part.source,
        part.key,
        part.chat.as_str(),
        part.album,
        turn,
        now,
        serde_json::json!(part).to_string()
    ];
    connection.prepare_cached(sql)?.execute(values).map(drop)
}

fn update(connection: &Connection, part: &Part, turn: &str) -> rusqlite::Result<()> {
    let sql = "UPDATE parts SET key = ?, part = ? WHERE source = ?";
    let json = serde_json::json!(part).to_string();
    connection.execute(sql, params![part.key, json, part.source])?;
    rewrite(connection, turn)
}

/// Makes a turn's message anew from its parts.
fn rewrite(connection: &Connection, turn: &str) -> rusqlite::Result<()> {
    let parts = parts_of(connection, turn)?;
    let Some(message) = parts.first().map(|first| first.message_of(&parts)) else {
        return Ok(());
    };
    let sql = "UPDATE turns SET message = ?, attachments = ? WHERE source = ?";
    let attachments = serde_json::json!(message.attachments).to_string();
    connection
        .execute(sql, params![message.text, attachments, turn])
        .map(drop)
}

/// On Signal each edit gives a message a new key, and the first stays valid.
fn find(connection: &Connection, key: &str) -> rusqlite::Result<Option<Found>> {
    let sql =
        "SELECT part, (SELECT source FROM turns WHERE source = parts.turn AND state = 'queued')
        FROM parts WHERE key = ?1 OR source = ?1 ORDER BY id DESC LIMIT 1";
    let read = |row: &Row<'_>| {
        let queued_in = row.get(1)?;
        Ok(part_in(row)?.map(|part| Found { part, queued_in }))
    };
    Ok(connection.query_row(sql, [key], read).optional()?.flatten())
}

fn parts_of(connection: &Connection, turn: &str) -> rusqlite::Result<Vec<Part>> {
    let mut select =
        connection.prepare_cached("SELECT part FROM parts WHERE turn = ? ORDER BY id")?;
    let parts = select.query_map([turn], part_in)?;
    parts.filter_map(rusqlite::Result::transpose).collect()
}

/// `None` for what damage has left of one.
fn part_in(row: &Row<'_>) -> rusqlite::Result<Option<Part>> {
    Ok(serde_json::from_str(&row.get::<_, String>("part")?).ok())
}

/// A file's reference can change while the file stays the same.
fn sizes(attachments: &[super::Attachment]) -> Vec<Option<u64>> {
    attachments.iter().map(|file| file.size).collect()
}
