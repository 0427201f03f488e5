//! Choosing an agent's model. All that can refuse a model comes first, and only then is anything saved.

mod fit;

use std::{fmt, io};

use link_plugin::manifest::HarnessManifest;
use lnk_agent::keys::{ChosenKey, Credential, KeyError, KeyOrigin, Keys};
use lnk_agent::model::{Misnomer, ModelName, Provider};
use lnk_agent::secrets::{SecretError, SecretStore};
use lnk_agent::{Agent, Layout};
use lnk_net::client::ClientError;
use strum::IntoEnumIterator;

use self::fit::check_dialect;
pub use self::fit::{FitError, Limits, Offer};
use crate::local::{self, Address, LocalError, Ready, address};
use crate::model_info::{self, Billing, Inspection, KeyRefused, ModelInfo};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ModelError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Key(#[from] KeyError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Refused(#[from] KeyRefused),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Local(#[from] LocalError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Fit(#[from] FitError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Secret(#[from] SecretError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

impl ModelError {
    /// Whether the window or the answer's limit is the cause.
    pub fn is_about_size(&self) -> bool {
        matches!(
            self,
            Self::Fit(FitError::Window { .. } | FitError::Output { .. })
                | Self::Local(LocalError::Window { .. } | LocalError::Load { .. })
        )
    }
}

/// What the user should know of a model that was accepted.
pub enum Remark {
    LastSavedKey { provider: Provider, url: String },
    SavedKeyRefused(KeyRefused),
    NotListed { id: String, similar: String },
    Served(Box<Ready>),
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LastSavedKey { provider, url } => write!(
                f,
                "The agent takes the {} key that was saved last, for {url}. Set {} to give it another.",
                provider.profile().title,
                provider.profile().key_variable
            ),
            Self::SavedKeyRefused(refusal) => {
                write!(f, "warning: the saved key no longer works: {refusal}")
            }
            Self::NotListed { id, similar } => write!(
                f,
                "warning: the provider does not list {id}; did you mean {similar}?"
            ),
            Self::Served(ready) => {
                let Ready {
                    server,
                    model,
                    window,
                } = &**ready;
                let name = &model.id;
                match (&model.remote_host, model.window) {
                    (Some(host), _) => write!(
                        f,
                        "warning: {name} is a cloud model: {server} sends every prompt on to {host}."
                    ),
                    (None, Some(_)) => {
                        write!(
                            f,
                            "{name} runs on {server}, with a window of {window} tokens."
                        )
                    }
                    (None, None) => write!(
                        f,
                        "warning: {server} does not say what window {name} has, so {window} tokens are assumed; \
                         correct that with `lnk agent config set context_window TOKENS`"
                    ),
                }
            }
        }
    }
}

/// A model that has been accepted, and what the agent needs to reach it. Nothing is saved yet.
pub struct Selection {
    pub model: ModelName,
    pub remarks: Vec<Remark>,
    key: Option<ChosenKey>,
    server: Option<Address>,
    info: Option<ModelInfo>,
}

impl Selection {
    /// The model alone, for when its key or its server is yet to come.
    pub fn unchecked(model: &ModelName) -> Self {
        Self {
            model: model.clone(),
            remarks: Vec::new(),
            key: None,
            server: None,
            info: None,
        }
    }

    /// For an agent that is only being made, which needs no network and no key. A name that looks
    /// like a slip is refused, unless a local server has it.
    pub async fn for_later(
        layout: &Layout,
        agent: &Agent,
        model: &ModelName,
    ) -> Result<Self, ModelError> {
        match model {
            ModelName::Hosted { provider, .. } => match Keys::of(layout, agent).choose(*provider) {
                Err(KeyError::Missing(_)) => {}
                key => return Ok(Self::with_key(model, key?)),
            },
            ModelName::Local(name) if Misnomer::of(name).is_some_and(|it| it.is_surely_one()) => {
                local::find(layout, &address::places(layout)?, name).await?;
            }
            ModelName::Local(_) | ModelName::Echo => {}
        }
        Ok(Self::unchecked(model))
    }

    /// Saves the key and the server. The model's name is for the caller to save.
    pub fn save(&self, layout: &Layout, agent: &Agent) -> Result<(), ModelError> {
        // First, so that a kill cannot leave a new address with the old one's price.
        if let Some(info) = &self.info {
            info.save(agent, &self.model)?;
        }
        if let Some(key) = &self.key {
            Keys::of(layout, agent).save(key)?;
        }
        if let Some(server) = &self.server {
            address::keep(agent, server)?;
        }
        Ok(())
    }

    fn with_key(model: &ModelName, key: ChosenKey) -> Self {
        let remark = (key.origin == KeyOrigin::LastSaved).then(|| Remark::LastSavedKey {
            provider: key.provider,
            url: key.credential.url.clone(),
        });
        Self {
            remarks: remark.into_iter().collect(),
            key: Some(key),
            ..Self::unchecked(model)
        }
    }
}

