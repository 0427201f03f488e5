//! MCP servers that Link runs for every harness, and the door through which a sandbox reaches them
//! and the `link` command.

mod add;
mod door;
mod error;
mod gateway;
mod origin;
mod remote;
mod rpc;
mod sandbox;
mod secrets;
mod session;
mod sse;
mod stdio;

use std::collections::BTreeMap;

use hyper::StatusCode;
use lnk_agent::config::{Share, Tool, in_home};
use lnk_agent::{Layout, Name, Report};
use lnk_net::http;

pub use self::add::{add, command_tool};
pub use self::door::ToolGateway;
use self::error::ToolError;
pub use self::secrets::Secrets;

const MAX_MESSAGE_BYTES: usize = 16 << 20;
const JSON: &str = "application/json";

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
