//! The owner's side of the agent's schedules.

use lnk_agent::schedule::command::{self, Add, Author, Listed, ScheduleError};
use lnk_agent::{Agent, ChatKey, ChatKind, Name};
use lnk_supervisor::Lock;
use lnk_supervisor::client::{Client, ClientError};
use lnk_supervisor::protocol::{Reply, Request};
use serde::Serialize;

use crate::error::causes;
use crate::{Cause, Context, Removed, models, steps};

#[derive(Debug, Serialize)]
pub struct Answered {
    pub answer: String,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum AddError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Model(Cause),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Schedule(ScheduleError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}
causes!(AddError);

pub async fn add(context: Context<'_>, mut options: Add) -> Result<Listed, AddError> {
    let agent = context.agent()?;
    if let Some(typed) = options.model.take() {
        let checked = models::check_other(context, &agent, typed).await;
        options.model = Some(checked.map_err(AddError::Model)?);
    }
    let added = options
        .apply(&agent, Author::User)
        .map_err(AddError::Schedule)?;
    if let Some(chat) = &added.written.to {
        warn_if_out_of_reach(context, &agent, chat)?;
    }
    note_if_stopped(context, &agent)?;
    Ok(added)
}

/// Goes by the settings, since the agent need not be running.
fn warn_if_out_of_reach(context: Context<'_>, agent: &Agent, chat: &ChatKey) -> Result<(), Cause> {
    let ChatKind::Service { service, room, .. } = chat.kind() else {
        return Ok(());
    };
    let connection = agent
        .config()?
        .connections
        .remove(&service)
        .unwrap_or_default();
    let mut rooms = connection.owner.iter().chain(&connection.groups);
    if !rooms.any(|known| known == room) {
        context.ui.warn(&format!(
            "the agent cannot reach {chat}, which is neither the owner's chat nor in a group that \
             is on; until it can, the answers go to the owner's chat"
        ));
    }
    Ok(())
}

pub fn list(context: Context<'_>) -> Result<Vec<Listed>, Cause> {
    Ok(command::list(&context.agent()?)?)
}

pub fn set_paused(context: Context<'_>, name: &Name, paused: bool) -> Result<Listed, Cause> {
    let agent = context.agent()?;
    let listed = command::set_paused(&agent, name, paused)?;
    if !paused {
        note_if_stopped(context, &agent)?;
    }
    Ok(listed)
}

fn note_if_stopped(context: Context<'_>, agent: &Agent) -> Result<(), Cause> {
    if !Lock::is_held(agent)? {
        let note = "Schedules run only while the agent does: `lnk agent start`.";
        context.ui.note(note);
    }
    Ok(())
}

pub fn remove(context: Context<'_>, name: Name) -> Result<Removed, Cause> {
    command::remove(&context.agent()?, &name, Author::User)?;
    Ok(Removed { removed: name })
}

/// Runs a schedule now, in a running agent.
pub async fn run(context: Context<'_>, name: Name) -> Result<Answered, Cause> {
    let client = Client::ask(&context.agent()?, Request::RunSchedule { name }).await?;
    let Reply::Outcome(outcome) = client.finish(steps(context.ui)).await? else {
        return Err(ClientError::Unexpected.into());
    };
    outcome.error.map_or(Ok(()), Err)?;
    let answer = outcome.answer;
    Ok(Answered { answer })
}
