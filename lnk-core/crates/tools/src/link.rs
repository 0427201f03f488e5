//! What the agent's `link` command asks for.

use lnk_agent::Name;
use lnk_agent::schedule::command::Add;
use serde::{Deserialize, Serialize};

/// It comes from inside the sandbox, so whoever carries it out must check every limit.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkRequest {
    AddSchedule(Box<Add>),
    ListSchedules,
    RemoveSchedule {
        name: Name,
    },
    /// A message for the owner, with files from the agent's `Home/`.
    Send {
        files: Vec<String>,
        text: Option<String>,
    },
    /// The text of a document or a recording in `Home/`.
    Read {
        path: String,
    },
    Need(crate::Need),
    /// The past turns that hold all of these words.
    Search {
        words: Vec<String>,
    },
    Browser(crate::browser::Step),
    WebSearch {
        query: String,
    },
}

impl LinkRequest {
    /// The most words in one search.
    pub const MAX_WORDS: usize = 20;
}
