//! `agent.toml`: the types of its settings, and the file that holds them.

mod budget;
mod declared;
mod document;
mod file;
mod hosts;
mod limits;
mod program;
pub mod schedule;
mod share;
mod span;
mod tool;
mod truncation;
mod variables;
mod voice;
mod web;
mod wording;
mod zone;

pub use self::budget::Budget;
pub use self::declared::{Declared, DeclaredError};
pub use self::document::{Config, Connection, Network};
pub use self::file::{ConfigError, ConfigFile};
pub(crate) use self::file::{POLL, Sighting};
pub use self::hosts::{HostPattern, LOOPBACK_NAMES, LocalHost, THIS_MACHINE};
pub use self::limits::Limits;
pub use self::program::{Program, ProgramFolder, Registry};
pub use self::share::{Share, ShareError, in_home};
pub use self::span::Span;
pub use self::tool::Tool;
pub use self::variables::{QueryParameter, Secret, SecretHost, VariableName};
pub use self::voice::{Voice, VoiceModel, Whisper};
pub use self::web::{SearchService, Web};
pub use self::zone::Zone;
pub use crate::chat_key::Service;
pub use crate::money::Usd;
