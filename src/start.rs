//! `lnk agent start`, `stop` and `restart`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;

use lnk_agent::model::ModelName;
use lnk_core::lifecycle::{self, ServerOptions, StartOptions, Started};

use super::{Invocation, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// PROVIDER/ID (see `lnk provider list`), a local model's name, or echo, which needs no key
    #[arg(long)]
    model: Option<ModelName>,
    /// Stay in the foreground, for a service manager or a container
    #[arg(long)]
    foreground: bool,
    /// Apply the agent.toml keys in this TOML or JSON file, and take their secrets from the environment
    #[arg(
        long,
        value_name = "FILE",
        requires = "foreground",
        conflicts_with = "model"
    )]
    settings: Vec<PathBuf>,
    /// Serve /metrics, /livez and /readyz here, such as 127.0.0.1:9464
    #[arg(long, value_name = "ADDRESS", requires = "foreground", value_parser = address)]
    metrics: Option<SocketAddr>,
}

/// Of a name's addresses, such as those of `localhost`, the one that most clients reach: IPv4.
fn address(typed: &str) -> Result<SocketAddr, &'static str> {
    let found = typed.to_socket_addrs().into_iter().flatten();
    let first = found.min_by_key(SocketAddr::is_ipv6);
    first.ok_or("give a host of this machine and a port, such as 127.0.0.1:9464")
}

pub async fn start(call: &Invocation, args: Args) -> Outcome {
    let options = StartOptions { model: args.model };
    if args.foreground {
        let server = ServerOptions {
            settings: args.settings,
            metrics: args.metrics,
        };
        lifecycle::run_in_foreground(call.context(), options, server).await?;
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
