//! `lnk agent config`.

use lnk_agent::config::{Config, Share};
use lnk_agent::keys::KeyError;
use lnk_agent::{Agent, Report};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use lnk_models::selection::{Limits, ModelError, Selection, Selector};
use lnk_supervisor::client;
use lnk_supervisor::client::Client;
use lnk_supervisor::protocol::{Request, State};
use serde_json::{Value, json};

use super::{Invocation, Outcome, model};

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
            set(call, &agent, &key, &value).await?;
            call.console
                .result(&json!({&key: file.get(Some(&key))?}), "")
        }
    }
}

/// Saves the value unless it is refused. A fault that has nothing to do with it does not refuse it.
async fn set(call: &Invocation, agent: &Agent, key: &str, value: &str) -> Result<(), Report> {
    let (layout, file) = (&call.layout, agent.config_file());
    let new = file.preview(key, value)?;
    // The new value may be what mends the file.
    let old = file.read().ok();
    match key.split('.').next().unwrap_or(key) {
        "contract" => drop(lnk_agent::contract::load(agent, new.contract.as_deref())?),
        "shares" | "tools" => {
            Share::granted(layout, &new.shares)?;
            lnk_tools::check_apart(layout, &new.tools, &new.shares)?;
        }
        "model" => return set_model(call, agent, old.as_ref(), &new).await,
        "context_window" | "max_output" => check_sizes(call, agent, &new).await?,
        _ => {}
    }
    file.set(key, value)?;
    apply(call, agent).await
}

async fn set_model(
    call: &Invocation,
    agent: &Agent,
    old: Option<&Config>,
    new: &Config,
) -> Result<(), Report> {
    let Some(model) = &new.model else {
        return Ok(());
    };
    let harness = harness(call, new).await?;
    let is_stopped = client::status(agent).await?.state == State::Stopped;
    let selection = match model::select(call, &selector(call, agent, &harness, new), model).await {
        Err(ModelError::Key(missing @ KeyError::Missing(_))) if is_stopped => {
            let note = format!("warning: {missing} yet; `lnk agent start` takes it or asks for it");
            call.console.note(&call.console.for_agent(&note));
            Selection::unchecked(model)
        }
        selection => selection?,
    };
    model::save(call, agent, &selection)?;
    agent.config_file().set("model", &model.to_string())?;
    let replaced = old.and_then(|old| old.model.clone());
    match replaced.filter(|old| old != model) {
        None => apply(call, agent).await,
        replaced => {
            let outcome = take_up(call, agent).await;
            super::start::or_restore(call, agent, replaced, outcome).await
        }
    }
}

async fn check_sizes(call: &Invocation, agent: &Agent, new: &Config) -> Result<(), Report> {
    let Some(model) = &new.model else {
        return Ok(());
    };
    let harness = harness(call, new).await?;
    let selector = selector(call, agent, &harness, new);
    let offer = selector.saved_offer(model).await;
    match offer.and_then(|offer| Ok(offer.fit(model, &harness.manifest, selector.limits)?)) {
        Err(error) if error.is_about_size() => Err(error.into()),
        _ => Ok(()),
    }
}

async fn harness(call: &Invocation, config: &Config) -> Result<Harness, Report> {
    let sandboxer = Sandboxer::probe(&call.layout)?;
    Ok(Harness::find(&call.layout, &sandboxer, &config.harness).await?)
}

fn selector<'a>(
    call: &'a Invocation,
    agent: &'a Agent,
    harness: &'a Harness,
    config: &Config,
) -> Selector<'a> {
    Selector {
        layout: &call.layout,
        agent,
        harness: &harness.manifest,
        limits: Limits::from(config),
    }
}

/// Has a running agent take up settings that have been saved. As they stay saved, its failure to
/// do so is no failure of the command.
pub async fn apply(call: &Invocation, agent: &Agent) -> Result<(), Report> {
    if let Err(error) = take_up(call, agent).await {
        call.console.note(&call.console.for_agent(&format!(
            "warning: the settings are saved, but the agent cannot take them up yet: {error}"
        )));
    }
    Ok(())
}

/// Returns once a running agent has taken up its settings. One that sleeps does so when it wakes.
async fn take_up(call: &Invocation, agent: &Agent) -> Result<(), Report> {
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
