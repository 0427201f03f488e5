//! Running the user's command in the agent's sandbox.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::Stdio;

use lnk_agent::activity::Recorder;
use lnk_agent::{Agent, Report, Settings};
use lnk_harness::HarnessSandbox;
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::{SandboxError, SandboxedProcess, Sandboxer, Servers, Variables};
use lnk_net::egress::Rules;
use lnk_supervisor::client::{Client, ClientError};
use lnk_supervisor::protocol::{Reply, Request};
use lnk_tools::{LinkRequest, ToolGateway};

use crate::error::causes;
use crate::{Cause, Context, files};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ExecError {
    #[error(transparent)]
    #[diagnostic(code(not_found))]
    NoSuchProgram(sandbox_profiles::Error),
    #[error(transparent)]
    #[diagnostic(code(failed))]
    NotExecutable(sandbox_profiles::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}
causes!(ExecError);

pub struct ExecOptions {
    pub program: OsString,
    pub args: Vec<OsString>,
}

/// Dropping it waits until the hosts and secrets that the command used are in the activity.
pub struct Running {
    pub sandboxed: SandboxedProcess,
    activity: Recorder,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.activity.flush();
    }
}

/// Starts the command in the agent's Home, on this process's standard streams.
pub async fn spawn(context: Context<'_>, options: ExecOptions) -> Result<Running, ExecError> {
    // Probing takes as long as spawning does, so it waits until spawning has failed.
    let spawned = match spawn_in(context, &Sandboxer::presume(context.layout)?, &options).await {
        Ok(spawned) if !is_about_tier(&spawned) => spawned,
        _ => spawn_in(context, &Sandboxer::probe(context.layout)?, &options).await?,
    };
    spawned.map_err(|error| match error {
        SandboxError::Sandbox(error) => match error.execution_failure() {
            Some(ErrorKind::NotFound) => ExecError::NoSuchProgram(error),
            Some(_) => ExecError::NotExecutable(error),
            None => SandboxError::Sandbox(error).into(),
        },
        error => error.into(),
    })
}

/// The inner error is that of starting the command.
async fn spawn_in(
    context: Context<'_>,
    sandboxer: &Sandboxer,
    ExecOptions { program, args }: &ExecOptions,
) -> Result<Result<Running, SandboxError>, Cause> {
    let agent = context.agent()?;
    let launcher = sandboxer.launcher(Stdio::inherit)?;
    let config = agent.config()?;
    let scanned = agent.clone();
    let kept = tokio::task::spawn_blocking(move || files::keep(&scanned));
    let harness = Harness::find(context.layout, sandboxer, &config.harness).await?;
    let release = harness.in_force(context.layout, &agent)?;
    let sandboxer = &sandboxer.for_owner(&agent, &config);
    let sandbox = HarnessSandbox::new(sandboxer, &agent, &harness, release, &config.shares)
        .with_programs(&config.program_folders);
    let asked = agent.clone();
    let gateway = ToolGateway::for_link(move |request| link(asked.clone(), request));
    let settings = Settings::open(&agent)?;
    let activity = lnk_supervisor::start_recorder(context.layout, &agent, &settings)?;
    let servers = Servers {
        variables: Variables::of(context.layout, &agent, &config, &settings, &activity)?,
        gateway: Some(Box::new(gateway)),
        ..Servers::proxy(Rules::new(context.layout, Some(settings), None).recorded_in(&activity))
    };
    if let Ok(Err(error)) = kept.await {
        let cause = Report::from(error).message;
        (context.ui).warn(&format!(
            "what this changes in Home cannot be undone: {cause}"
        ));
    }
    let started = sandbox.start_command(launcher, program.clone(), args.clone(), servers);
    Ok(started.map(|sandboxed| Running {
        sandboxed,
        activity,
    }))
}

/// The agent's `link` command, which only its supervisor can carry out.
async fn link(agent: Agent, request: LinkRequest) -> Result<String, Report> {
    let mut client = Client::ask(&agent, Request::Link(request)).await?;
    match client.next().await? {
        Reply::Printed(printed) => Ok(printed),
        _ => Err(ClientError::Unexpected.into()),
    }
}

fn is_about_tier(spawned: &Result<Running, SandboxError>) -> bool {
    matches!(spawned, Err(SandboxError::Sandbox(error)) if error.is_about_tier())
}
