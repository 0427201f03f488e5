//! MCP servers that Link runs for every harness, and the door through which a sandbox reaches them
//! and the `link` command.

mod add;
mod door;
mod error;
mod gateway;
pub mod link;
mod origin;
mod remote;
mod rpc;
mod secrets;
mod session;
mod sse;
mod stdio;

use std::collections::BTreeMap;
use std::path::PathBuf;

use hyper::StatusCode;
use serde::{Deserialize, Serialize};

pub use self::door::Door;
use self::error::ToolError;
pub use self::secrets::Secrets;
use crate::agent::Name;
use crate::http;
use crate::layout::Layout;
use crate::report::Report;
use crate::share::{Share, in_home};

const MAX_MESSAGE_BYTES: usize = 16 << 20;
const JSON: &str = "application/json";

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

/// The agent must not be able to change what a tool runs, since that code gets the tool's secrets.
pub fn check_apart(
    layout: &Layout,
    tools: &BTreeMap<Name, Tool>,
    shares: &[Share],
) -> Result<(), Report> {
    for (name, tool) in tools {
        let Tool::Command { read, .. } = tool else {
            continue;
        };
        for share in shares
            .iter()
            .filter(|share| !share.read_only)
            .map(|share| in_home(layout, &share.path))
        {
            if let Some(path) = read
                .iter()
                .map(|path| in_home(layout, path))
                .find(|path| path.starts_with(&share) || share.starts_with(path))
            {
                let message = format!(
                    "the tool {name} reads {}, which the agent could change through the share {}",
                    path.display(),
                    share.display()
                );
                return Err(
                    Report::new(message).hint("share that read-only, or keep the tool elsewhere")
                );
            }
        }
    }
    Ok(())
}

fn say(status: StatusCode, text: &str) -> http::Response {
    http::respond(status, "text/plain; charset=utf-8", text.to_owned())
}
