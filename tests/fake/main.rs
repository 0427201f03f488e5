//! A small harness that starts at once and misbehaves on request, with its plugin.
//!
//! The plugin offers it twice: as `fake`, which takes no conversations in, and as `other`, which
//! does.
//!
//! Files in its home steer a start: `on-start` is a script that must succeed, and `stubborn`
//! makes it ignore SIGTERM. Messages that begin with `!` steer a turn; see `agent.rs`.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod agent;
mod background;
mod model;
mod plugin;
mod signal_cli;
mod state;
mod stray;

use std::process::ExitCode;

fn main() -> ExitCode {
    if std::env::args()
        .next()
        .is_some_and(|name| name.ends_with("/signal-cli"))
    {
        return signal_cli::main();
    }
    if std::env::args().nth(1).as_deref() == Some("acp") {
        return agent::main();
    }
    link_plugin::run::<plugin::Fake>(env!("CARGO_PKG_VERSION"))
}
