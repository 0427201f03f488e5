//! Phone chats. A service implements [`Messenger`](service::Messenger) and nothing else: who may
//! speak is settled in `line`, and what is sent and when in `courier`.

mod bridge;
mod courier;
mod credential;
mod discord;
pub mod files;
mod line;
pub mod pairing;
mod service;
mod signal;
mod slack;
mod status;
mod telegram;
mod text;
mod web;

use std::sync::Arc;
use std::time::Duration;

use lnk_agent::config::Service;
use lnk_agent::journal::{Message, OutgoingMessage};
use lnk_agent::{ChatKey, Report};

pub use self::bridge::ChatConnections;
pub use self::credential::{Credential, Vault};
pub use self::service::{Fault, ServiceExt, token_variables};
pub use self::signal::program as signal_cli;
pub use self::status::{ConnectionState, ConnectionStatus, Health};

pub const MEMORY_WARNING: &str =
    "The agent's memory and files speak in a group too, and everyone there reads its answers.";

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Takes a message from the owner, and returns once it is stored.
pub type Hear = Arc<dyn Fn(Message) -> Result<(), Report> + Send + Sync>;

/// What it takes to say `text` in `chat`. A terminal's chat needs nothing sent.
pub fn post(chat: ChatKey, text: &str) -> OutgoingMessage {
    let contents = Service::of(&chat)
        .map(|_| files::contents(text))
        .unwrap_or_default();
    OutgoingMessage {
        chat,
        text: text.into(),
        contents,
    }
}

/// Waits that double, unless the service names one.
#[derive(Default)]
struct Backoff(Option<Duration>);

impl Backoff {
    fn after(&mut self, fault: &Fault) -> Duration {
        match fault {
            Fault::RateLimit(wait) => *wait,
            _ => *self.0.insert(
                self.0
                    .map_or(FIRST_WAIT, |last| (last * 2).min(LONGEST_WAIT)),
            ),
        }
    }
}
