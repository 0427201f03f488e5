//! `lnk agent tool`.

use std::env;
use std::path::PathBuf;

use hyper::header::{HeaderName, HeaderValue};
use lnk_agent::config::Tool;
use lnk_agent::{Name, Report, saved};
use lnk_tools::Secrets;
use serde_json::json;
use url::Url;

use super::console::table;
use super::{Invocation, Outcome, config};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give the agent an MCP server, on every harness
    Add(Box<Add>),
    /// List the tools
    List,
    /// Remove a tool, with its secrets and its files
    Remove { name: Name },
}

#[derive(clap::Args)]
pub struct Add {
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
    let agent = call.agent()?;
    let tools = agent.config()?.tools;
    match command {
        Command::List => call.console.result(
            &tools,
            table(
                tools
                    .iter()
                    .map(|(name, tool)| [name.to_string(), tool.to_string()]),
            ),
        ),
        Command::Add(add) => {
            let (tool, secrets) = add
                .url
                .as_ref()
                .map_or_else(|| add.by_command(call), |url| add.by_url(url))?;
            lnk_tools::add(&tool, &call.layout, &agent, &add.name, &secrets)?;
            for path in tool.reads() {
                call.console
                    .note(&format!("The tool may read {}", path.display()));
            }
            config::apply(call, &agent).await?;
            call.console.result(
                &json!({add.name.as_str(): tool}),
                format!("Added {}: {tool}", add.name),
            )
        }
        Command::Remove { name } if tools.contains_key(&name) => {
            agent
                .config_file()
                .set_entry("tools", name.as_str(), None::<&Tool>)?;
            Secrets::forget(&call.layout, &agent, &name).map_err(Report::plain)?;
            config::apply(call, &agent).await?;
            let (home, label) = (agent.tool_home(&name), format!("{}-{name}", agent.name()));
            let saved =
                saved::set_home_aside(&call.layout, &home, &label).map_err(Report::plain)?;
            let mut text = format!("Removed {name}.");
            text.extend(
                saved
                    .iter()
                    .map(|to| format!(" Its files are in {}", to.display())),
            );
            call.console
                .result(&json!({"removed": name, "saved": saved}), text)
        }
        Command::Remove { name } => Err(Report::new(format!("there is no tool named {name}"))
            .hint("`lnk agent tool list` shows them")),
    }
}

impl Add {
    fn by_url(&self, whole: &Url) -> Result<(Tool, Secrets), Report> {
        if !matches!(whole.scheme(), "http" | "https") {
            return Err(Report::new(
                "a tool's address must begin with http:// or https://",
            ));
        }
        let mut url = whole.clone();
        url.set_query(None);
        if url.path().split('/').any(Secrets::may_be_one) {
            url.set_path("");
        }
        url.set_password(None)
            .and_then(|()| url.set_username(""))
            .ok();
        let mut secrets = Secrets {
            url: (url != *whole).then(|| whole.clone()),
            ..Secrets::default()
        };
        if let Some(variable) = &self.bearer {
            secrets.values.insert(
                "authorization".into(),
                format!("Bearer {}", secret(variable)?),
            );
        }
        for header in &self.header {
            let (name, variable) = header
                .split_once('=')
                .filter(|(name, _)| name.parse::<HeaderName>().is_ok())
                .ok_or_else(|| Report::new("write --header as HEADER=VARIABLE"))?;
            secrets.values.insert(name.into(), secret(variable)?);
        }
        if secrets
            .values
            .values()
            .any(|value| HeaderValue::from_str(value).is_err())
        {
            return Err(Report::new(
                "a header's value holds a character that no header may",
            ));
        }
        Ok((Tool::Url { url }, secrets))
    }

    fn by_command(&self, call: &Invocation) -> Result<(Tool, Secrets), Report> {
        let tool = lnk_tools::command_tool(&call.layout, self.command.clone(), self.read.clone())?;
        let values = self
            .env
            .iter()
            .map(|name| Ok((name.clone(), secret(name)?)))
            .collect::<Result<_, Report>>()?;
        Ok((tool, Secrets { values, url: None }))
    }
}

/// Never from an argument, which other users can see.
fn secret(variable: &str) -> Result<String, Report> {
    let value = env::var(variable)
        .ok()
        .filter(|value| !value.trim().is_empty());
    let name = variable.split('=').next().unwrap_or_default();
    value.map(|value| value.trim().to_owned()).ok_or_else(|| {
        Report::new(format!("the variable {name} is not set"))
            .hint(format!("export {name}, and give only its name"))
    })
}
