//! The Agent Client Protocol: its official types, and a connection that passes on any message.

mod message;
mod peer;
#[cfg(test)]
mod tests;

pub use agent_client_protocol_schema::{ProtocolVersion, v1 as schema};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::peer::{Incoming, Peer, Responder};

/// The longest message that either end accepts. A longer one ends the connection.
pub const MAX_LINE_BYTES: usize = 64 << 20;

pub const SESSION_UPDATE: &str = "session/update";
pub const SESSION_CANCEL: &str = "session/cancel";
pub const ELICITATION: &str = "elicitation/create";

/// The parameters of a request, which fix its name and its reply.
pub trait Method: Serialize + DeserializeOwned {
    const NAME: &str;
    type Reply: Serialize + DeserializeOwned;
}

macro_rules! methods {
    ($($name:literal: $request:ty => $reply:ty,)*) => {$(
        impl $crate::acp::Method for $request {
            const NAME: &str = $name;
            type Reply = $reply;
        }
    )*};
}
pub(crate) use methods;

methods! {
    "initialize": schema::InitializeRequest => schema::InitializeResponse,
    "session/new": schema::NewSessionRequest => schema::NewSessionResponse,
    "session/load": schema::LoadSessionRequest => Value,
    "session/list": schema::ListSessionsRequest => schema::ListSessionsResponse,
    "session/prompt": schema::PromptRequest => schema::PromptResponse,
    "session/request_permission":
        schema::RequestPermissionRequest => schema::RequestPermissionResponse,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the connection closed")]
    Closed,
    #[error("an ACP message was longer than the limit of {} MiB", MAX_LINE_BYTES >> 20)]
    Overlong,
    /// The other end answered with an error.
    #[error("{0}")]
    Refused(String),
    #[error("malformed ACP message")]
    Malformed(#[from] serde_json::Error),
}
