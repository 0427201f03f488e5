//! The models that an agent uses beside its own: fallbacks, the light model, and a schedule's.

use std::collections::HashSet;

use lnk_agent::config::Config;
use lnk_agent::model::{BadModelName, ModelName};
use lnk_agent::{Agent, Report};
use lnk_models::selection::{Limits, ModelError, Selection, Selector, resolve};
use lnk_supervisor::Mode;

use crate::{Cause, Context};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
enum FurtherError {
    #[error("echo is no real model, so it cannot do another's work")]
    #[diagnostic(code(invalid))]
    Echo,
    #[error("the agent has no light model")]
    #[diagnostic(
        code(not_found),
        help("choose one with `lnk agent config set light_model MODEL`")
    )]
    NoLightModel,
    #[error("the agent's settings also name {model}, which it cannot use: {cause}")]
    #[diagnostic(forward(cause))]
    Unusable { model: ModelName, cause: Cause },
}

/// Checks the model that a schedule names, saves its key, and returns the name to store.
pub(crate) async fn check_other(
    context: Context<'_>,
    agent: &Agent,
    typed: ModelName,
) -> Result<ModelName, Cause> {
    if typed.means_light() {
        let light = agent.config()?.light_model;
        light.ok_or_else(|| Cause::of(FurtherError::NoLightModel))?;
        return Ok(typed);
    }
    let selection = select_typed(context, agent, typed).await?;
    super::save(context, agent, &selection)?;
    Ok(selection.model)
}

/// Checks the models of a list, written as TOML or with commas. Once all have passed, it saves
/// their keys and returns the list to store.
pub(crate) async fn check_list(
    context: Context<'_>,
    agent: &Agent,
    key: &str,
    typed: &str,
) -> Result<String, Cause> {
    let models = if typed.trim_start().starts_with('[') {
        agent.config_file().preview(key, typed)?.fallback
    } else {
        let names = typed.split(',').map(str::trim).filter(|it| !it.is_empty());
        let models: Result<_, BadModelName> = names.map(str::parse).collect();
        models.map_err(Cause::of)?
    };
    let mut selections = Vec::new();
    for model in models {
        selections.push(select_typed(context, agent, model).await?);
    }
    let mut names = Vec::new();
    for selection in &selections {
        super::save(context, agent, selection)?;
        names.push(format!("\"{}\"", selection.model));
    }
    Ok(format!("[{}]", names.join(", ")))
}

/// Checks the hosted ones at a start, so that a fallback is not found wanting only when it is
/// needed. To check a local one would be to load it.
pub(crate) async fn select_stored(
    context: Context<'_>,
    own: &Selector<'_>,
    config: &Config,
    mode: Mode,
) -> Result<Vec<Selection>, Cause> {
    let selector = Selector {
        limits: Limits::default(),
        ..*own
    };
    let mut selections = Vec::new();
    let mut seen = HashSet::new();
    let models = config.models().skip(config.model.iter().len());
    for model in models.filter(|it| it.provider().is_some() && seen.insert(*it)) {
        let is_a_schedules =
            !config.fallback.contains(model) && config.light_model.as_ref() != Some(model);
        let unusable = |error: ModelError| FurtherError::Unusable {
            model: model.clone(),
            cause: error.into(),
        };
        let selected = super::select(context, &selector, model).await;
        match selected.map_err(unusable) {
            Ok(selection) => selections.push(selection),
            // Nobody is there to start it again, or the schedule's own runs will tell of it.
            Err(error) if mode == Mode::Foreground || is_a_schedules => {
                context.ui.warn(&Report::from(error).to_string());
            }
            Err(error) => return Err(Cause::of(error)),
        }
    }
    Ok(selections)
}

async fn select_typed(
    context: Context<'_>,
    agent: &Agent,
    typed: ModelName,
) -> Result<Selection, Cause> {
    let model = resolve(context.layout, agent, typed).await?;
    if model == ModelName::Echo {
        return Err(Cause::of(FurtherError::Echo));
    }
    let (_, harness) = context.harness(None).await?;
    let selector = Selector {
        layout: context.layout,
        agent,
        harness: &harness.manifest,
        limits: Limits::default(),
    };
    let mut selection = super::select(context, &selector, &model).await?;
    selection.is_further = true;
    Ok(selection)
}
