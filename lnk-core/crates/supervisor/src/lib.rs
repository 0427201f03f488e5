//! A running agent: one process between its harness and the world, and the client that reaches it.
//!
//! It must not know how a command is parsed or shown, nor any particular harness, provider or chat
//! service. `supervisor.rs` wires the parts together, and is the place to start reading.

mod activity;
mod approvals;
pub mod client;
mod control;
mod dispatch;
mod events;
mod folder_watch;
mod harness;
mod heap;
mod inbound;
mod link;
mod lock;
pub mod log;
mod manager;
mod media;
mod memory;
pub mod metrics;
mod model_command;
mod need;
mod origin;
mod outbound;
mod port;
pub mod protocol;
mod queue;
mod run;
mod scheduler;
mod socket;
mod status;
mod storage;
mod supervisor;
mod threads;
mod ticker;
mod versions;
mod web;

pub use self::activity::start_recorder;
pub use self::lock::Lock;
pub use self::queue::{MAX_MESSAGE_BYTES, MessageError};
pub use self::supervisor::supervise;

/// The hidden first argument that makes `lnk` a detached supervisor.
pub const DETACHED: &str = "__supervise";

#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum Mode {
    Detached,
    /// Detached, and about to be told to switch, so it does not start the harness that it has.
    ForSwitch,
    /// Logs to stderr too.
    Foreground,
}
