//! The agent's skills, and the programs that they need.

use lnk_agent::ui::AskError;
use lnk_agent::{Agent, Report};
pub use lnk_tools::skills::{Listed, Removed};
use lnk_tools::skills::{Readiness, Skills, Source};
use serde::Serialize;

use crate::{Cause, Context, programs};

#[derive(Debug, Serialize)]
pub struct Updated {
    pub name: String,
    /// Whether its source had changed.
    pub updated: bool,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("cannot update {0}")]
#[diagnostic(code(failed))]
struct NotUpdated(String);

/// The agent's own, and those that its harness comes with.
pub async fn list(context: Context<'_>) -> Result<Vec<Listed>, Cause> {
    judge(context, |readiness| readiness.all()).await
}

/// `source` is a folder, a git URL or `clawhub:NAME`.
pub async fn add(context: Context<'_>, source: &str) -> Result<Listed, Cause> {
    let (agent, source) = (context.agent()?, source.parse::<Source>()?);
    agent.config()?;
    let name = skills(context, &agent).add_as_owner(source).await?;
    equip(context, &name).await
}

/// Updates one skill, or every one that has a source. Each needs the user's yes to its diff.
pub async fn update(context: Context<'_>, name: Option<&str>) -> Result<Vec<Updated>, Cause> {
    let agent = context.agent()?;
    if let Some(name) = name {
        return Ok(vec![update_one(context, &agent, name).await?]);
    }
    let (mut all, mut failed) = (Vec::new(), Vec::new());
    for name in skills(context, &agent).pinned()? {
        match update_one(context, &agent, &name).await {
            Ok(updated) => all.push(updated),
            Err(cause) => {
                context.ui.warn(&format!("{name}: {}", Report::from(cause)));
                failed.push(name);
            }
        }
    }
    match failed.is_empty() {
        true => Ok(all),
        false => Err(Cause::of(NotUpdated(failed.join(", ")))),
    }
}

pub fn remove(context: Context<'_>, name: &str) -> Result<Removed, Cause> {
    Ok(skills(context, &context.agent()?).remove(name)?)
}

async fn update_one(context: Context<'_>, agent: &Agent, name: &str) -> Result<Updated, Cause> {
    let (skills, ui) = (skills(context, agent), context.ui);
    let update = skills.find_update(name).await?;
    if let Some(update) = &update {
        ui.note(update.diff.trim_end());
        if update.is_edited {
            ui.warn(&format!(
                "you have edited {name}; your copy will be moved to Saved/"
            ));
        }
        ui.confirm(&format!("Update {name}?")).await?;
        skills.apply(update)?;
        ui.note(&format!("Updated {name}"));
        equip(context, name).await?;
    }
    Ok(Updated {
        name: name.into(),
        updated: update.is_some(),
    })
}

/// Shows what the skill needs, and offers the programs that it lacks. It stays either way.
async fn equip(context: Context<'_>, name: &str) -> Result<Listed, Cause> {
    let (skill, ui) = (judge(context, |it| it.named(name)).await?, context.ui);
    if !skill.needs.is_empty() {
        ui.note(&format!("{name} says that it needs {}", skill.needs));
    }
    if skill.install.is_empty() {
        return Ok(skill);
    }
    let names = Vec::from_iter(skill.install.iter().map(ToString::to_string)).join(", ");
    match ui.confirm(&format!("Install {names}?")).await {
        Ok(()) => {}
        Err(AskError::Declined | AskError::Unattended(_)) => return Ok(skill),
        Err(error) => return Err(error.into()),
    }
    if let Err(cause) = programs::add(context, &skill.install).await {
        ui.warn(&cause.to_string());
    }
    judge(context, |it| it.named(name)).await
}

async fn judge<T>(
    context: Context<'_>,
    ask: impl FnOnce(&Readiness) -> std::io::Result<T>,
) -> Result<T, Cause> {
    let agent = context.agent()?;
    let (config, (_, harness)) = (agent.config()?, context.harness(None).await?);
    Ok(ask(&Readiness::of(
        context.layout,
        &agent,
        &config,
        &harness,
    )?)?)
}

fn skills<'a>(Context { layout, ui, .. }: Context<'a>, agent: &'a Agent) -> Skills<'a> {
    Skills { layout, agent, ui }
}
