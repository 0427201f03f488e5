//! Adding, listing and removing the providers on this machine.

use std::collections::BTreeMap;
use std::sync::Arc;

use lnk_agent::keys::{ChosenKey, KeyError, KeyOrigin, Keys};
use lnk_agent::model::{ANY_MODEL, Addition, ApiName, OwnPrice, Profile, Provider, Providers};
use lnk_agent::{Agent, Layout, secrets};
use lnk_models::model_info::check_key;
use lnk_models::selection::ModelError;
use secrecy::ExposeSecret;
use serde::Serialize;

use crate::error::causes;
use crate::{Cause, Context, settings};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ProvidersError {
    #[error("{} is a built-in provider, whose address and API are Link's to know", .0.name)]
    #[diagnostic(code(already_exists), help("choose another name, or set {} to give it another address", _0.url_variable()))]
    BuiltIn(Arc<Profile>),
    #[error("a new provider needs an address")]
    #[diagnostic(code(needs_input), help("add `--url URL`"))]
    NoUrl,
    #[error("the address is not an http or https address without a password or a query")]
    #[diagnostic(code(invalid))]
    BadUrl,
    #[error("the address ends in {endpoint}, which Link adds by itself")]
    #[diagnostic(code(invalid), help("leave {endpoint} out, and add `--api {api}`"))]
    Endpoint {
        endpoint: &'static str,
        api: &'static str,
    },
    #[error("that is not the name of a variable")]
    #[diagnostic(
        code(invalid),
        help("put the key in a variable, and give its name, as in `--key-env ACME_API_KEY`")
    )]
    BadVariable,
    #[error("{0} is a built-in provider, and has no key or price of yours to remove")]
    #[diagnostic(code(not_found))]
    NothingToRemove(Provider),
    #[error("{provider} is in use by: {agents}")]
    #[diagnostic(
        code(conflict),
        help("first change each one's `model`, `fallback`, `light_model` and schedules")
    )]
    InUse { provider: Provider, agents: String },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}
causes!(ProvidersError);

/// The path of each API's endpoint, and the API's name.
const ENDPOINTS: [(&str, &str); 3] = [
    ("/chat/completions", "chat"),
    ("/responses", "responses"),
    ("/messages", "messages"),
];

/// What is left out stays as it was.
pub struct AddOptions {
    pub name: Provider,
    pub url: Option<String>,
    pub api: Option<ApiName>,
    pub key_env: Option<String>,
    pub price: Option<OwnPrice>,
    /// The model that `price` is for, as `ID` or `NAME/ID`. By default, all.
    pub model: Option<String>,
}

impl AddOptions {
    /// The id of the one model that `price` is for.
    pub fn model_id(&self) -> Option<&str> {
        let model = self.model.as_deref()?;
        let prefix = format!("{}/", self.name);
        Some(model.strip_prefix(prefix.as_str()).unwrap_or(model))
    }
}

