//! `lnk agent service`.

use lnk_core::lifecycle;

use super::{Invocation, Outcome};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run the agent as a service, which brings it back after a reboot
    Install,
    /// Stop the agent, and remove its service
    Remove,
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    let service = match command {
        Command::Install => lifecycle::install_service(call.context()).await?,
        Command::Remove => lifecycle::remove_service(call.context()).await?,
    };
    call.console.result(&service, &service.summary)
}
