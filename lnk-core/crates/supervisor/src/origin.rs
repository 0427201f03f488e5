//! Which chat a request of the `link` command comes from. All chats share one sandbox, so this is
//! inferred from their tool calls: good for choosing where to answer, but never a permission.

use std::sync::Arc;

use lnk_agent::ChatKey;
use lnk_agent::journal::Turn;

use crate::harness::HarnessHandle;
use crate::queue::TurnQueue;
use crate::run::LinkCall;

pub struct Origins {
    pub harness: Arc<HarnessHandle>,
    pub queue: Arc<TurnQueue>,
}

impl Origins {
    /// Where the calling turn is answered, if only one turn can be the caller. It reads the journal.
    pub fn chat(&self, call: LinkCall) -> Option<ChatKey> {
        let [turn] = <[Turn; 1]>::try_from(self.callers(call)).ok()?;
        Some(turn.reply_to.unwrap_or(turn.chat))
    }

    /// The running turns that are in a tool call that mentions `call`.
    pub fn callers(&self, call: LinkCall) -> Vec<Turn> {
        let Ok(run) = self.harness.phase().run() else {
            return Vec::new();
        };
        let mut turns = self.queue.running().unwrap_or_default();
        turns.retain(|turn| run.background.is_calling_link(&turn.chat, call));
        turns
    }
}
