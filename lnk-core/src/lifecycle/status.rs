//! How an agent is.

use std::path::PathBuf;

use futures::future::try_join_all;
use lnk_agent::{Agent, notices};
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
}

impl AgentStatus {
    pub fn can_answer(&self) -> bool {
        self.status.state.can_answer()
    }
}

pub async fn status(context: Context<'_>) -> Result<AgentStatus, Cause> {
    let agent = context.agent()?;
    Ok(AgentStatus {
        status: client::status(&agent).await?,
        folder: agent.folder().into(),
    })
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
