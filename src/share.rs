//! `lnk agent share`.

use std::path::PathBuf;

use lnk_agent::config::Share;
use lnk_core::shares;
use lnk_core::text::table;

use super::{Invocation, Outcome};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Let the agent into one of your folders
    Add {
        /// The folder, which has the same path in the sandbox
        path: PathBuf,
        /// Let the agent read it, but not change it
        #[arg(long)]
        read_only: bool,
    },
    /// List the shared folders
    List,
    /// Stop sharing a folder
    Remove {
        /// As `share list` shows it
        path: PathBuf,
    },
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    let context = call.context();
    let shares = match command {
        Command::List => shares::list(context)?,
        Command::Add { path, read_only } => shares::add(context, Share { path, read_only }).await?,
        Command::Remove { path } => shares::remove(context, &path).await?,
    };
    let row = |share: &Share| {
        let access = match share.read_only {
            true => "read-only",
            false => "read and write",
        };
        [share.path.display().to_string(), access.into()]
    };
    call.console.result(&shares, table(shares.iter().map(row)))
}
