//! Reading and changing `agent.toml`, and having a running agent take a change up.

use lnk_agent::config::{Config, Share, VariableName};
use lnk_agent::keys::{KeyError, Keys};
use lnk_agent::model::ModelName;
use lnk_agent::{Agent, Report, contract, text};
use lnk_models::selection::{Limits, ModelError, Selection, Selector, resolve};
use lnk_supervisor::client::{self, Client};
use lnk_supervisor::protocol::{Request, State};
use serde_json::{Value, json};

use crate::error::causes;
use crate::{Cause, Context, models};

const KEY_IN_VARIABLE: &str = "that looks like a key, which the agent can now read and an export carries; \
    to hide it, unset it and use `lnk agent secret add`";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum SettingsError {
    #[error("another harness is a switch, which is checked before it is saved")]
    #[diagnostic(code(invalid), help("run `lnk agent use --harness {0}`"))]
    IsSwitch(String),
    #[error("an agent cannot do without a {0}")]
    #[diagnostic(code(invalid), help("choose another with `lnk agent use --{0} NAME`"))]
    Needed(String),
    #[error("{0} is a secret, so env.{0} would be ignored")]
    #[diagnostic(code(conflict), help("run `lnk agent secret remove {0}` first"))]
    IsSecret(VariableName),
    #[error("{0} is no setting")]
    #[diagnostic(
        code(invalid),
        help(
            "`lnk agent start` asks for a model's key, `lnk agent secret add {0} --host HOST` takes another key, and `lnk agent config set env.{0} VALUE` sets a variable that the agent can read"
        )
    )]
    IsVariable(String),
    #[error("{cause}; the agent keeps the model {model}")]
    #[diagnostic(forward(cause))]
    ModelKept { cause: Cause, model: ModelName },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}
causes!(SettingsError);

/// One setting by its dotted key, or all of them.
pub fn get(context: Context<'_>, key: Option<&str>) -> Result<Value, Cause> {
    Ok(context.agent()?.config_file().get(key)?)
}

/// Saves the value unless it is refused, and returns it under its key. A fault that has nothing to
/// do with the value does not refuse it.
pub async fn set(context: Context<'_>, key: &str, value: &str) -> Result<Value, SettingsError> {
    let agent = context.agent()?;
    if key == "harness" {
        return Err(SettingsError::IsSwitch(value.into()));
    }
    if key.contains('_') && !key.contains(char::is_lowercase) {
        return Err(SettingsError::IsVariable(key.into()));
    }
    let file = agent.config_file();
    let value = &match key {
        "fallback" => models::check_list(context, &agent, key, value).await?,
        "light_model" => {
            let typed = value.parse::<ModelName>().map_err(Cause::of)?;
            models::check_other(context, &agent, typed)
                .await?
                .to_string()
        }
        "budget.daily_usd" => value.trim_start_matches('$').to_owned(),
        _ => value.to_owned(),
    };
    let new = file.preview(key, value)?;
    for name in new.env.keys().filter(|it| new.secrets.contains_key(*it)) {
        if key == "env" || key.strip_prefix("env.") == Some(name.as_str()) {
            return Err(SettingsError::IsSecret(name.clone()));
        }
    }
    if let ("model", Some(typed)) = (key, &new.model) {
        let model = resolve(context.layout, &agent, typed.clone()).await?;
        set_model(context, &agent, &new, &model).await?;
    } else {
        check(context, &agent, key, &new).await?;
        file.set(key, value)?;
        if key.split('.').next() == Some("env") && text::has_key(value) {
            context.ui.warn(KEY_IN_VARIABLE);
        }
        apply(context, &agent).await;
    }
    Ok(json!({key: file.get(Some(key))?}))
}

/// Returns the key to its default.
pub async fn unset(context: Context<'_>, key: &str) -> Result<(), SettingsError> {
    if matches!(key, "harness" | "model") {
        return Err(SettingsError::Needed(key.into()));
    }
    let agent = context.agent()?;
    agent.config_file().unset(key)?;
    apply(context, &agent).await;
    Ok(())
}

