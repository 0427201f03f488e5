//! The proxy's lines in the agent's log.

use std::collections::HashSet;

use lnk_agent::sync::Shared;

const MAX_REMEMBERED: usize = 1000;

/// Remembers what the log has been told, so that it has each thing once.
#[derive(Default)]
pub struct Log(Shared<HashSet<String>>);

impl Log {
    pub fn once(&self, entry: String) {
        let mut logged = self.0.lock();
        if logged.len() >= MAX_REMEMBERED {
            logged.clear();
        }
        if !logged.contains(&entry) {
            tracing::info!("network: {entry}");
            logged.insert(entry);
        }
    }
}
