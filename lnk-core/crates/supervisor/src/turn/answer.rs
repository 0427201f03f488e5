//! Putting a turn's answer together from the harness's updates.

use lnk_agent::text::excerpt;
use lnk_models::relay::TurnCalls;

use crate::inbox::Update;
use crate::protocol::Progress;

/// An answer as it grows.
pub struct Answer<'a, Show> {
    pub text: String,
    after_tool: bool,
    witness: &'a TurnCalls,
    pub show: Show,
}

impl<'a, Show: FnMut(Progress)> Answer<'a, Show> {
    pub fn new(witness: &'a TurnCalls, show: Show) -> Self {
        Self {
            text: String::new(),
            after_tool: false,
            witness,
            show,
        }
    }

    pub fn take(&mut self, update: Update) {
        match update {
            // After a failed call, text is only the harness's account of the relay's refusal.
            Update::Text(chunk) if self.witness.failure().is_none() => self.push(&chunk),
            Update::Tool(title) => {
                self.after_tool = true;
                (self.show)(Progress::Tool(excerpt(&title, 200)));
            }
            Update::Text(_) | Update::Permission(_) | Update::Other => {}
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
        (self.show)(Progress::Text(format!("{gap}{chunk}")));
    }
}
