//! The `[tools.<name>]` tables.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A `[tools.<name>]` table of `agent.toml`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a tool needs either a command, as a list, or a url"
)]
pub enum Tool {
    Command {
        command: Vec<String>,
        /// What it may read, beside the system's programs and its own home.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        read: Vec<PathBuf>,
    },
    Url {
        url: url::Url,
    },
}

impl std::fmt::Display for Tool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Command { command, .. } => f.write_str(&command.join(" ")),
            Self::Url { url } => url.fmt(f),
        }
    }
}

impl Tool {
    /// What it may read, beside the system's programs and its own home.
    pub fn reads(&self) -> &[PathBuf] {
        match self {
            Self::Command { read, .. } => read,
            Self::Url { .. } => &[],
        }
    }
}
