//! Choosing an agent's model with the user: asking for a key, and showing what was found.

mod further;
mod local;
mod speech;

use lnk_agent::keys::KeyError;
use lnk_agent::model::{ModelName, Profile};
use lnk_agent::secrets::SecretStore;
use lnk_agent::{Agent, Report};
use lnk_models::selection::{self, ModelError, Selection, Selector};
use secrecy::ExposeSecret;

pub(crate) use self::further::{check_list, check_other, select_stored};
pub use self::local::{ListOptions, ListedModel, LocalModels, list_local};
pub(crate) use self::speech::check_voice;
use crate::Context;

const KEY_TRIES: usize = 3;

/// Checks `model`, and asks for a key if it needs one and somebody can answer.
pub(crate) async fn select(
    context: Context<'_>,
    selector: &Selector<'_>,
    model: &ModelName,
) -> Result<Selection, ModelError> {
    let selected = {
        let progress = context.ui.progress();
        if let ModelName::Local(name) = model {
            progress.step(&format!("looking for {name}"));
        }
        selector.select(model, None).await
    };
    match selected {
        Err(ModelError::Key(KeyError::Missing(profile)))
            if context.ui.can_ask() && profile.takes_typed_key() =>
        {
            ask_for_key(context, selector, model, &profile).await
        }
        selected => selected,
    }
}

/// Saves the key or the server, and shows what the user should know of them.
pub(crate) fn save(
    context: Context<'_>,
    agent: &Agent,
    selection: &Selection,
) -> Result<(), ModelError> {
    selection.save(context.layout, agent)?;
    for remark in &selection.remarks {
        context.ui.note(&remark.to_string());
    }
    Ok(())
}

/// The model of an agent that `create` is about to make: the one that was `chosen`, or else the one
/// that it has `inherited`, or else a default.
pub(crate) async fn for_new_agent(
    context: Context<'_>,
    agent: &Agent,
    chosen: Option<ModelName>,
    inherited: Option<ModelName>,
) -> Result<Option<Selection>, ModelError> {
    let model = match (chosen, inherited) {
        // It ran on that name, and its server need not be up now.
        (None, Some(model @ ModelName::Local(_))) => return Ok(Some(Selection::unchecked(&model))),
        (Some(typed), _) => Some(selection::resolve(context.layout, agent, typed).await?),
        (None, Some(model)) => Some(model),
        (None, None) => selection::default_model(context.layout, agent)?,
    };
    Ok(match model {
        Some(model) => Some(Selection::for_later(context.layout, agent, &model).await?),
        None => None,
    })
}

/// Gives an agent that has just been made an identity of its own, and its key.
pub(crate) fn equip(
    context: Context<'_>,
    agent: &Agent,
    selection: Option<&Selection>,
) -> Result<(), ModelError> {
    SecretStore::create(context.layout, agent)?;
    selection.map_or(Ok(()), |selection| save(context, agent, selection))
}

async fn ask_for_key(
    Context { ui, .. }: Context<'_>,
    selector: &Selector<'_>,
    model: &ModelName,
    profile: &Profile,
) -> Result<Selection, ModelError> {
    ui.note(&format!(
        "The agent needs a key from {}. Link keeps it outside the sandbox.\n\
         To try Link without one, cancel this and use the model echo: `lnk agent start --model echo`.",
        profile.key_page
    ));
    let prompt = format!("{} API key", profile.title);
    let attempt = async || {
        let key = ui.secret(&prompt).await.map_err(std::io::Error::other)?;
        selector.select(model, Some(key.expose_secret())).await
    };
    for _ in 1..KEY_TRIES {
        match attempt().await {
            Err(error @ (ModelError::Key(_) | ModelError::Refused(_))) => {
                ui.note(&Report::from(error).to_string());
            }
            outcome => return outcome,
        }
    }
    attempt().await
}
