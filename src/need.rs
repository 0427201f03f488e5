//! The arguments of `link need`.

use lnk_agent::config::{Program, SecretHost, VariableName};
use lnk_tools::Need;
use lnk_tools::skills::Source;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Ask for programs, and wait until the owner has answered and they are installed
    Program {
        /// NAME from conda-forge, npm:NAME or pypi:NAME
        #[arg(value_name = "NAME", required = true)]
        programs: Vec<Program>,
    },
    /// Ask for a skill, and wait until the owner has answered and it is added
    Skill {
        /// clawhub:NAME, or the https URL of a git repository
        source: Source,
    },
    /// Tell the owner how to give you a key; never ask for one in a chat
    Secret {
        /// The variable in which your commands expect it
        name: VariableName,
        /// A host that it is to be sent to
        #[arg(long = "host", value_name = "HOST", required = true)]
        hosts: Vec<SecretHost>,
    },
}

impl From<Command> for Need {
    fn from(command: Command) -> Self {
        match command {
            Command::Program { programs } => Self::Programs(programs),
            Command::Skill { source } => Self::Skill(source),
            Command::Secret { name, hosts } => Self::Secret { name, hosts },
        }
    }
}
