//! `lnk agent harness`.

use std::path::PathBuf;

use lnk_agent::Name;
use lnk_core::releases::{self, Updated};
use lnk_core::text::table;

use super::{Invocation, Outcome, adopt, check, strays};

#[derive(clap::Subcommand)]
#[command(defer = true)]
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

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    let context = call.context();
    match command {
        Command::List => list(call).await,
        Command::Install(Which { harness }) => {
            let installed = releases::install(context, harness.as_ref()).await?;
            let (label, path) = (&installed.release.label, installed.path.display());
            let text = format!("{label} is installed in {path}");
            call.console.result(&installed, text)
        }
        Command::Check(Which { harness }) => check::run(call, harness.as_ref()).await,
        Command::Update(Which { harness }) => update(call, harness.as_ref()).await,
        Command::Rollback(Which { harness }) => roll_back(call, harness.as_ref()).await,
        Command::Show(Which { harness }) => strays::show(call, harness).await,
        Command::Adopt { folder, which } => adopt::run(call, which.harness, folder).await,
        Command::Delete(Which { harness }) => strays::delete(call, harness).await,
    }
}

async fn list(call: &Invocation) -> Outcome {
    let listed = releases::list(call.context()).await?;
    let heading = ["HARNESS", "RELEASE", "INSTALLED"];
    let rows = listed.iter().map(|it| {
        let installed = if it.installed { "yes" } else { "no" };
        [&it.release.harness, &it.release.release, installed]
    });
    let rows = [heading].into_iter().chain(rows);
    call.console
        .result(&listed, table(rows.map(|row| row.map(String::from))))
}

async fn update(call: &Invocation, harness: Option<&Name>) -> Outcome {
    let updated = releases::update(call.context(), harness).await?;
    let text = match &updated {
        Updated::AlreadyPinned(it) => format!("{} is the release that this lnk pins.", it.label),
        Updated::Installed(it) => format!(
            "{} is installed, and is tried when the agent next uses it.",
            it.label
        ),
        Updated::Moved(it) => format!("Updated to {}.", it.label),
    };
    call.console.result(&updated, text)
}

async fn roll_back(call: &Invocation, harness: Option<&Name>) -> Outcome {
    let done = releases::roll_back(call.context(), harness).await?;
    let mut text = format!(
        "Back on {}, until `lnk agent harness update`.\n\
         Other files that the newer release had in its home are in {}\n",
        done.release.label,
        done.newer_home.display()
    );
    if let Some(saved) = &done.saved {
        text += &format!("Those from the rollback before are in {}", saved.display());
    }
    call.console.result(&done, call.console.for_agent(&text))
}
