//! An agent's folder: its settings, secrets, journal, memory and archives, and the types that every
//! other layer shares.
//!
//! It must not know how an agent runs: no harness, network, model call or terminal.

pub mod activity;
pub mod archive;
mod base_url;
mod chat_key;
mod checkpoint;
pub mod clock;
pub mod config;
pub mod contract;
pub mod database;
mod file_id;
mod folder;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
pub mod journal;
pub mod keys;
mod layout;
pub mod local;
pub mod memory;
pub mod model;
mod money;
mod name;
pub mod notices;
pub mod ports;
mod prompt;
mod remedy;
mod report;
pub mod saved;
pub mod schedule;
pub mod scratch;
pub mod secrets;
mod settings;
pub mod sync;
#[cfg(test)]
mod tests;
pub mod text;
pub mod ui;
pub mod unpack;
pub mod untrusted;
pub mod versions;

pub use self::base_url::BaseUrl;
pub use self::chat_key::{BadChatKey, BadDestination, ChatKey, ChatKind};
pub use self::checkpoint::checkpoint;
pub use self::file_id::FileId;
pub use self::folder::{Agent, AgentError};
pub use self::layout::{Layout, LayoutError};
pub use self::name::{BadName, Name};
pub use self::prompt::Prompt;
pub use self::remedy::Remedy;
pub use self::report::{Code, Report, tells_of_full_disk};
pub use self::settings::{Published, Settings};
