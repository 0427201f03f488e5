//! `lnk agent exec`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

use futures::StreamExt;
use futures::stream::{self, SelectAll};
use lnk_agent::Report;
use lnk_agent::ui::Ui;
use lnk_core::exec::{self, ExecError, ExecOptions};
use nix::sys::signal::Signal;
use tokio::signal::unix::{SignalKind, signal};

use super::{Invocation, Outcome};

/// The command has no terminal of its own, so these would not reach it otherwise.
const FORWARDED: [Signal; 5] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGWINCH,
];
// As a shell has them.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub struct Args {
    /// A path, or a name on the agent's PATH
    program: OsString,
    /// Its arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

pub async fn run(call: &Invocation, Args { program, args }: Args) -> Outcome {
    let mut signals = SelectAll::new();
    for forwarded in FORWARDED {
        let mut caught = signal(SignalKind::from_raw(forwarded as i32)).map_err(Report::io)?;
        signals.push(
            stream::poll_fn(move |context| caught.poll_recv(context)).map(move |()| forwarded),
        );
    }
    let running = match exec::spawn(call.context(), ExecOptions { program, args }).await {
        Ok(running) => running,
        Err(error) => {
            let code = match error {
                ExecError::NoSuchProgram(_) => NOT_FOUND,
                ExecError::NotExecutable(_) => NOT_EXECUTABLE,
                ExecError::Below(_) => return Err(error.into()),
            };
            call.console.error(&error.into());
            return Ok(code.into());
        }
    };
    let sandboxed = &running.sandboxed;
    let status = loop {
        tokio::select! {
            status = sandboxed.process.exited() => break status.map_err(Report::io)?,
            Some(caught) = signals.next() => sandboxed.process.signal(caught),
        }
    };
    if let Some(breach) = sandboxed.process.breach() {
        call.console.warn(breach);
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code
        .and_then(|code| u8::try_from(code).ok())
        .map_or(ExitCode::FAILURE, ExitCode::from))
}
