//! `lnk uninstall`.

use link_plugin::files;
use lnk_agent::secrets::SecretStore;
use lnk_agent::{Agent, Report, saved};
use lnk_harness::update;
use serde_json::json;

use super::{Invocation, Outcome, service};

pub async fn run(call: &Invocation) -> Outcome {
    let layout = &call.layout;
    call.console.confirm(&format!(
        "Stop every agent, and remove their services, the harnesses in {}, the added plugins in {} and the keys in {}?",
        layout.store.display(),
        layout.plugins().display(),
        layout.secrets.display()
    ))?;
    let agents = Agent::all(layout)?;
    for agent in &agents {
        service::remove(call, agent).await?;
    }
    let others = SecretStore::forget_all(layout, &agents)?;
    update::clear_store(layout)
        .and_then(|()| files::remove(&layout.plugins()))
        .and_then(|()| files::remove(&layout.manifests()))
        .map_err(Report::plain)?;

    let copies = [saved::archives(layout), saved::root(layout)];
    let kept = Vec::from_iter(
        agents
            .iter()
            .map(|agent| agent.folder().to_owned())
            .chain(copies.into_iter().filter(|copies| copies.exists())),
    );
    let mut text = "Removed the services, harnesses, added plugins and keys.\n".to_owned();
    if others {
        text += "Agents under another LNK_HOME keep their own keys and harnesses.\n";
    }
    if !kept.is_empty() {
        text += "Your data was kept:\n";
        text.extend(
            kept.iter()
                .map(|folder| format!("  {}\n", folder.display())),
        );
    }
    text += &format!(
        "To remove {} and its plugins, run `cargo uninstall lnk`, or delete them.",
        layout.executable.display()
    );
    call.console.result(&json!({"kept": kept}), text)
}