#[derive(Serialize)]
pub struct ListedProvider {
    pub name: Provider,
    pub title: String,
    pub url: String,
    pub api: ApiName,
    pub added: bool,
    /// `None` if it takes no key.
    pub key_variable: Option<String>,
    pub key: KeyState,
    /// What it offers besides answers.
    pub services: Vec<String>,
    /// The user's own, by model.
    pub prices: BTreeMap<String, OwnPrice>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum KeyState {
    #[strum(to_string = "not needed")]
    NotNeeded,
    Missing,
    /// In the environment.
    Set,
    Saved,
}

#[derive(Serialize)]
pub struct RemovedProvider {
    pub removed: Provider,
    /// Of a built-in provider, only the user's prices and the key for new agents are removed.
    pub built_in: bool,
}

/// Adds a provider or changes one. Of a built-in one, it saves the key and the user's prices.
pub async fn add(
    context: Context<'_>,
    options: AddOptions,
) -> Result<ListedProvider, ProvidersError> {
    let (layout, name) = (context.layout, options.name.clone());
    let mut providers = Providers::load(layout)?;
    let has_price = options.price.is_some();
    let addition = amended(&providers, options)?;
    providers.added.insert(name.clone(), addition.clone());
    let profile = providers.get(&name)?;

    let keys = Keys::last_saved(layout);
    let key = match keys.choose(&profile) {
        Err(KeyError::Missing(_)) if has_price && !profile.is_added => None,
        Err(KeyError::Missing(_)) if context.ui.can_ask() && profile.takes_typed_key() => {
            let typed = context
                .ui
                .secret(&format!("{} API key", profile.title))
                .await?;
            Some(keys.given(&profile, typed.expose_secret())?)
        }
        Err(KeyError::Missing(_)) if profile.is_added => None,
        key => Some(key?),
    };
    if let Some(key) = key.filter(|it| it.origin != KeyOrigin::LastSaved) {
        check(&key).await?;
        keys.save(&key)?;
    }
    let is_said = addition != Addition::default();
    Providers::save(layout, &name, is_said.then_some(addition))?;
    for agent in users_of(layout, &name)? {
        settings::apply(context, &agent).await;
    }
    Ok(listed(&keys, &profile))
}

pub fn list(context: Context<'_>) -> Result<Vec<ListedProvider>, Cause> {
    let agent = Agent::named(context.layout, context.name);
    let keys = Keys::of(context.layout, &agent);
    let profiles = Providers::load(context.layout)?.all();
    Ok(profiles.iter().map(|it| listed(&keys, it)).collect())
}

/// Removes an added provider with all its keys.
pub async fn remove(
    context: Context<'_>,
    name: Provider,
) -> Result<RemovedProvider, ProvidersError> {
    let layout = context.layout;
    let (profile, users) = (
        Providers::load(layout)?.get(&name)?,
        users_of(layout, &name)?,
    );
    let last_saved = Keys::last_saved(layout);
    if profile.is_added {
        if !users.is_empty() {
            let agents = Vec::from_iter(users.iter().map(|it| it.name().as_str())).join(", ");
            let provider = name;
            return Err(ProvidersError::InUse { provider, agents });
        }
        for agent in Agent::all(layout)? {
            Keys::of(layout, &agent).forget(&name)?;
        }
    } else if profile.prices.is_empty() && matches!(last_saved.saved(&profile), Ok(None)) {
        return Err(ProvidersError::NothingToRemove(name));
    }
    last_saved.forget(&name)?;
    Providers::save(layout, &name, None)?;
    for agent in users {
        settings::apply(context, &agent).await;
    }
    Ok(RemovedProvider {
        removed: name,
        built_in: !profile.is_added,
    })
}

/// What the user has said of the provider before, with what they say now.
fn amended(providers: &Providers, options: AddOptions) -> Result<Addition, ProvidersError> {
    let before = providers.added.get(&options.name).cloned();
    let mut addition = before.unwrap_or_default();
    let is_defined = options.url.is_some() || options.api.is_some() || options.key_env.is_some();
    match providers.get(&options.name) {
        Ok(profile) if !profile.is_added && is_defined => {
            return Err(ProvidersError::BuiltIn(profile));
        }
        Err(_) if options.url.is_none() => return Err(ProvidersError::NoUrl),
        _ => {}
    }
    let given = options
        .url
        .as_deref()
        .unwrap_or_default()
        .trim_end_matches('/');
    if let Some((endpoint, api)) = ENDPOINTS.into_iter().find(|it| given.ends_with(it.0)) {
        return Err(ProvidersError::Endpoint { endpoint, api });
    }
    let model = options.model_id().unwrap_or(ANY_MODEL).to_owned();
    addition.api = options.api.or(addition.api);
    if let Some(url) = options.url.or(addition.url) {
        let url = addition.api.unwrap_or_default().read_url(&url, "/v1");
        addition.url = Some(url.ok_or(ProvidersError::BadUrl)?);
    } else {
        addition.url = None;
    }
    if let Some(variable) = options.key_env {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if !variable.starts_with(|c: char| !c.is_ascii_digit()) || !variable.chars().all(is_plain) {
            return Err(ProvidersError::BadVariable);
        }
        addition.key_env = Some(variable);
    }
    addition.prices.extend(options.price.map(|it| (model, it)));
    Ok(addition)
}

async fn check(key: &ChosenKey) -> Result<(), ModelError> {
    check_key(key).await?.map_or(Ok(()), |it| Err(it.into()))
}

/// The agents whose settings name one of the provider's models.
fn users_of(layout: &Layout, provider: &Provider) -> Result<Vec<Agent>, Cause> {
    let mut agents = Agent::all(layout)?;
    agents.retain(|agent| {
        let config = agent.config();
        config.is_ok_and(|it| it.models().any(|model| model.provider() == Some(provider)))
    });
    Ok(agents)
}

fn listed(keys: &Keys<'_>, profile: &Arc<Profile>) -> ListedProvider {
    let is_set = |variable| matches!(secrets::from_env(variable), Ok(Some(_)));
    let key = match keys.saved(profile) {
        _ if !profile.takes_key() => KeyState::NotNeeded,
        Ok(Some(_)) => KeyState::Saved,
        _ if profile.secret_variables().any(is_set) => KeyState::Set,
        _ => KeyState::Missing,
    };
    ListedProvider {
        name: profile.name.clone(),
        title: profile.title.clone(),
        url: profile.own_url(None).unwrap_or(profile.url.clone()),
        api: profile.api,
        added: profile.is_added,
        key_variable: profile.secret_variables().next().map(String::from),
        key,
        services: profile.services.keys().map(ToString::to_string).collect(),
        prices: profile.prices.clone(),
    }
}
