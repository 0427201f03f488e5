//! Harnesses: their plugins and releases, the sandbox that they run in, and the state that is carried
//! into and out of them.
//!
//! It must not know any particular harness, nor what is behind the servers that a sandbox is handed.

mod connection;
pub mod context;
mod harness_sandbox;
pub mod link_script;
pub mod plugin;
pub mod programs;
mod reader_sandbox;
pub mod sandbox;
pub mod shell;
pub mod skill;
pub mod switch;
pub mod update;

pub use self::connection::{Connection, ConnectionError};
pub use self::harness_sandbox::HarnessSandbox;
