//! `lnk agent exec`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

use futures::StreamExt;
use futures::stream::{self, SelectAll};
use lnk_agent::{Agent, Report};
use lnk_harness::HarnessSandbox;
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::{SandboxError, SandboxedProcess, Sandboxer};
use lnk_net::http::Token;
use lnk_supervisor::client::{Client, ClientError};
use lnk_supervisor::protocol::{Reply, Request};
use lnk_tools::ToolGateway;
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
/// As a shell has it.
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub struct Args {
    program: OsString,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

pub async fn run(call: &Invocation, args: Args) -> Outcome {
    let mut signals = SelectAll::new();
    for forwarded in FORWARDED {
        let mut caught = signal(SignalKind::from_raw(forwarded as i32)).map_err(Report::plain)?;
        signals.push(
            stream::poll_fn(move |context| caught.poll_recv(context)).map(move |()| forwarded),
        );
    }
    // Probing takes as long as entering does, so it waits until entering has failed.
    let entered = match enter(call, &Sandboxer::presume(&call.layout)?, &args).await {
        Ok(entered) if !is_about_tier(&entered) => entered,
        _ => enter(call, &Sandboxer::probe(&call.layout)?, &args).await?,
    };
    let sandboxed = match entered {
        Err(SandboxError::Sandbox(error)) if error.is_not_found() => {
            call.console.error(&Report::plain(error));
            return Ok(NOT_FOUND.into());
        }
        sandboxed => sandboxed?,
    };
    let status = loop {
        tokio::select! {
            status = sandboxed.process.exited() => break status.map_err(Report::plain)?,
            Some(caught) = signals.next() => sandboxed.process.signal(caught),
        }
    };
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code
        .and_then(|code| u8::try_from(code).ok())
        .map_or(ExitCode::FAILURE, ExitCode::from))
}

/// The inner error is that of starting the command.
async fn enter(
    call: &Invocation,
    sandboxer: &Sandboxer,
    Args { program, args }: &Args,
) -> Result<Result<SandboxedProcess, SandboxError>, Report> {
    let agent = call.agent()?;
    let config = agent.config()?;
    let harness = Harness::find(&call.layout, sandboxer, &config.harness).await?;
    let cell = HarnessSandbox {
        sandboxer,
        agent: &agent,
        harness: &harness,
        release: harness.in_force(&call.layout, &agent)?,
        config: Some(&config),
        asker: None,
    };
    let asked = agent.clone();
    let door = ToolGateway::without_tools(Token::random(), move |request| {
        link(asked.clone(), Request::Link(request))
    });
    Ok(cell.exec(program.clone(), args.clone(), door))
}

/// The agent's `link` command, which only its supervisor can carry out.
async fn link(agent: Agent, request: Request) -> Result<String, Report> {
    match Client::ask(&agent, request).await?.next().await? {
        Reply::Printed(printed) => Ok(printed),
        _ => Err(ClientError::Unexpected.into()),
    }
}

fn is_about_tier(entered: &Result<SandboxedProcess, SandboxError>) -> bool {
    matches!(entered, Err(SandboxError::Sandbox(error)) if error.is_about_tier())
}
