//! `lnk agent share`.

use std::path::PathBuf;

use lnk_agent::Report;
use lnk_agent::config::Share;

use super::console::table;
use super::{Invocation, Outcome, config};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Let the agent into one of your folders
    Add {
        path: PathBuf,
        #[arg(long)]
        read_only: bool,
    },
    /// List the shared folders
    List,
    /// Stop sharing a folder
    Remove { path: PathBuf },
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    let (agent, layout) = (call.agent()?, &call.layout);
    let mut shares = agent.config()?.shares;
    let before = shares.clone();
    match command {
        Command::List => {}
        Command::Add { path, read_only } => {
            let share = Share::resolve(layout, &path, read_only)?;
            if !share.path.is_dir() {
                return Err(Report::new(format!("{} is not a folder", path.display())));
            }
            shares.retain(|other| lnk_agent::config::in_home(layout, &other.path) != share.path);
            shares.push(share);
            Share::granted(layout, &shares)?;
            lnk_tools::check_apart(layout, &agent.config()?.tools, &shares)?;
        }
        Command::Remove { path } => {
            let given = lnk_agent::config::in_home(layout, &path);
            let names = [
                std::path::absolute(&given).ok(),
                given.canonicalize().ok(),
                Some(given),
            ];
            shares.retain(|share| {
                !names.contains(&Some(lnk_agent::config::in_home(layout, &share.path)))
            });
            if shares == before {
                return Err(Report::new(format!("{} is not shared", path.display()))
                    .hint("`lnk agent share list` shows the shares"));
            }
        }
    }
    if shares != before {
        agent.config_file().set_list("shares", &before, &shares)?;
        config::apply(call, &agent).await?;
    }
    let row = |share: &Share| {
        [
            share.path.display().to_string(),
            if share.read_only {
                "read-only"
            } else {
                "read and write"
            }
            .into(),
        ]
    };
    call.console.result(&shares, table(shares.iter().map(row)))
}
