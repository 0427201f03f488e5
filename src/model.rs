//! Settling an agent's model with the user: asking for a key, and showing what was found.

use lnk_agent::keys::KeyError;
use lnk_agent::model::{ModelName, Provider};
use lnk_agent::secrets::SecretStore;
use lnk_agent::{Agent, Report};
use lnk_models::selection::{ModelError, Selection, Selector};

use super::Invocation;

const TRIES: usize = 3;

/// Checks `model`, and asks for a key if it needs one and there is a terminal.
pub async fn select(
    call: &Invocation,
    selector: &Selector<'_>,
    model: &ModelName,
) -> Result<Selection, ModelError> {
    let selected = {
        let mut step = call.console.steps();
        if let ModelName::Local(name) = model {
            step(&format!("looking for {name}"));
        }
        selector.select(model, None).await
    };
    match selected {
        Err(ModelError::Key(KeyError::Missing(provider))) if call.console.can_ask() => {
            ask_for_key(call, selector, model, provider).await
        }
        selected => selected,
    }
}

/// Saves the key or the server, and shows what the user should know of them.
pub fn save(call: &Invocation, agent: &Agent, selection: &Selection) -> Result<(), Report> {
    selection.save(&call.layout, agent)?;
    for remark in &selection.remarks {
        call.console
            .note(&call.console.for_agent(&remark.to_string()));
    }
    Ok(())
}

/// Gives an agent that has just been made an identity of its own, and its key.
pub fn equip(
    call: &Invocation,
    agent: &Agent,
    selection: Option<&Selection>,
) -> Result<(), Report> {
    SecretStore::create(&call.layout, agent)?;
    selection.map_or(Ok(()), |selection| save(call, agent, selection))
}

async fn ask_for_key(
    call: &Invocation,
    selector: &Selector<'_>,
    model: &ModelName,
    provider: Provider,
) -> Result<Selection, ModelError> {
    let profile = provider.profile();
    call.console.note(&format!(
        "The agent needs a key from {}. Link keeps it outside the sandbox.\n\
         To try Link without one, press Ctrl-C and add --model echo.",
        profile.key_page
    ));
    let attempt = async || {
        let prompt = dialoguer::Password::new().with_prompt(format!("{} API key", profile.title));
        let key = prompt.interact().map_err(std::io::Error::from)?;
        selector.select(model, Some(&key)).await
    };
    for _ in 1..TRIES {
        match attempt().await {
            Err(error @ (ModelError::Key(_) | ModelError::Refused(_))) => {
                call.console.note(&Report::from(error).to_string());
            }
            outcome => return outcome,
        }
    }
    attempt().await
}
