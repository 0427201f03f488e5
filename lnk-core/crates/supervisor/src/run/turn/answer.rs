//! Putting a turn's answer together from the harness's updates.

use lnk_models::relay::TurnCalls;

use crate::protocol::TurnEvent;
use crate::run::updates::Update;

/// An answer as it grows.
pub struct Answer<'a, Show> {
    pub text: String,
    after_tool: bool,
    calls: &'a TurnCalls,
    pub show: Show,
}

impl<'a, Show: FnMut(TurnEvent)> Answer<'a, Show> {
    pub fn new(calls: &'a TurnCalls, show: Show) -> Self {
        Self {
            text: String::new(),
            after_tool: false,
            calls,
            show,
        }
    }

    pub fn take(&mut self, update: Update) {
        match update {
            // After a failed call, text is only the harness's account of the relay's refusal.
            Update::Text(chunk) if self.calls.failure().is_none() => self.push(&chunk),
            Update::Tool(title) => {
                self.after_tool = true;
                (self.show)(TurnEvent::Tool(title));
            }
            Update::Text(_) | Update::Request(_) | Update::Other => {}
        }
    }

    /// Adds a word of Link's own, as a paragraph.
    pub fn add_note(&mut self, note: &str) {
        self.after_tool = true;
        self.push(&format!("[Link: {note}]"));
    }

    fn push(&mut self, chunk: &str) {
        let begins_part = self.text.is_empty() || self.after_tool;
        let chunk = if begins_part {
            chunk.trim_start_matches('\n')
        } else {
            chunk
        };
        if chunk.is_empty() {
            return;
        }
        let gap = if begins_part && !self.text.is_empty() {
            "\n\n"
        } else {
            ""
        };
        self.after_tool = false;
        self.text.extend([gap, chunk]);
        (self.show)(TurnEvent::Text(format!("{gap}{chunk}")));
    }
}
