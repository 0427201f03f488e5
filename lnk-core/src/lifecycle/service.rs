//! Handing an agent over to the system's service manager, and taking it back.

use std::path::PathBuf;

use lnk_agent::{Agent, Report};
use lnk_supervisor::{Mode, client};
use serde::Serialize;

use super::launch::bring_up;
use super::prepare::prepare;
use crate::service::{self, Service};
use crate::{Cause, Context};

#[derive(Serialize)]
pub struct ServiceState {
    pub installed: bool,
    pub file: PathBuf,
    /// What was done, and what the user must still do.
    #[serde(skip)]
    pub summary: String,
}

pub async fn install_service(context: Context<'_>) -> Result<ServiceState, Cause> {
    let agent = context.agent()?;
    // A service has no terminal to ask for a key at.
    prepare(context, Mode::Detached, None, None).await?;
    let service = Service::of(context.layout, &agent);
    let to_do = service.install(context.layout, &agent).map_err(Cause::of)?;
    client::stop(&agent).await?;
    bring_up(context, &agent).await?;
    let (name, file, to_do) = (context.name, service.file, to_do.unwrap_or_default());
    Ok(ServiceState {
        installed: true,
        summary: format!("{name} runs as a service: {}\n{to_do}", file.display()),
        file,
    })
}

/// An agent that has no service is left running.
pub async fn remove_service(context: Context<'_>) -> Result<ServiceState, Cause> {
    let (agent, name) = (context.agent()?, context.name);
    let service = Service::of(context.layout, &agent);
    let summary = if service.is_installed() {
        service::remove(context, &agent).await?;
        format!("Removed the service, and stopped {name}.")
    } else {
        format!("{name} has no service.")
    };
    Ok(ServiceState {
        installed: service.is_installed(),
        file: service.file,
        summary,
    })
}

/// Asks whether to install the service, if there is none, and returns what to tell the user. A yes
/// given in advance was for something else.
pub async fn offer_service(context: Context<'_>, agent: &Agent) -> Option<String> {
    let Context { layout, ui, .. } = context;
    if Service::of(layout, agent).is_installed() {
        return None;
    }
    let question = "Keep the agent running, also after a reboot?";
    if !ui.can_ask() || ui.assumes_yes() || ui.confirm(question).await.is_err() {
        let advice = "`lnk agent service install` keeps the agent running, also after a reboot.";
        return Some(advice.into());
    }
    Some(match install_service(context).await {
        Ok(service) => service.summary,
        Err(cause) => format!("The service was not installed: {}", Report::from(cause)),
    })
}
