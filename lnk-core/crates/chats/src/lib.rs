//! Phone chats: connections to Telegram, Slack, Discord and Signal.
//!
//! A service, in `services`, implements `Messenger` and nothing else. `inbound` decides whose
//! messages count, and `outbox` what is sent and when.
//!
//! It must not know models or harnesses, or how a message is answered.

mod connection;
mod connections;
mod credential;
mod directives;
mod drafts;
mod error;
pub mod files;
mod habits;
mod inbound;
mod media;
mod message;
mod messenger;
mod outbox;
pub mod pairing;
mod retry;
mod services;
mod spoken;
mod status;
mod text;

pub use self::connection::Progress;
pub use self::connections::{ChatConnections, Watch};
pub use self::credential::{Bot, Credential, Vault};
pub use self::directives::without_silence;
pub use self::error::{ChatError, Fault};
pub use self::files::outgoing;
pub use self::habits::MenuEntry;
pub use self::inbound::{Arrival, MEMORY_WARNING, OnMessage};
pub use self::services::{ServiceExt, token_variables};
pub use self::spoken::spoken;
pub use self::status::{ConnectionState, ConnectionStatus, Health};
pub use self::text::escape_globs;
