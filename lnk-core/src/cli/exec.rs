//! `lnk agent exec`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

use futures::StreamExt;
use futures::stream::{self, SelectAll};
use nix::sys::signal::Signal;
use tokio::signal::unix::{SignalKind, signal};

use super::{Invocation, Outcome};
use crate::confine::{Cell, ConfineError, Confiner, Services, Streams};
use crate::plugin::Harness;
use crate::report::Report;

/// The command has no terminal of its own, so these would not reach it otherwise.
const FORWARDED: [Signal; 5] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGWINCH,
];
/// As a shell has it.
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub struct Args {
    program: OsString,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

pub async fn run(call: &Invocation, Args { program, args }: Args) -> Outcome {
    let agent = call.agent()?;
    let config = agent.config()?;
    let confiner = Confiner::probe(&call.layout)?;
    let harness = Harness::find(&call.layout, &confiner, &config.harness).await?;
    let release = harness.in_force(&call.layout, &agent)?;

    let mut signals = SelectAll::new();
    for forwarded in FORWARDED {
        let mut caught = signal(SignalKind::from_raw(forwarded as i32)).map_err(Report::plain)?;
        signals.push(
            stream::poll_fn(move |context| caught.poll_recv(context)).map(move |()| forwarded),
        );
    }
    let cell = Cell {
        confiner: &confiner,
        agent: &agent,
        harness: &harness,
        release,
        config: Some(&config),
        asker: None,
    };
    let inmate = match cell.spawn(program, args, Streams::Inherited, Services::default()) {
        Err(ConfineError::Sandbox(error)) if error.is_not_found() => {
            call.console.error(&Report::plain(error));
            return Ok(NOT_FOUND.into());
        }
        inmate => inmate?,
    };
    let status = loop {
        tokio::select! {
            status = inmate.process.exited() => break status.map_err(Report::plain)?,
            Some(caught) = signals.next() => inmate.process.signal(caught),
        }
    };
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code
        .and_then(|code| u8::try_from(code).ok())
        .map_or(ExitCode::FAILURE, ExitCode::from))
}
