//! One message from a phone, and the rules by which several make one turn.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Attachment, Message};
use crate::ChatKey;

/// What an app sends at one tap is no further apart than this, by the service's clock.
const ONE_TAP_MS: u64 = 2000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Part {
    pub chat: ChatKey,
    /// As in [`Message`].
    pub source: String,
    /// What an edit or a deletion names it by.
    pub key: String,
    /// When it was sent or last edited, by the service's clock.
    pub sent_ms: i64,
    /// The owner's own.
    pub words: String,
    /// Other people's words, marked as theirs.
    pub forwarded: String,
    pub attachments: Vec<Attachment>,
    /// The message that it replies to, marked as that, and that message's files.
    pub quoted: String,
    pub quoted_attachments: Vec<Attachment>,
    /// What all parts of an album share.
    pub album: Option<String>,
    /// Whether it is long enough to be a piece of a text that the app has split.
    pub is_long: bool,
    /// False in a group, without a mention of the bot. It can then only join another part.
    pub is_addressed: bool,
    pub wait: Wait,
}

/// How long a turn waits for a further part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    No,
    /// It is an ordinary message, but may be the comment on a forward that follows.
    Briefly,
    /// More is likely.
    ForRest,
}

impl Wait {
    pub fn duration(self) -> Duration {
        Duration::from_millis(match self {
            Self::No => 0,
            Self::Briefly => 200,
            Self::ForRest => 1000,
        })
    }
}

impl Part {
    /// Only then can it be a command or the answer to a question.
    pub fn is_only_words(&self) -> bool {
        self.is_addressed
            && !self.words.is_empty()
            && self.forwarded.is_empty()
            && self.attachments.is_empty()
            && self.album.is_none()
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
            && self.forwarded.is_empty()
            && self.quoted.is_empty()
            && self.attachments.is_empty()
    }

    /// The message of a turn that has only this part.
    pub fn alone(&self) -> Message {
        self.message_of(std::slice::from_ref(self))
    }

    /// The message of a turn that goes by this part's source.
    pub(super) fn message_of(&self, parts: &[Self]) -> Message {
        let (mut text, mut gap) = (String::new(), "");
        // Each part of an album repeats what the album replies to.
        let reply = parts.iter().find(|part| !part.quoted.is_empty());
        let pieces = parts.iter().flat_map(|part| {
            let after_words = if part.is_long { "\n" } else { "\n\n" };
            [(&part.forwarded, "\n\n"), (&part.words, after_words)]
        });
        for (piece, after) in pieces.filter(|(piece, _)| !piece.is_empty()) {
            text.extend([gap, piece]);
            gap = after;
        }
        if let Some(reply) = reply {
            text.extend([if text.is_empty() { "" } else { "\n\n" }, &reply.quoted]);
        }
        let own = parts.iter().flat_map(|part| &part.attachments);
        let quoted = reply.iter().flat_map(|part| &part.quoted_attachments);
        Message {
            source: Some(self.source.clone()),
            reply_to: Some(self.chat.clone()),
            attachments: own.chain(quoted).cloned().collect(),
            ..Message::new(self.chat.clone(), &text)
        }
    }

    /// Whether the owner sent this as one with `earlier`, the parts of a turn.
    pub(super) fn continues(&self, earlier: &[Self]) -> bool {
        let Some(last) = earlier.last() else {
            return false;
        };
        let is_same_album = self.album.is_some() && self.album == last.album;
        // Apps send the comment on a forward as a message of its own, before or after it.
        let is_comment = earlier.iter().all(Self::is_bare_forward);
        is_same_album
            || (self.sent_ms.abs_diff(last.sent_ms) <= ONE_TAP_MS
                && (last.is_long || self.is_bare_forward() || is_comment))
    }

    fn is_bare_forward(&self) -> bool {
        !self.forwarded.is_empty() && self.words.is_empty()
    }
}
