//! `lnk agent config`.

use serde_json::{Value, json};

use super::{Invocation, Outcome};
use crate::agent::Agent;
use crate::report::Report;
use crate::supervisor::client::{self, Client};
use crate::supervisor::protocol::{Request, State};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a setting, or all of them
    Get { key: Option<String> },
    /// Change a setting; a running agent takes it up between turns
    Set { key: String, value: String },
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    let agent = call.agent()?;
    let file = agent.config_file();
    match command {
        Command::Get { key } => {
            let value = file.get(key.as_deref())?;
            call.console.result(&value, show("", &value))
        }
        Command::Set { key, value } if key == "harness" => {
            let hint = format!("run `lnk agent use --harness {value}`");
            Err(
                Report::new("another harness is a switch, which is checked before it is saved")
                    .hint(hint),
            )
        }
        Command::Set { key, value } => {
            file.set(&key, &value)?;
            apply(call, &agent).await?;
            call.console
                .result(&json!({&key: file.get(Some(&key))?}), "")
        }
    }
}

/// Returns once a running agent has taken up its settings. One that sleeps does so when it wakes.
pub async fn apply(call: &Invocation, agent: &Agent) -> Result<(), Report> {
    if !matches!(
        client::status(agent).await?.state,
        State::Stopped | State::Asleep
    ) {
        Client::ask(agent, Request::Ready)
            .await?
            .status(call.console.steps())
            .await?;
    }
    Ok(())
}

/// One value bare, as a script wants it; a table as lines of dotted keys.
fn show(key: &str, value: &Value) -> String {
    match value {
        Value::Object(table) => table
            .iter()
            .map(|(name, value)| show(format!("{key}.{name}").trim_start_matches('.'), value))
            .collect(),
        Value::Null => String::new(),
        Value::Array(items) if items.is_empty() && !key.is_empty() => String::new(),
        Value::String(text) if key.is_empty() => text.clone(),
        value if key.is_empty() => value.to_string(),
        value => format!("{key} = {value}\n"),
    }
}
