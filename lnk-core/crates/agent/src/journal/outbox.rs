//! What waits to be sent to a phone, and how far each channel there has been read.

use jiff::Timestamp;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::{Journal, Result, TurnTag, turn};
use crate::ChatKey;

/// Begins a line of an answer that names a file to send.
pub const SEND_FILE: &str = "SEND-FILE:";

/// A message to be sent to a chat.
#[derive(Debug, Clone)]
pub struct OutgoingMessage {
    pub chat: ChatKey,
    /// As the chat's record has it.
    pub text: String,
    /// What is to be sent.
    pub contents: Vec<Content>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Content {
    /// Markdown.
    Text(String),
    /// A path in the agent's Home.
    File(String),
    /// Markdown, which also says how to answer where there are no buttons.
    Question(String, Vec<Button>),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Button {
    pub label: String,
    /// What the service hands back when it is pressed: at most 64 bytes of ASCII.
    pub value: String,
}

/// One of a message's contents, until it has been delivered.
pub struct OutboxItem {
    pub id: i64,
    pub chat: ChatKey,
    pub content: Content,
    /// Random, for a service that can tell a repeat by it.
    pub nonce: String,
    pub parts_sent: u32,
}

/// The chats of the service in parameter 1, as a range that an index can serve.
const OF_SERVICE: &str = "chat > ?1 || ':' AND chat < ?1 || ';'";

impl Journal {
    /// The oldest item of each of a service's chats.
    pub fn outbox_heads(&self, service: &str) -> Result<Vec<OutboxItem>> {
        let sql = format!(
            "SELECT * FROM outbox WHERE id IN (SELECT min(id) FROM outbox WHERE {OF_SERVICE} GROUP BY chat) ORDER BY id"
        );
        self.query(&sql, [service], |row| {
            let (text, buttons) = (
                row.get("content")?,
                row.get::<_, Option<String>>("buttons")?,
            );
            let content = match buttons.and_then(|json| serde_json::from_str(&json).ok()) {
                Some(buttons) => Content::Question(text, buttons),
                None if row.get("is_file")? => Content::File(text),
                None => Content::Text(text),
            };
            Ok(OutboxItem {
                id: row.get("id")?,
                chat: turn::parsed(row, "chat")?,
                content,
                nonce: row.get("nonce")?,
                parts_sent: row.get("parts_sent")?,
            })
        })
    }

    pub fn sent_parts(&self, item: i64, parts: u32) -> Result<()> {
        self.database.execute(
            "UPDATE outbox SET parts_sent = ? WHERE id = ?",
            params![parts, item],
        )?;
        Ok(())
    }

    pub fn delivered(&self, item: i64) -> Result<()> {
        self.database
            .execute("DELETE FROM outbox WHERE id = ?", [item])?;
        Ok(())
    }

    pub fn undelivered(&self, service: &str) -> Result<usize> {
        let sql = format!("SELECT count(*) FROM outbox WHERE {OF_SERVICE}");
        let count = self
            .query(&sql, [service], |row| row.get::<_, u32>(0))?
            .pop();
        Ok(count.unwrap_or_default() as usize)
    }

    /// The answers stay in their chats' records.
    pub fn clear_outbox(&self, service: &str) -> Result<()> {
        self.database
            .execute(&format!("DELETE FROM outbox WHERE {OF_SERVICE}"), [service])?;
        Ok(())
    }

    /// Notes a message that shows a turn's progress, so that it is deleted even after a crash.
    pub fn add_draft(&self, chat: &ChatKey, message: &str) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO drafts VALUES (?, ?)";
        self.database.execute(sql, [message, chat.as_str()])?;
        Ok(())
    }

    pub fn remove_draft(&self, message: &str) -> Result<()> {
        self.database
            .execute("DELETE FROM drafts WHERE message = ?", [message])?;
        Ok(())
    }

    pub fn drafts(&self, service: &str) -> Result<Vec<(ChatKey, String)>> {
        let sql = format!("SELECT * FROM drafts WHERE {OF_SERVICE}");
        self.query(&sql, [service], |row| {
            Ok((turn::parsed(row, "chat")?, row.get("message")?))
        })
    }

    pub fn mark(&self, channel: &str) -> Result<i64> {
        let sql = "SELECT position FROM marks WHERE channel = ?";
        Ok(self
            .query(sql, [channel], |row| row.get(0))?
            .pop()
            .unwrap_or_default())
    }

    /// When the journal was last rebuilt after damage, which may have cost it marks.
    pub fn salvaged_at(&self) -> Result<Timestamp> {
        Ok(Timestamp::from_millisecond(self.mark("salvaged")?).unwrap_or_default())
    }

    /// A mark never goes back.
    pub fn advance(&self, channel: &str, position: i64) -> Result<()> {
        let sql = "INSERT INTO marks VALUES (?1, ?2) ON CONFLICT DO UPDATE SET position = ?2 WHERE position < ?2";
        self.database.execute(sql, params![channel, position])?;
        Ok(())
    }
}

/// For the transaction that stores what the message is about.
pub(super) fn enqueue(connection: &Connection, message: &OutgoingMessage) -> rusqlite::Result<()> {
    for content in &message.contents {
        let (text, buttons) = match content {
            Content::Text(text) | Content::File(text) => (text, None),
            Content::Question(text, buttons) => {
                (text, Some(serde_json::json!(buttons).to_string()))
            }
        };
        let values = params![
            message.chat.as_str(),
            matches!(content, Content::File(_)),
            text,
            TurnTag::random().to_string(),
            buttons
        ];
        connection.execute(
            "INSERT INTO outbox (chat, is_file, content, nonce, buttons) VALUES (?, ?, ?, ?, ?)",
            values,
        )?;
    }
    Ok(())
}
