//! `lnk agent config`.

use serde_json::{Value, json};

use super::{Invocation, Outcome};
use crate::report::Report;
use crate::supervisor::client::Client;
use crate::supervisor::protocol::Request;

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
            if let Some(client) = Client::try_ask(&agent, Request::Ready).await? {
                client.status(call.console.steps()).await?;
            }
            call.console
                .result(&json!({&key: file.get(Some(&key))?}), "")
        }
    }
}

/// One value bare, as a script wants it; a table as lines of dotted keys.
fn show(key: &str, value: &Value) -> String {
    match value {
        Value::Object(table) => table
            .iter()
            .map(|(name, value)| show(format!("{key}.{name}").trim_start_matches('.'), value))
            .collect(),
        Value::Null => String::new(),
        Value::String(text) if key.is_empty() => text.clone(),
        value if key.is_empty() => value.to_string(),
        value => format!("{key} = {value}\n"),
    }
}
