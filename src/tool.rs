//! `lnk agent tool`.

use std::path::PathBuf;

use lnk_agent::Name;
use lnk_core::text::table;
use lnk_core::tool_login::{self, LoginOptions};
use lnk_core::tools::{self, Bearer, Server};
use url::Url;

use super::{Invocation, Outcome};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Give the agent an MCP server, on every harness
    Add(Box<Add>),
    /// Sign in with OAuth to a tool that was added by --url
    Login {
        /// As `tool list` shows it
        name: Name,
        /// An app that you have registered, for a server that does not let Link register itself
        #[arg(long, value_name = "ID")]
        client_id: Option<String>,
        /// The variable that holds that app's secret
        #[arg(long, value_name = "VARIABLE", requires = "client_id")]
        client_secret: Option<String>,
        /// Ask for this scope, in place of those that the server names
        #[arg(long = "scope", value_name = "SCOPE")]
        scopes: Vec<String>,
        /// The port in the redirect address, http://127.0.0.1:PORT/callback
        #[arg(long)]
        port: Option<u16>,
    },
    /// List the tools
    List,
    /// Remove a tool and its secrets; its files move to Saved/
    Remove {
        /// As `tool list` shows it
        name: Name,
    },
}

#[derive(clap::Args)]
pub struct Add {
    /// A name of your choice
    name: Name,
    /// A server that speaks MCP over HTTP
    #[arg(long, required_unless_present = "command", conflicts_with_all = ["command", "env", "read"])]
    url: Option<Url>,
    /// Send the server this variable's value as a bearer token
    #[arg(long, value_name = "VARIABLE", requires = "url")]
    bearer: Option<String>,
    /// Send the server a header with this variable's value
    #[arg(long, value_name = "HEADER=VARIABLE", requires = "url")]
    header: Vec<String>,
    /// Give the command this variable, with the value that it has now
    #[arg(long, value_name = "VARIABLE")]
    env: Vec<String>,
    /// Let the command read this file or folder
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// A command that speaks MCP on stdin and stdout
    #[arg(last = true)]
    command: Vec<String>,
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    let (context, console) = (call.context(), &call.console);
    match command {
        Command::List => {
            let tools = tools::list(context)?;
            let rows = tools
                .iter()
                .map(|(name, it)| [name.to_string(), it.to_string()]);
            console.result(&tools, table(rows))
        }
        Command::Add(add) => {
            let server = match add.url {
                Some(url) => Server::Url {
                    url,
                    bearer: add.bearer.map(Bearer::Variable),
                    headers: add.header,
                },
                None => Server::Command {
                    command: add.command,
                    env: add.env,
                    read: add.read,
                },
            };
            let added = tools::add(context, add.name, server).await?;
            let text = added.iter().map(|(name, it)| format!("Added {name}: {it}"));
            console.result(&added, String::from_iter(text))
        }
        Command::Login {
            name,
            client_id,
            client_secret,
            scopes,
            port,
        } => {
            let options = LoginOptions {
                client_id,
                client_secret,
                scopes,
                port,
            };
            let done = tool_login::login(context, name, options).await?;
            console.result(&done, format!("Signed in to {}.", done.signed_in))
        }
        Command::Remove { name } => {
            let done = tools::remove(context, name).await?;
            let mut text = format!("Removed {}.", done.removed);
            if let Some(saved) = &done.saved {
                text += &format!(" Its files are in {}", saved.display());
            }
            console.result(&done, text)
        }
    }
}
