//! The programs that the agent can run, beyond the system's.

use std::path::Path;

use lnk_agent::config::Program;
use lnk_agent::{Agent, Report};
use lnk_harness::sandbox::Sandboxer;
pub use lnk_tools::programs::Listed;
use lnk_tools::programs::{self, ProgramInstaller, folder};
use serde::Serialize;

use crate::{Cause, Context, settings};

/// The result of removing a program or a folder of them.
#[derive(Debug, Serialize)]
pub struct Removed {
    pub removed: String,
}

pub fn list(context: Context<'_>) -> Result<Vec<Listed>, Cause> {
    let agent = context.agent()?;
    Ok(programs::list(context.layout, &agent, &agent.config()?)?)
}

/// Returns the programs that it added. A running agent has them from its next command.
pub async fn add(context: Context<'_>, wanted: &[Program]) -> Result<Vec<Listed>, Cause> {
    let installer = ProgramInstaller {
        agent: &context.agent()?,
        sandboxer: &Sandboxer::probe(context.layout)?,
        ui: context.ui,
    };
    Ok(installer.add(wanted).await?)
}

/// A running harness restarts, since its sandbox cannot be given another folder.
pub async fn add_folder(context: Context<'_>, path: &Path) -> Result<Vec<Listed>, Cause> {
    let (agent, Context { layout, ui, .. }) = (context.agent()?, context);
    let added = folder::add(layout, &agent, ui, path)?;
    if !added.read.is_empty() {
        let lines = added.read.iter().map(|it| format!("\n  {}", it.display()));
        let lines = String::from_iter(lines);
        ui.note(&format!("To run them, the agent can also read:{lines}"));
    }
    settings::apply(context, &agent).await;
    Ok(vec![folder::listed(layout, &added)])
}

/// `name` is a program's, or a folder's path.
pub async fn remove(context: Context<'_>, name: &str) -> Result<Removed, Cause> {
    let (agent, layout) = (context.agent()?, context.layout);
    let removed = match folder::remove(layout, &agent, name.as_ref())? {
        Some(folder) => {
            settings::apply(context, &agent).await;
            folder.display().to_string()
        }
        None => programs::remove(layout, &agent, name)?.to_string(),
    };
    Ok(Removed { removed })
}

/// Installs the listed programs that this machine lacks. The agent can do without those that fail.
pub(crate) async fn install_missing(
    Context { ui, .. }: Context<'_>,
    sandboxer: &Sandboxer,
    agent: &Agent,
) -> Result<(), Cause> {
    let installer = ProgramInstaller {
        sandboxer,
        agent,
        ui,
    };
    for error in installer.install_missing(&agent.config()?).await {
        let cause = Report::from(error).message;
        ui.warn(&format!("{cause}; `lnk agent start` tries again"));
    }
    Ok(())
}
