//! What the agent is given: the MCP servers that Link runs for every harness, and the gateway through
//! which a sandbox reaches them and the `link` command.
//!
//! It must not know any particular harness, nor how a `link` request is carried out.

mod add;
pub mod browser;
mod bundle;
mod error;
mod gateway;
mod link;
pub mod media;
mod need;
pub mod oauth;
mod origin;
pub mod programs;
mod remote;
mod rpc;
mod sandbox;
mod secrets;
mod session;
mod shared_server;
pub mod skills;
mod sse;
mod stdio;
pub mod web;

pub use self::add::{AddError, add, check_apart, command_tool};
pub use self::bundle::Bundle;
pub use self::gateway::{SetupError, ToolGateway};
pub use self::link::LinkRequest;
pub use self::need::Need;
pub use self::secrets::{Secrets, ToolSecretError};

const MAX_MESSAGE_BYTES: usize = 16 << 20;
const JSON: &str = "application/json";
