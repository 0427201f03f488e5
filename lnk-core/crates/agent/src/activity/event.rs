//! One thing that happened, on its way to the disk.

use jiff::Timestamp;

use super::{AskedBy, Cost, HostOutcome, ToolOutcome};
use crate::ChatKey;
use crate::journal::TurnTag;
use crate::text::redact;

pub const MAX_NAME_BYTES: usize = 300;
pub const MAX_MESSAGE_BYTES: usize = 1 << 10;
pub const MAX_ARGUMENT_BYTES: usize = 16 << 10;
pub const MAX_RESULT_BYTES: usize = 4 << 10;
/// As long as a secret can be, so that one which the cut goes through is still found.
const MARGIN_BYTES: usize = 16 << 10;

pub struct Event {
    /// Its entry's.
    pub tag: TurnTag,
    pub chat: Option<ChatKey>,
    pub at: Timestamp,
    pub what: What,
}

pub enum What {
    Began {
        turn: i64,
        asked_by: AskedBy,
        message: Clip,
        harness: String,
    },
    Ended,
    Called {
        number: u32,
        name: Clip,
        arguments: Clip,
    },
    Returned {
        number: u32,
        outcome: ToolOutcome,
        result: Clip,
    },
    Dialled {
        host: Clip,
        outcome: HostOutcome,
        ambiguous: bool,
    },
    UsedSecret {
        name: String,
        host: Clip,
        ambiguous: bool,
    },
    Spent(Cost),
    /// The entry had no room for something.
    Overflowed,
}

/// The beginning of a text that may hold secrets. It can only be read masked.
pub struct Clip {
    text: String,
    limit: usize,
}

impl Clip {
    pub fn of(text: &str, limit: usize) -> Self {
        let text = text[..text.floor_char_boundary(limit + MARGIN_BYTES)].into();
        Self { text, limit }
    }

    /// `mask` must keep each byte in its place.
    pub fn masked(&self, mask: impl FnOnce(&str) -> String) -> String {
        let text = mask(&self.text);
        let kept = &text[..text.floor_char_boundary(self.limit)];
        redact(kept) + if kept.len() < text.len() { "…" } else { "" }
    }
}
