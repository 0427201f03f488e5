//! Getting a prepared agent a supervisor, and waiting until it can answer.

use lnk_agent::{Agent, Report};
use lnk_harness::context::{Captured, ContextReport};
use lnk_supervisor::client::{self, Client};
use lnk_supervisor::protocol::{Request, Status};
use lnk_supervisor::{Lock, Mode};
use serde::Serialize;

use super::prepare::HeldBack;
use crate::service::Service;
use crate::{Cause, Context, prompt};

#[derive(Serialize)]
#[serde(transparent)]
pub struct Started {
    pub status: Status,
    /// What it may spend, as a sentence.
    #[serde(skip)]
    pub budget: String,
}

/// Brings the agent up, and warns of whatever it lacks.
pub(super) async fn launch(context: Context<'_>, agent: &Agent) -> Result<Started, Cause> {
    let status = bring_up(context, agent).await?;
    let config = agent.config()?;
    let (_, harness) = context.harness(Some(&config.harness)).await?;
    if let Some(held) = HeldBack::of(context.layout, agent, &harness)? {
        context.ui.warn(&Report::from(held).to_string());
    }
    if let Some(captured) = Captured::saved(agent)? {
        prompt::warn_of_shortfalls(context.ui, &ContextReport::of(agent, captured)?);
    }
    let budget = lnk_models::spend::describe_budget(context.layout, agent, &config);
    Ok(Started { status, budget })
}

/// Returns when the agent can answer. It runs on what has been saved for it, and on no key or
/// address from the environment.
pub(crate) async fn bring_up(context: Context<'_>, agent: &Agent) -> Result<Status, Cause> {
    ensure_supervisor(context, agent).await?;
    let client = Client::ask(agent, Request::Ready).await?;
    Ok(client.status(crate::steps(context.ui)).await?)
}

pub(crate) async fn ensure_supervisor(context: Context<'_>, agent: &Agent) -> Result<(), Cause> {
    if Lock::is_held(agent)? {
        return Ok(());
    }
    let service = Service::of(context.layout, agent);
    if service.is_installed() {
        let trouble = match service.start() {
            Ok(()) if Lock::wait_until_held(agent).await? => return Ok(()),
            Ok(()) => "it did not come up".into(),
            Err(error) => error.to_string(),
        };
        let warning = format!("starting the agent without its service: {trouble}");
        context.ui.warn(&warning);
    }
    Ok(client::detach(context.layout, agent, Mode::Detached).await?)
}
