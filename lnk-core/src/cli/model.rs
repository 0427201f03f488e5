//! Settling which model an agent uses, and with which key or server.

use strum::IntoEnumIterator;

use super::Invocation;
use crate::agent::Agent;
use crate::keys::{Credential, KeyError, Keys};
use crate::local::{self, address};
use crate::model::{ModelName, Provider};
use crate::plugin::Harness;
use crate::relay::{Source, Upstream};
use crate::report::Report;

const TRIES: usize = 3;

/// The default model of the first provider whose key is set, or else saved.
pub fn by_keys(keys: &Keys) -> Result<Option<ModelName>, KeyError> {
    let saved = |provider| keys.get(provider);
    for find in [&Credential::from_env as &dyn Fn(_) -> _, &saved] {
        for provider in Provider::iter() {
            if find(provider)?.is_some() {
                return Ok(Some(provider.default_model()));
            }
        }
    }
    Ok(None)
}

/// Saves the model's key if the environment has it, and returns whether the agent has one now.
pub fn adopt_key(keys: &Keys, model: &ModelName) -> Result<bool, KeyError> {
    let &ModelName::Hosted { provider, .. } = model else {
        return Ok(true);
    };
    if let Some(given) = Credential::from_env(provider)? {
        keys.save(provider, &given)?;
    } else if let Some(saved) = keys.get(provider)? {
        saved.check_address(provider)?;
        keys.keep(provider, &saved)?;
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// Makes sure that the agent has a key for `model`, asking for one if need be.
pub async fn require_key(call: &Invocation, keys: &Keys, model: &ModelName) -> Result<(), Report> {
    match *model {
        ModelName::Hosted { provider, .. } if !adopt_key(keys, model)? => {
            Ok(keys.save(provider, &ask_for_key(call, provider).await?)?)
        }
        _ => Ok(()),
    }
}

/// Makes sure that a server has a local model in a form that the harness can use.
pub async fn require_server(
    call: &Invocation,
    agent: &Agent,
    harness: &Harness,
    model: &ModelName,
) -> Result<(), Report> {
    let ModelName::Local(name) = model else {
        return Ok(());
    };
    let config = agent.exists().then(|| agent.config()).transpose()?;
    let chosen = config.and_then(|config| config.context_window);
    let known = address::places_for(&call.layout, agent)?;
    let places = address::distinct(address::from_env()?, known);
    let ready = {
        let mut step = call.console.steps();
        step(&format!("looking for {name}"));
        local::prepare(&places, name, &harness.manifest, chosen).await?
    };
    let (server, window) = (&ready.server, ready.window);
    call.console.note(&call.console.for_agent(&match ready.model.window {
        Some(_) => format!("{name} runs on {server}, with a window of {window} tokens."),
        None => format!(
            "warning: {server} does not say what window {name} has, so {window} tokens are assumed; \
             correct that with `lnk agent config set context_window TOKENS`"
        ),
    }));
    address::keep(agent, &server.address).map_err(Report::plain)
}

async fn ask_for_key(call: &Invocation, provider: Provider) -> Result<Credential, Report> {
    if !call.console.can_ask() {
        return Err(KeyError::Missing(provider).into());
    }
    let profile = provider.profile();
    call.console.note(&format!(
        "The agent needs a key from {}. Link keeps it outside the sandbox.\n\
         To try Link without one, press Ctrl-C and add --model echo.",
        profile.key_page
    ));
    let attempt = async || {
        let prompt = dialoguer::Password::new().with_prompt(format!("{} API key", profile.title));
        let credential = Credential::new(provider, &prompt.interact().map_err(Report::plain)?)?;
        Upstream::new(Source::Hosted(provider, credential.clone()))?
            .check_key(profile.key_check)
            .await?;
        Ok::<_, Report>(credential)
    };
    for _ in 1..TRIES {
        match attempt().await {
            Ok(credential) => return Ok(credential),
            Err(report) => call.console.note(&report.message),
        }
    }
    attempt().await
}
