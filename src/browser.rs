//! `lnk agent browser`.

use std::process::ExitCode;

use lnk_agent::ui::Ui;
use lnk_core::browser::{self, LoginOptions};

use super::{Invocation, Outcome};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Sign in to a site by hand, in the agent's browser, so that the model never gets the password
    Login {
        /// The site's sign-in page
        url: String,
        /// Show the browser on this loopback port, such as one that SSH forwards
        #[arg(long)]
        port: Option<u16>,
    },
}

pub async fn run(call: &Invocation, Command::Login { url, port }: Command) -> Outcome {
    let (context, console) = (call.context(), &call.console);
    let login = browser::login(context, LoginOptions { url, port }).await?;
    console.note("Open this address in your own browser, sign in, and press Done:");
    console.result(&login, &login.address)?;
    login.finish(context, tokio::signal::ctrl_c()).await;
    console.note("The agent's browser keeps the login.");
    Ok(ExitCode::SUCCESS)
}
