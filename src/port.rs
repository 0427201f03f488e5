//! `lnk agent port`, and `lnk` as ssh's way out of the sandbox.

use std::ffi::OsString;
use std::io;
use std::num::NonZeroU16;
use std::process::ExitCode;

use lnk_agent::ui::Ui;
use lnk_core::ports::{self, OpenOptions};

use super::{Invocation, Outcome};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Reach the agent's own server from this machine, until Ctrl-C
    Open {
        /// The port that it listens on in the sandbox
        port: NonZeroU16,
        /// The port to use on this machine, if not the same
        #[arg(long = "as", value_name = "PORT")]
        as_port: Option<NonZeroU16>,
    },
}

pub async fn run(call: &Invocation, Command::Open { port, as_port }: Command) -> Outcome {
    let mut open = ports::open(call.context(), OpenOptions { port, as_port }).await?;
    let ending = match open.is_forwarded() {
        true => "until you press Ctrl-C",
        false => "already, since this machine's sandbox shares its ports",
    };
    let text = format!("The agent's port {port} is at {} {ending}.\n", open.address);
    let code = call.console.result(&open, text)?;
    if open.is_forwarded() {
        open.closed().await;
        call.console
            .note("The agent has stopped, so the port is closed.");
    }
    Ok(code)
}

/// What `lnk` does as `link-connect`, inside the sandbox.
pub fn connect(host: Option<OsString>, port: Option<OsString>) -> ExitCode {
    let Some((host, port)) = host.zip(port) else {
        eprintln!("usage: link-connect HOST PORT");
        return super::USAGE_ERROR.into();
    };
    let (host, port) = (host.to_string_lossy(), port.to_string_lossy());
    match lnk_harness::shell::connect(&host, &port, io::stdin(), io::stdout()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