async fn check(context: Context<'_>, agent: &Agent, key: &str, new: &Config) -> Result<(), Cause> {
    let layout = context.layout;
    match (key.split('.').next().unwrap_or(key), &new.model) {
        ("contract", _) => drop(contract::load(agent, new.contract.as_deref())?),
        ("voice", _) => {
            if let Some(key) = models::check_voice(context, agent, &new.voice)? {
                Keys::of(layout, agent).save(&key)?;
            }
        }
        ("web", _) => lnk_tools::web::search::save_key(layout, agent, new, context.ui).await?,
        ("shares" | "tools", _) => {
            Share::granted(layout, &new.shares)?;
            lnk_tools::check_apart(layout, &new.tools, &new.shares)?;
        }
        ("context_window" | "max_output", Some(model)) => {
            let (_, harness) = context.harness(Some(&new.harness)).await?;
            let (harness, limits) = (&harness.manifest, Limits::from(new));
            let selector = Selector {
                layout,
                agent,
                harness,
                limits,
            };
            if let Err(error) = selector.saved_target(model).await
                && error.is_about_size()
            {
                return Err(error.into());
            }
        }
        _ => {}
    }
    Ok(())
}

async fn set_model(
    context: Context<'_>,
    agent: &Agent,
    new: &Config,
    model: &ModelName,
) -> Result<(), SettingsError> {
    // The new value may be what mends the file.
    let old = agent.config_file().read().ok().and_then(|old| old.model);
    let (_, harness) = context.harness(Some(&new.harness)).await?;
    let is_stopped = client::status(agent).await?.state == State::Stopped;
    let selector = Selector {
        layout: context.layout,
        agent,
        harness: &harness.manifest,
        limits: Limits::from(new),
    };
    let selection = match models::select(context, &selector, model).await {
        Err(ModelError::Key(missing @ KeyError::Missing(_))) if is_stopped => {
            let warning = format!("{missing} yet; `lnk agent start` takes it or asks for it");
            context.ui.warn(&warning);
            Selection::unchecked(model)
        }
        selection => selection?,
    };
    models::save(context, agent, &selection)?;
    agent.config_file().set("model", &model.to_string())?;
    match old.filter(|old| old != model) {
        None => apply(context, agent).await,
        replaced => or_restore(context, agent, replaced, take_up(context, agent).await).await?,
    }
    Ok(())
}

/// If the agent did not come up on a new model, gives it back the one that was `replaced`.
pub(crate) async fn or_restore<T>(
    context: Context<'_>,
    agent: &Agent,
    replaced: Option<ModelName>,
    outcome: Result<T, Cause>,
) -> Result<T, SettingsError> {
    match (outcome, replaced) {
        (Err(cause), Some(model)) => {
            agent.config_file().set("model", &model.to_string())?;
            apply(context, agent).await;
            Err(SettingsError::ModelKept { cause, model })
        }
        (outcome, _) => Ok(outcome?),
    }
}

/// Has a running agent take up settings that have been saved. As they stay saved, its failure to
/// do so is only a warning.
pub(crate) async fn apply(context: Context<'_>, agent: &Agent) {
    if let Err(cause) = take_up(context, agent).await {
        context.ui.warn(&format!(
            "the settings are saved, but the agent cannot take them up yet: {}",
            Report::from(cause)
        ));
    }
}

/// Returns once a running agent has taken up its settings. One that sleeps does so when it wakes.
async fn take_up(context: Context<'_>, agent: &Agent) -> Result<(), Cause> {
    let state = client::status(agent).await?.state;
    if !matches!(state, State::Stopped | State::Asleep) {
        let client = Client::ask(agent, Request::Ready).await?;
        client.status(crate::steps(context.ui)).await?;
    }
    Ok(())
}
