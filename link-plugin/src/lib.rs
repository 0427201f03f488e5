//! The contract between Link and a harness plugin.
//!
//! A plugin implements [`Harness`] and calls [`run`] from its `main`. The core uses the same
//! types from the other side. `docs/plugins.md` specifies what goes over the wire.

// Only `run` leads to the plugin's side of the contract.
#![cfg_attr(not(feature = "command"), allow(dead_code))]

pub mod acp;
mod agent;
pub mod asp;
pub mod background;
pub mod block;
pub mod carry;
#[cfg(feature = "command")]
mod command;
pub mod files;
mod harness;
pub mod imposed;
pub mod manifest;
pub mod markdown;
pub mod own;
pub mod process;
pub mod runtime;
mod serve;
pub mod setup;
pub mod skills;
pub mod stray;

pub use agent::{Agent, AgentError};
#[cfg(feature = "command")]
pub use command::run;
pub use harness::Harness;

/// The SHA-256 of `bytes`, in hexadecimal.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(bytes))
}

/// An error and all of its causes, on one line.
pub fn describe(error: &dyn std::error::Error) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        // Some libraries repeat their cause in their own message.
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}
