//! What a typed name means. Local servers have models such as `deepseek/…`, and scripts name them
//! so. A prefix that has become a provider's name must not send their prompts to that provider.

use lnk_agent::keys::{KeyError, Keys};
use lnk_agent::model::{ModelName, ProviderError, Providers};
use lnk_agent::{Agent, Layout};

use super::ModelError;
use crate::catalog::Entry;
use crate::local::{self, LocalError, address};

/// The model that the user means by `typed`.
pub async fn resolve(
    layout: &Layout,
    agent: &Agent,
    typed: ModelName,
) -> Result<ModelName, ModelError> {
    if let Some(hosted) = typed.stated_as_hosted() {
        return Ok(hosted);
    }
    let (ModelName::Hosted { provider, id }, Some(namesake)) = (&typed, typed.local_namesake())
    else {
        return Ok(typed);
    };
    let file = agent.exists().then(|| agent.config_file());
    let config = file.and_then(|file| file.read().ok().or_else(|| file.last_good()));
    let mut in_use = config.iter().flat_map(|config| config.models());
    if let Some(model) = in_use.find(|it| [&typed, &namesake].contains(it)) {
        return Ok(model.clone());
    }
    let profile = match Providers::load(layout)?.get(provider) {
        Err(ProviderError::Unknown(_)) => return Ok(namesake),
        profile => profile?,
    };
    let places = address::places_for(layout, agent)?;
    let survey = local::survey(layout, &places).await?;
    let mut served = survey.listings.iter().flat_map(|it| &it.models);
    if served.any(|model| model.is_named(&typed.to_string())) {
        return Ok(namesake);
    }
    // The server may not be up yet, so the name itself has to tell.
    let doubts = [
        has_silent_server(layout, &survey)?,
        Entry::of(&profile, id).is_none(),
        matches!(
            Keys::of(layout, agent).choose(&profile),
            Err(KeyError::Missing(_))
        ),
    ];
    let is_doubtful = doubts.into_iter().filter(|doubt| *doubt).count() >= 2;
    Ok(if profile.is_vendor && is_doubtful {
        namesake
    } else {
        typed
    })
}

/// Whether a server that the user has named did not say which models it has.
fn has_silent_server(layout: &Layout, survey: &local::Survey) -> Result<bool, LocalError> {
    let answered = Vec::from_iter(survey.listings.iter().map(|it| &it.server.address));
    let named = address::named(layout)?;
    Ok(named.iter().any(|address| !answered.contains(&address)))
}
