//! Listing the models of the user's own servers.

use lnk_agent::keys::Credential;
use lnk_agent::model::ModelName;
use lnk_agent::{Report, secrets};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use lnk_models::local::{self, Address, Listing, LocalError, LocalModel, Server, address, key};
use secrecy::ExposeSecret;
use serde::Serialize;

use crate::{Cause, Context};

pub struct ListOptions {
    /// The one server to look at, which is then remembered.
    pub url: Option<Address>,
    /// Whether to forget the remembered servers first.
    pub forget: bool,
}

#[derive(Serialize)]
#[serde(transparent)]
pub struct LocalModels {
    pub models: Vec<ListedModel>,
    #[serde(skip)]
    pub searched: Vec<Address>,
    /// Those that answered.
    #[serde(skip)]
    pub servers: Vec<Server>,
}

#[derive(Serialize)]
pub struct ListedModel {
    /// What follows `--model`.
    pub name: ModelName,
    pub server: Server,
    #[serde(flatten)]
    pub model: LocalModel,
    /// Those that can use it.
    pub harnesses: Vec<String>,
    /// Why the others cannot.
    pub refusals: Vec<String>,
}

pub async fn list_local(context: Context<'_>, options: ListOptions) -> Result<LocalModels, Cause> {
    let layout = context.layout;
    let named = match options.url {
        Some(url) => Some((list_named(context, &url).await?, url)),
        None => None,
    };
    // Only now, so that an address that is refused changes nothing.
    if options.forget {
        address::forget_all(layout)?;
    }
    let (searched, listings) = match named {
        Some(((listing, credential), url)) => {
            if let Some(credential) = credential {
                key::save(layout, &url, &credential)?;
            }
            address::remember(layout, &url)?;
            (vec![url], vec![listing])
        }
        None => {
            let places = address::places(layout)?;
            let mut survey = local::survey(layout, &places).await?;
            if survey.refusals.len() == places.len()
                && let Some(refusal) = survey.refusals.pop()
            {
                return Err(refusal.into());
            }
            for refusal in survey.refusals {
                context.ui.warn(&Report::from(refusal).to_string());
            }
            (places, survey.listings)
        }
    };

    let plugins = Harness::all(layout, &Sandboxer::probe(layout)?).await?;
    let harnesses = Vec::from_iter(plugins.into_iter().flatten().flatten());
    let models = listings.iter().flat_map(|Listing { server, models }| {
        models.iter().map(|model| listed(server, model, &harnesses))
    });
    Ok(LocalModels {
        models: models.collect(),
        searched,
        servers: listings.into_iter().map(|it| it.server).collect(),
    })
}

/// The server's models, and the key that it took. A key is sent only to a server that asks for one.
async fn list_named(
    Context { layout, ui, .. }: Context<'_>,
    url: &Address,
) -> Result<(Listing, Option<Credential>), Cause> {
    let demand = match local::list(url, None).await {
        Err(demand @ LocalError::NeedsKey { .. }) => demand,
        listing => return Ok((listing?, None)),
    };
    key::check_nearby(url)?;
    let credential = match (secrets::from_env(key::VARIABLE)?, key::saved(layout, url)) {
        (Some(given), _) => key::credential(url, &given)?,
        (None, Ok(Some(saved))) => saved,
        (None, _) if ui.can_ask() => {
            let typed = ui.secret(&format!("API key of {url}")).await?;
            key::credential(url, typed.expose_secret())?
        }
        (None, _) => return Err(demand.into()),
    };
    let listing = local::list(url, Some(credential.clone())).await?;
    Ok((listing, Some(credential)))
}

fn listed(server: &Server, model: &LocalModel, harnesses: &[Harness]) -> ListedModel {
    let mut listed = ListedModel {
        name: ModelName::Local(model.id.clone()),
        server: server.clone(),
        model: model.clone(),
        harnesses: Vec::new(),
        refusals: Vec::new(),
    };
    for harness in harnesses {
        match model.check(server, &harness.manifest) {
            Ok(()) => listed.harnesses.push(harness.name().into()),
            Err(refusal) => listed.refusals.push(refusal.to_string()),
        }
    }
    listed
}
