//! The command line's grammar.

use clap::{Parser, Subcommand};
use lnk_agent::Name;
use lnk_agent::config::Service;

use super::{
    chat, config, connect, create, delete, exec, export, harness, logs, memory, schedule, secret,
    service, share, start, switch, tool, up, usage,
};

/// Run a personal AI agent in a sandbox, with its keys outside and its memory yours
#[derive(Parser)]
#[command(name = "lnk", version)]
pub struct Args {
    /// Which agent
    #[arg(
        long,
        global = true,
        value_name = "NAME",
        default_value = "main",
        help_heading = "Global options"
    )]
    pub agent: Name,
    /// Print the result as JSON
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    /// Answer yes to every question
    #[arg(long, short, global = true, help_heading = "Global options")]
    pub yes: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Start, talk to and manage an agent
    #[command(subcommand)]
    Agent(AgentCommand),
    /// See and manage your agents in a browser, until Ctrl-C
    Web(super::web::Args),
    /// Find the local models on this machine
    #[command(subcommand)]
    Up(up::Command),
    /// Try the sandbox's guarantees on this machine
    Doctor,
    /// Remove the services, harnesses and keys, and keep your agents
    Uninstall,
    /// Add, list or remove the plugins that offer harnesses
    #[command(subcommand)]
    Plugin(super::plugin::Command),
    /// Add, list or remove the providers of models
    #[command(subcommand)]
    Provider(super::provider::Command),
    /// Print a script that completes lnk's commands in a shell
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
    /// Write lnk's man pages into a folder
    Man {
        /// Such as ~/.local/share/man/man1
        folder: std::path::PathBuf,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum AgentCommand {
    /// Start the agent, making it and installing its harness if need be
    Start(start::Args),
    /// Stop the agent and everything that it runs
    Stop,
    /// Stop the agent and start it again
    Restart,
    /// Show how the agent is; exits with 3 unless it can answer
    Status,
    /// List the agents
    List,
    /// Show the agent's log
    Logs(logs::Args),
    /// Talk to the agent
    Chat(chat::Args),
    /// Text the agent from a phone
    Connect(connect::Args),
    /// End a connection, and forget its token
    Disconnect {
        /// The chat service
        #[arg(value_parser = connect::service_parser())]
        service: Service,
    },
    /// Show what the model really receives
    Context {
        /// Print the system prompt itself
        #[arg(long)]
        full: bool,
    },
    /// Move the agent, whole, to another harness
    Use(switch::Args),
    /// Add to, read, prune or restore what the agent remembers
    #[command(subcommand)]
    Memory(memory::Command),
    /// Show what the agent did: its tool calls, files, hosts, secrets and cost
    Activity(super::activity::Args),
    /// Take back what a turn did to the files in Home, showing it first
    Undo {
        /// The turn's number; by default the last turn that changed a file
        turn: Option<i64>,
    },
    /// See how the files in Home changed, and bring back earlier versions
    #[command(subcommand)]
    Files(super::files::Command),
    /// Show what the agent has spent, by day, chat and model
    Usage(usage::Args),
    /// Have the agent do things at set times
    #[command(subcommand)]
    Schedule(schedule::Command),
    /// Keep the agent running, across reboots
    #[command(subcommand)]
    Service(service::Command),
    /// Let the agent into folders of yours
    #[command(subcommand)]
    Share(share::Command),
    /// Give the agent programs, without root
    #[command(subcommand)]
    Program(super::program::Command),
    /// Give the agent skills, and see what each lacks
    #[command(subcommand)]
    Skill(super::skill::Command),
    /// Give the agent MCP servers
    #[command(subcommand)]
    Tool(tool::Command),
    /// Give the agent secrets that it can use but never see
    #[command(subcommand)]
    Secret(secret::Command),
    /// Sign in to websites for the agent
    #[command(subcommand)]
    Browser(super::browser::Command),
    /// Be the agent for an editor that speaks ACP, on stdin and stdout
    Acp,
    /// Run a command in the agent's sandbox, in its Home
    Exec(exec::Args),
    /// Reach a server that the agent has started
    #[command(subcommand)]
    Port(super::port::Command),
    /// Read or change the agent's settings
    #[command(subcommand)]
    Config(config::Command),
    /// Make an agent's folder, starting nothing
    Create(create::Args),
    /// Write the agent to one file, without secrets or programs
    Export(export::Args),
    /// Publish the agent's persona, instructions and skills in an OCI registry
    Push(super::push::Args),
    /// Delete the agent, keeping an archive of it
    Delete(delete::Args),
    /// Manage the programs that run agents
    #[command(subcommand)]
    Harness(harness::Command),
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn unexplained(command: &clap::Command) -> Vec<String> {
        let arguments = command.get_arguments();
        let own = arguments.filter(|it| it.get_help().is_none() && !it.is_hide_set());
        let own = own.map(|it| format!("{} {}", command.get_name(), it.get_id()));
        own.chain(command.get_subcommands().flat_map(unexplained))
            .collect()
    }

    #[test]
    fn every_argument_has_help() {
        let mut root = Args::command();
        root.build();
        assert_eq!(unexplained(&root), [""; 0]);
    }
}