/// The default model of the first provider whose key is set, or else saved.
pub fn default_model(layout: &Layout, agent: &Agent) -> Result<Option<ModelName>, KeyError> {
    let keys = Keys::of(layout, agent);
    let found = Provider::iter().filter_map(|provider| match keys.choose(provider) {
        Err(KeyError::Missing(_)) => None,
        found => Some(found),
    });
    // A key that was set comes before a saved one, even if it is to be refused.
    let best = found.min_by_key(|found| match found {
        Ok(key) if key.origin == KeyOrigin::Given => 0,
        Err(KeyError::Malformed(_) | KeyError::BadAddress(_) | KeyError::BadAccount(_)) => 0,
        Ok(_) => 1,
        Err(_) => 2,
    });
    Ok(best.transpose()?.map(|key| key.provider.default_model()))
}

/// Finds out how an agent on a harness would reach a model.
pub struct Selector<'a> {
    pub layout: &'a Layout,
    pub agent: &'a Agent,
    pub harness: &'a HarnessManifest,
    pub limits: Limits,
}

impl Selector<'_> {
    /// For a command of the user's. `typed` is a key that the user has just typed.
    pub async fn select(
        &self,
        model: &ModelName,
        typed: Option<&str>,
    ) -> Result<Selection, ModelError> {
        let (selection, offer) = match model {
            ModelName::Echo => (Selection::unchecked(model), Offer::echo(self.limits)),
            ModelName::Hosted { provider, id } => {
                let keys = Keys::of(self.layout, self.agent);
                let key =
                    typed.map_or_else(|| keys.choose(*provider), |key| keys.given(*provider, key));
                if let Err(KeyError::Missing(_)) = key {
                    // Nobody is to look for a key that the harness could not use.
                    check_dialect(model, self.harness)?;
                }
                self.select_hosted(model, id, key?).await?
            }
            ModelName::Local(name) => {
                check_dialect(model, self.harness)?;
                let known = address::places_for(self.layout, self.agent)?;
                let ready = self
                    .prepare(&address::distinct(address::from_env()?, known), name)
                    .await?;
                let selection = Selection {
                    server: Some(ready.server.address.clone()),
                    info: Some(local_info(&ready)),
                    remarks: vec![Remark::Served(Box::new(ready.clone()))],
                    ..Selection::unchecked(model)
                };
                (selection, Offer::local(ready))
            }
        };
        offer.fit(model, self.harness, self.limits)?;
        Ok(selection)
    }

    /// For a running agent, which uses only what was saved for it.
    pub async fn saved_offer(&self, model: &ModelName) -> Result<Offer, ModelError> {
        let store = SecretStore::of(self.layout, self.agent)?;
        Ok(match model {
            ModelName::Echo => Offer::echo(self.limits),
            &ModelName::Hosted { provider, ref id } => {
                let key = store.read(&provider.to_string())?;
                let key: Credential = key.ok_or(KeyError::Missing(provider))?;
                let info = self.saved_info(model, &key.url);
                Offer::hosted(provider, key, id, &info, self.limits)
            }
            ModelName::Local(name) => {
                let places = address::places_for(self.layout, self.agent)?;
                let ready = self.prepare(&places, name).await?;
                let info = local_info(&ready);
                if info.billing != Billing::of(self.agent, model) {
                    info.save(self.agent, model)?;
                }
                Offer::local(ready)
            }
        })
    }

    async fn select_hosted(
        &self,
        model: &ModelName,
        id: &str,
        mut key: ChosenKey,
    ) -> Result<(Selection, Offer), ModelError> {
        let Inspection {
            refusal,
            chat_only,
            info,
            similar,
        } = model_info::inspect(key.provider, &key.credential, id).await?;
        let warning = match refusal {
            Some(refusal) if key.origin != KeyOrigin::Own => return Err(refusal.into()),
            refusal => refusal.map(Remark::SavedKeyRefused),
        };
        key.credential.chat_only = chat_only.unwrap_or(key.credential.chat_only);
        let info = info.unwrap_or_else(|| self.saved_info(model, &key.credential.url));
        let offer = Offer::hosted(key.provider, key.credential.clone(), id, &info, self.limits);
        let mut selection = Selection {
            info: Some(info),
            ..Selection::with_key(model, key)
        };
        let id = id.into();
        let not_listed = similar.map(|similar| Remark::NotListed { id, similar });
        selection
            .remarks
            .extend(warning.into_iter().chain(not_listed));
        Ok((selection, offer))
    }

    fn saved_info(&self, model: &ModelName, address: &str) -> ModelInfo {
        let saved = ModelInfo::saved(self.agent, model).filter(|it| it.address == address);
        saved.unwrap_or_else(|| ModelInfo {
            address: address.into(),
            ..ModelInfo::default()
        })
    }

    async fn prepare(&self, places: &[Address], name: &str) -> Result<Ready, LocalError> {
        let (harness, window) = (self.harness, self.limits.window);
        local::prepare(self.layout, places, name, harness, window).await
    }
}

fn local_info(ready: &Ready) -> ModelInfo {
    ModelInfo {
        address: ready.server.address.to_string(),
        billing: match ready.model.remote_host {
            Some(_) => Billing::Unpriced,
            None => Billing::Free,
        },
        ..ModelInfo::default()
    }
}
