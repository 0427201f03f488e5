//! What of the agent's persona, memory and skills reaches its model.

use lnk_agent::ui::Ui;
use lnk_harness::context::{Captured, ContextReport};
use lnk_supervisor::client::{Client, ClientError};
use lnk_supervisor::protocol::{Reply, Request};

use crate::{Cause, Context, steps};

/// From the running harness, or else from when it last ran.
pub async fn inspect(context: Context<'_>) -> Result<ContextReport, Cause> {
    let (agent, ui) = (context.agent()?, context.ui);
    let captured = match Client::try_ask(&agent, Request::Prompt).await? {
        Some(client) => match client.finish(steps(ui)).await? {
            Reply::Prompt(captured) => captured,
            _ => return Err(ClientError::Unexpected.into()),
        },
        None => {
            let saved = Captured::saved(&agent)?.ok_or(ClientError::NotRunning)?;
            ui.note("The agent is stopped; this is from when it last ran.");
            saved
        }
    };
    Ok(ContextReport::of(&agent, captured)?)
}

pub fn warn_of_shortfalls(ui: &dyn Ui, report: &ContextReport) {
    for warning in report.shortfalls().iter().chain(&report.overridden) {
        ui.warn(warning);
    }
}
