//! Removing all that Link has installed, and keeping the user's data.

use std::path::PathBuf;

use link_plugin::files;
use lnk_agent::Agent;
use lnk_agent::secrets::SecretStore;
use lnk_harness::update;
use serde::Serialize;

use crate::{Cause, Context, service};

#[derive(Debug, Serialize)]
pub struct Uninstalled {
    pub kept: Vec<PathBuf>,
    /// Whether agents under another `LNK_HOME` still have keys.
    #[serde(skip)]
    pub has_other_agents: bool,
}

pub async fn uninstall(context: Context<'_>) -> Result<Uninstalled, Cause> {
    let layout = context.layout;
    let question = format!(
        "Stop every agent, and remove their services, the harnesses in {}, the added plugins in {} and the keys in {}?",
        layout.store.display(),
        layout.plugins().display(),
        layout.secrets.display()
    );
    context.ui.confirm(&question).await?;
    let agents = Agent::all(layout)?;
    let progress = context.ui.progress();
    progress.step("stopping the agents");
    for agent in &agents {
        service::remove(context, agent).await?;
    }
    let has_other_agents = SecretStore::forget_all(layout, &agents)?;
    progress.step("removing the harnesses");
    update::clear_store(layout)?;
    files::remove(&layout.plugins())?;
    files::remove(&layout.manifests())?;
    files::remove(&layout.ports())?;

    let mut kept = Vec::from_iter(agents.iter().map(|agent| agent.folder().to_owned()));
    let copies = [layout.archives(), layout.saved()];
    kept.extend(copies.into_iter().filter(|copies| copies.exists()));
    Ok(Uninstalled {
        kept,
        has_other_agents,
    })
}
