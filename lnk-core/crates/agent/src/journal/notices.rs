//! The messages that a chat got outside its turns, and which of them its harness has been shown.

use rusqlite::params;

use super::{Journal, Result, Turn};
use crate::ChatKey;

impl Journal {
    /// The latest of the thread's notices that no turn has been shown, oldest first.
    pub fn unshown_notices(&self, chat: &ChatKey, limit: u32) -> Result<Vec<Turn>> {
        let shown = match self.mark(&mark_of(chat))? {
            // A restored chat has no marks.
            0 => self.last_answered_in(chat)?,
            shown => shown,
        };
        let after = shown.max(self.thread_start(chat)?.unwrap_or_default());
        let sql = "SELECT * FROM (SELECT * FROM turns WHERE chat = ? AND id > ? AND message IS NULL
            ORDER BY id DESC LIMIT ?) ORDER BY id";
        self.query(sql, params![chat.as_str(), after, limit], Turn::from_row)
    }

    /// Notes that the chat's notices up to that id have been shown.
    pub fn mark_notices_shown(&self, chat: &ChatKey, id: i64) -> Result<()> {
        self.advance(&mark_of(chat), id)
    }

    /// The position of the last undo that the chat's harness has been told of.
    pub fn undos_shown(&self, chat: &ChatKey) -> Result<i64> {
        self.mark(&format!("undos {chat}"))
    }

    pub fn mark_undos_shown(&self, chat: &ChatKey, position: i64) -> Result<()> {
        self.advance(&format!("undos {chat}"), position)
    }

    fn last_answered_in(&self, chat: &ChatKey) -> Result<i64> {
        let sql =
            "SELECT id FROM turns WHERE chat = ? AND state = 'answered' AND harness IS NOT NULL
            ORDER BY id DESC LIMIT 1";
        let last = self.query(sql, [chat.as_str()], |row| row.get(0))?.pop();
        Ok(last.unwrap_or_default())
    }
}

fn mark_of(chat: &ChatKey) -> String {
    format!("notices {chat}")
}
