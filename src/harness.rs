//! `lnk agent harness`.

use std::path::PathBuf;

use lnk_agent::{Name, Report};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use serde_json::json;

use super::console::table;
use super::{Invocation, Outcome, adopt, strays, update};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the harnesses, and whether each is installed
    List,
    /// Install a harness ahead of its first start
    Install(Which),
    /// Try a harness with a scratch agent, and say what works
    Check(Which),
    /// Move the agent to the release that this lnk pins, going back if that fails
    Update(Which),
    /// Go back to the release before the last update, keeping chats and memory
    Rollback(Which),
    /// Show Link's install of a harness, and whatever one outside Link has left
    Show(Which),
    /// Copy the persona, instructions, memory and skills of an install outside Link
    Adopt {
        /// A state folder or a workspace; by default, the one that `show` lists first
        folder: Option<PathBuf>,
        #[command(flatten)]
        which: Which,
    },
    /// Remove a harness, inside Link and outside, moving all but its programs to Saved/
    Delete(Which),
}

#[derive(clap::Args)]
pub struct Which {
    /// By default, the agent's
    #[arg(long)]
    harness: Option<Name>,
}

impl Which {
    async fn find(self, call: &Invocation, sandboxer: &Sandboxer) -> Result<Harness, Report> {
        let name = match (self.harness, call.agent()) {
            (Some(name), _) => name,
            (None, Ok(agent)) => agent.config()?.harness,
            (None, Err(_)) => Name::default_harness(),
        };
        Ok(Harness::find(&call.layout, sandboxer, &name).await?)
    }
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    let sandboxer = Sandboxer::probe(&call.layout)?;
    match command {
        Command::List => list(call, &sandboxer).await,
        Command::Check(which) => {
            super::check::run(call, &sandboxer, &which.find(call, &sandboxer).await?).await
        }
        Command::Update(which) => {
            update::update(call, &sandboxer, &which.find(call, &sandboxer).await?).await
        }
        Command::Rollback(which) => {
            update::rollback(call, &sandboxer, &which.find(call, &sandboxer).await?).await
        }
        Command::Show(which) => strays::show(call, which.harness).await,
        Command::Adopt { folder, which } => adopt::run(call, which.harness, folder).await,
        Command::Delete(which) => strays::delete(call, which.harness).await,
        Command::Install(which) => {
            let harness = which.find(call, &sandboxer).await?;
            let path = harness.install(&call.layout, &sandboxer).await?;
            call.console.result(
                &json!({"harness": harness.name(), "release": harness.manifest.release, "path": path}),
                format!("{} is installed in {}", harness.label(), path.display()),
            )
        }
    }
}

async fn list(call: &Invocation, sandboxer: &Sandboxer) -> Outcome {
    let mut rows = vec![["HARNESS", "RELEASE", "INSTALLED"].map(String::from)];
    let mut listed = Vec::new();
    for offered in Harness::all(&call.layout, sandboxer)
        .await
        .map_err(Report::plain)?
    {
        let offered = offered.inspect_err(|error| {
            call.console
                .note(&format!("warning: {}", link_plugin::describe(error)))
        });
        for harness in offered.unwrap_or_default() {
            // One with no pins for this platform is simply not installed.
            let path = harness.installed(&call.layout).unwrap_or_default();
            let (name, release) = (harness.name(), &harness.manifest.release);
            listed.push(json!({"harness": name, "release": release, "installed": path.is_some(), "path": path}));
            rows.push([
                name.into(),
                release.clone(),
                if path.is_some() { "yes" } else { "no" }.into(),
            ]);
        }
    }
    call.console.result(&listed, table(rows))
}
