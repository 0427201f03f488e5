//! `lnk agent start`, `stop` and `restart`.

use std::process::ExitCode;

use lnk_agent::model::ModelName;
use lnk_core::lifecycle::{self, StartOptions, Started};

use super::{Invocation, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// PROVIDER/ID (see `lnk provider list`), a local model's name, or echo, which needs no key
    #[arg(long)]
    model: Option<ModelName>,
    /// Stay in the foreground, for a service manager or a container
    #[arg(long)]
    foreground: bool,
}

pub async fn start(call: &Invocation, Args { model, foreground }: Args) -> Outcome {
    let options = StartOptions { model };
    if foreground {
        lifecycle::run_in_foreground(call.context(), options).await?;
        return Ok(ExitCode::SUCCESS);
    }
    show(call, &lifecycle::start(call.context(), options).await?)
}

pub async fn stop(call: &Invocation) -> Outcome {
    let stopped = lifecycle::stop(call.context()).await?;
    let text = if stopped.was_running {
        format!("{} is stopped.", stopped.agent)
    } else {
        format!("{} was not running.", stopped.agent)
    };
    call.console.result(&stopped, text)
}

pub async fn restart(call: &Invocation) -> Outcome {
    show(call, &lifecycle::restart(call.context()).await?)
}

pub fn show(call: &Invocation, started: &Started) -> Outcome {
    let Started { status, budget } = started;
    let [harness, model, sandbox] = super::status::summary(status);
    let text = format!(
        "{} is ready: {harness}, model {model}, {sandbox} sandbox.\n{budget}\nTalk to it with `lnk agent chat`.",
        status.agent
    );
    call.console.result(started, call.console.for_agent(&text))
}
