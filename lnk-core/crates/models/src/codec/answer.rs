//! An answer, in the form that all codecs share.

use lnk_agent::journal::StopReason;
use serde_json::Value;

use super::tool::{ToolCall, ToolId};
use crate::spend::Usage;

/// What a provider's answer holds, as it arrives.
pub enum Event {
    Text(String),
    Reasoning(String),
    /// What the model needs back of the reasoning that has just ended, or for what comes next.
    State(Value),
    /// Always whole: one API interleaves its calls' arguments, and another cannot stream them.
    Call(ToolCall),
}

/// What the harness is sent. Each run of reasoning, even an empty one, ends in a signature.
pub enum Piece {
    Text(String),
    Reasoning(String),
    Signature(String),
    Call(ToolId, ToolCall),
}

#[derive(Clone, Copy, Default)]
pub struct Ending {
    /// `None` if the model finished.
    pub stop_reason: Option<StopReason>,
    pub usage: Usage,
}

/// Reads one answer of a provider's, streamed or whole.
pub trait Reader: Send + Sync {
    fn event(&mut self, event: &Value) -> Vec<Event>;

    fn whole(&mut self, reply: &Value) -> Vec<Event>;

    /// What it has kept until the answer's end.
    fn finish(&mut self) -> Vec<Event> {
        Vec::new()
    }

    /// About how many bytes it keeps.
    fn kept_bytes(&self) -> usize {
        0
    }
}

/// Writes one answer for a harness, streamed or whole.
pub trait Writer: Send + Sync {
    fn begin(&mut self) -> String;

    fn write(&mut self, piece: &Piece) -> String;

    /// An event that only shows that the model is at work.
    fn keep_alive(&mut self) -> String;

    fn end(&mut self, ending: Ending) -> String;

    /// In `pieces`, each text and each run of reasoning is one piece.
    fn whole(&mut self, pieces: &[Piece], ending: Ending) -> Value;
}
