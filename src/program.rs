//! `lnk agent program`.

use std::path::PathBuf;

use lnk_agent::config::Program;
use lnk_agent::text::excerpt;
use lnk_core::programs::{self, Listed};
use lnk_core::text::table;

use super::{Invocation, Outcome};

const COMMANDS_WIDTH: usize = 70;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Install programs for the agent, or move them to their newest versions
    Add {
        /// NAME from conda-forge, npm:NAME or pypi:NAME, each with @VERSION if you need one
        #[arg(value_name = "NAME", required_unless_present = "folder")]
        programs: Vec<Program>,
        /// Offer the programs in a folder of yours instead, read-only
        #[arg(long, value_name = "PATH", conflicts_with = "programs")]
        folder: Option<PathBuf>,
    },
    /// List the agent's programs, and the commands of each
    List,
    /// Take a program, or a folder of them, from the agent
    Remove {
        /// As `program list` shows it
        name: String,
    },
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    let context = call.context();
    let listed = match command {
        Command::List => programs::list(context)?,
        Command::Add {
            folder: Some(path), ..
        } => programs::add_folder(context, &path).await?,
        Command::Add { programs, .. } => programs::add(context, &programs).await?,
        Command::Remove { name } => {
            let removed = programs::remove(context, &name).await?;
            let text = format!("Removed {}", removed.removed);
            return call.console.result(&removed, text);
        }
    };
    call.console.result(&listed, table(listed.iter().map(row)))
}

fn row(program: &Listed) -> [String; 3] {
    let version = match (program.installed, &program.version) {
        (false, _) => "missing",
        (true, None) => "folder",
        (true, Some(version)) => version,
    };
    let commands = excerpt(&program.commands.join(", "), COMMANDS_WIDTH);
    [program.name.clone(), version.into(), commands]
}
