//! `lnk agent service`.

use lnk_agent::{Agent, Report};
use lnk_core::service::Service;
use lnk_supervisor::client;
use serde_json::json;

use super::{Invocation, Outcome, start};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the agent as a service, which brings it back after a reboot
    Install,
    /// Stop the agent, and remove its service
    Remove,
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    let agent = call.agent()?;
    let service = Service::of(&call.layout, &agent);
    let text = match command {
        Command::Install => install(call).await?,
        Command::Remove if !service.is_installed() => format!("{} has no service.", call.name),
        Command::Remove => {
            remove(call, &agent).await?;
            format!("Removed the service, and stopped {}.", call.name)
        }
    };
    call.console.result(
        &json!({"installed": service.is_installed(), "file": service.file}),
        text,
    )
}

/// Hands the agent over to the service manager, and says how that went.
pub async fn install(call: &Invocation) -> Result<String, Report> {
    // A service has no terminal to ask for a key at.
    let agent = start::prepare(call, None, None).await?;
    let service = Service::of(&call.layout, &agent);
    let to_do = service.install(&call.layout, &agent)?;
    client::stop(&agent).await?;
    start::bring_up(call, &agent).await?;
    Ok(format!(
        "{} runs as a service: {}\n{}",
        call.name,
        service.file.display(),
        to_do.unwrap_or_default()
    ))
}

/// Leaves the agent stopped, and without a service.
pub async fn remove(call: &Invocation, agent: &Agent) -> Result<(), Report> {
    Ok(lnk_core::service::remove(call.context(), agent).await?)
}

/// Asks whether to install the service, if there is none, and returns what is to be said of it.
pub async fn offer(call: &Invocation, agent: &Agent) -> Option<String> {
    if Service::of(&call.layout, agent).is_installed() {
        return None;
    }
    let asks = call.console.can_ask() && !call.console.yes;
    if !asks
        || call
            .console
            .confirm("Keep the agent running, also after a reboot?")
            .is_err()
    {
        return Some(
            "`lnk agent service install` keeps the agent running, also after a reboot.".into(),
        );
    }
    Some(
        install(call)
            .await
            .unwrap_or_else(|error| format!("The service was not installed: {error}")),
    )
}
