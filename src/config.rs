//! `lnk agent config`.

use lnk_core::settings;
use serde_json::{Value, json};

use super::{Invocation, Outcome};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Print a setting, or all of them
    Get {
        /// A setting, such as network or budget.daily_usd
        key: Option<String>,
    },
    /// Change a setting; a running agent takes it up between turns
    Set {
        /// A setting, such as network or budget.daily_usd
        key: String,
        /// Its new value; commas separate the items of a list
        value: String,
    },
    /// Return a setting to its default
    Unset {
        /// A setting, such as network or budget.daily_usd
        key: String,
    },
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    match command {
        Command::Get { key } => {
            let value = settings::get(call.context(), key.as_deref())?;
            call.console.result(&value, show("", &value))
        }
        Command::Set { key, value } => {
            let saved = settings::set(call.context(), &key, &value).await?;
            call.console.result(&saved, "")
        }
        Command::Unset { key } => {
            settings::unset(call.context(), &key).await?;
            call.console.result(&json!({"unset": key}), "")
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
        Value::Array(items) if items.is_empty() && !key.is_empty() => String::new(),
        Value::String(text) if key.is_empty() => text.clone(),
        value if key.is_empty() => value.to_string(),
        value => format!("{key} = {value}\n"),
    }
}
