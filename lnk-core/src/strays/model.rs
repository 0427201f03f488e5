//! Offering an agent the model that a stray runs on, with its key.

use std::collections::BTreeMap;
use std::sync::Arc;

use link_plugin::stray::StrayModel;
use lnk_agent::keys::{ChosenKey, Credential, KeyError, KeyOrigin, is_token};
use lnk_agent::model::{ModelName, Profile, Provider, Providers, provider_by_alias};
use lnk_agent::text::excerpt;
use lnk_agent::{Agent, Report};
use lnk_models::selection::{Limits, Selector};

use super::contents::Contents;
use crate::{Cause, Context, models, settings};

/// The names by which harnesses know a server of the user's own.
const LOCAL: [&str; 4] = ["llamacpp", "lmstudio", "ollama", "vllm"];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
enum NotTaken {
    #[error("the agent has a model already")]
    #[diagnostic(code(already_exists))]
    HasModel,
    #[error("`lnk agent harness adopt --yes` takes it")]
    #[diagnostic(code(needs_input))]
    Declined,
    #[error("its address is not an http or https address")]
    #[diagnostic(code(invalid))]
    BadAddress,
}

/// Takes nothing without the user's yes, and replaces no model that the agent has.
pub(super) async fn offer(
    context: Context<'_>,
    agent: &Agent,
    contents: &mut Contents,
) -> Option<ModelName> {
    let mut stray = contents.model.take()?;
    let in_env_file = super::variables::read(&contents.folder);
    stray.variables.extend(in_env_file.unwrap_or_default());
    let name = excerpt(&format!("{}/{}", stray.provider, stray.id), 200);
    let left = |cause: Cause| {
        let line = format!(
            "its model, {name}, and that model's key: {}",
            Report::from(cause)
        );
        contents.left.push(line.replace('\n', "; "));
    };
    take(context, agent, &stray).await.map_err(left).ok()
}

async fn take(context: Context<'_>, agent: &Agent, stray: &StrayModel) -> Result<ModelName, Cause> {
    let (layout, config) = (context.layout, agent.config()?);
    if config
        .model
        .as_ref()
        .is_some_and(|it| *it != ModelName::Echo)
    {
        return Err(Cause::of(NotTaken::HasModel));
    }
    let (prefix, key) = if LOCAL.contains(&stray.provider.as_str()) {
        ("local".to_owned(), None)
    } else {
        let name = provider_by_alias(&stray.provider).unwrap_or(&stray.provider);
        let provider = name.parse::<Provider>().map_err(Cause::of)?;
        let profile = Providers::load(layout)?.get(&provider)?;
        (provider.to_string(), key_of(stray, profile)?)
    };
    let model = format!("{prefix}/{}", stray.id).parse::<ModelName>();
    let model = model.map_err(Cause::of)?;
    let question = match &key {
        Some(key) => format!(
            "Give the agent its model, {model}, and its key for {}?",
            key.credential.url
        ),
        None => format!("Give the agent its model, {model}?"),
    };
    let answer = context.ui.confirm(&question).await;
    answer.map_err(|_| Cause::of(NotTaken::Declined))?;

    let (_, harness) = context.harness(Some(&config.harness)).await?;
    let selector = Selector {
        layout,
        agent,
        harness: &harness.manifest,
        limits: Limits::from(&config),
    };
    let selection = match key {
        Some(key) => selector.select_with(&stray.id, key).await?,
        None => models::select(context, &selector, &model).await?,
    };
    models::save(context, agent, &selection)?;
    agent.config_file().set("model", &model.to_string())?;
    settings::apply(context, agent).await;
    Ok(model)
}

/// The stray's key, for the address to which the stray sends it.
fn key_of(stray: &StrayModel, profile: Arc<Profile>) -> Result<Option<ChosenKey>, Cause> {
    let variables = &stray.variables;
    let Some(key) = setting(stray.key.as_deref(), &profile.key_variables, variables) else {
        return Ok(None);
    };
    let subscription = profile.quirks.subscription_prefix.as_ref();
    if subscription.is_some_and(|prefix| key.starts_with(prefix)) {
        return Err(KeyError::Subscription(profile).into());
    }
    if !is_token(key) {
        return Err(KeyError::Malformed(profile).into());
    }
    let url = match setting(stray.url.as_deref(), &profile.url_variables(), variables) {
        Some(url) => profile.read_url(url),
        None => profile.own_url(None),
    };
    let url = url.filter(|url| !profile.is_added || *url == profile.url);
    Ok(Some(ChosenKey {
        credential: Credential::at(url.ok_or_else(|| Cause::of(NotTaken::BadAddress))?, key),
        origin: KeyOrigin::Given,
        profile,
    }))
}

/// What the settings state, which may be `$NAME` or `${NAME}`, or else the first of the usual variables.
fn setting<'a>(
    stated: Option<&'a str>,
    usual: &[String],
    variables: &'a BTreeMap<String, String>,
) -> Option<&'a str> {
    let lookup = |name: &str| variables.get(name).map(String::as_str);
    let stated = stated.map(str::trim).filter(|it| !it.is_empty());
    let Some(stated) = stated else {
        let mut values = usual.iter().filter_map(|it| lookup(it));
        return values.find(|it| !it.is_empty());
    };
    match stated.strip_prefix('$') {
        Some(name) => lookup(name.trim_matches(['{', '}'])),
        None => Some(stated),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_a_value_or_names_a_variable() {
        let variables = [("OWN", "own"), ("USUAL", "usual")];
        let variables = variables
            .map(|(name, value)| (name.into(), value.into()))
            .into();
        for (stated, found) in [
            ("plain", Some("plain")),
            ("${OWN}", Some("own")),
            ("$OWN", Some("own")),
            ("$UNSET", None),
            (" ", Some("usual")),
        ] {
            assert_eq!(setting(Some(stated), &["USUAL".into()], &variables), found);
        }
    }
}
