//! How an agent is.

use std::path::PathBuf;

use futures::future::try_join_all;
use lnk_agent::config::Usd;
use lnk_agent::{Agent, notices};
use lnk_models::spend::Ledger;
use lnk_supervisor::protocol::Status;
use lnk_supervisor::{Lock, client};
use serde::Serialize;

use crate::{Cause, Context};

#[derive(Serialize)]
#[serde(transparent)]
pub struct AgentStatus {
    pub status: Status,
    #[serde(skip)]
    pub folder: PathBuf,
    /// What it has spent today, and what it may.
    #[serde(skip)]
    pub spending: Option<(Usd, Usd)>,
}

impl AgentStatus {
    pub fn can_answer(&self) -> bool {
        self.status.state.can_answer()
    }
}

pub async fn status(context: Context<'_>) -> Result<AgentStatus, Cause> {
    let agent = context.agent()?;
    let status = client::status(&agent).await?;
    let budget = status.live.as_ref().and_then(|live| live.daily_usd);
    Ok(AgentStatus {
        status,
        folder: agent.folder().into(),
        spending: budget.and_then(|budget| Some((spent_today(&agent)?, budget))),
    })
}

/// `status` must work even when the ledger is damaged.
fn spent_today(agent: &Agent) -> Option<Usd> {
    let ledger = Ledger::open(agent).ok()?;
    Some(ledger.total(ledger.today().ok()?.date).ok()?.usd)
}

/// Points out the files that were probably meant for the model, and do not reach it.
pub fn warn_of_misnamed(context: Context<'_>) {
    let agent = Agent::named(context.layout, context.name);
    for (found, meant) in agent.misnamed_documents() {
        let warning = format!("the model is not given {found}; its text belongs in {meant}");
        context.ui.warn(&warning);
    }
}

pub async fn list(context: Context<'_>) -> Result<Vec<Status>, Cause> {
    let agents = Agent::all(context.layout)?;
    Ok(try_join_all(agents.iter().map(client::status)).await?)
}

/// Shows what a stopped agent has to tell its owner. A running one tells it by itself.
pub fn show_notices(context: Context<'_>) {
    let agent = Agent::named(context.layout, context.name);
    if Lock::is_held(&agent).is_ok_and(|is_held| !is_held) {
        for notice in notices::take(&agent.private()) {
            context.ui.warn(&notice);
        }
    }
}
