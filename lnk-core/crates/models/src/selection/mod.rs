//! Choosing an agent's model. All that can refuse a model comes first, and only then is anything saved.

mod fit;
mod remark;
mod resolve;

use std::io;
use std::sync::Arc;

use futures::future::BoxFuture;
use link_plugin::manifest::HarnessManifest;
use lnk_agent::keys::{ChosenKey, KeyError, KeyOrigin, Keys};
use lnk_agent::model::{Misnomer, ModelName, Profile, Provider, ProviderError, Providers};
use lnk_agent::secrets::SecretError;
use lnk_agent::{Agent, Layout};
use lnk_net::client::ClientError;

use self::fit::Offer;
pub use self::fit::{FitError, Limits};
pub use self::remark::Remark;
pub use self::resolve::resolve;
use crate::hosted::Hosted;
use crate::local::{self, Address, LocalError, Ready, address};
use crate::model_info::{self, Billing, Inspection, KeyRefused, ModelInfo};
use crate::relay::{Finder, Target};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ModelError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Provider(#[from] ProviderError),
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

/// A model that has been accepted, and what the agent needs to reach it. Nothing is saved yet.
pub struct Selection {
    pub model: ModelName,
    pub remarks: Vec<Remark>,
    key: Option<ChosenKey>,
    server: Option<Address>,
    info: Option<ModelInfo>,
    /// Whether it is for use beside the agent's own model, as a fallback is.
    pub is_further: bool,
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
            is_further: false,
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
            ModelName::Hosted { provider, .. } => {
                match Keys::of(layout, agent).choose(&profile(layout, provider)?) {
                    Err(KeyError::Missing(_)) => {}
                    key => return Ok(Self::with_key(model, key?)),
                }
            }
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
        match &self.server {
            Some(server) if self.is_further => address::keep_too(agent, server)?,
            Some(server) => address::keep(agent, server)?,
            None => {}
        }
        Ok(())
    }

    fn with_key(model: &ModelName, key: ChosenKey) -> Self {
        let remark = (key.origin == KeyOrigin::LastSaved).then(|| Remark::LastSavedKey {
            profile: Arc::clone(&key.profile),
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
    let profiles = Providers::load(layout)?.all();
    let found = profiles.iter().filter_map(|profile| {
        let model = profile.default_model()?;
        let key = keys.choose(profile);
        // A key that was set comes before a saved one, even if it is to be refused.
        let rank = match &key {
            Err(KeyError::Missing(_)) => return None,
            Ok(key) if key.origin == KeyOrigin::Given => 0,
            Err(KeyError::Malformed(_) | KeyError::BadAddress(_) | KeyError::BadAccount(_)) => 0,
            Ok(_) => 1,
            Err(_) => 2,
        };
        // A variable that Link used to ignore must not take a script to another provider.
        Some(((!profile.name.is_original(), rank), key.map(|_| model)))
    });
    let best = found.min_by_key(|(rank, _)| *rank);
    best.map(|(_, model)| model).transpose()
}

/// The model for which a new agent asks a key, if there is none for any.
pub fn usual_model() -> ModelName {
    let mut defaults = Providers::built_in().iter();
    let first = defaults.find_map(|it| it.default_model());
    first.unwrap_or(ModelName::Echo)
}

/// Finds, for a running harness, the models that it may be given beside its own.
pub fn finder(layout: &Layout, agent: &Agent, harness: &HarnessManifest) -> Finder {
    // What a harness installs is most of its manifest, and of no use here.
    let harness = HarnessManifest {
        install: Default::default(),
        footprint: Default::default(),
        ..harness.clone()
    };
    let shared = Arc::new((layout.clone(), agent.clone(), harness));
    Box::new(move |model| -> BoxFuture<'static, _> {
        let shared = Arc::clone(&shared);
        Box::pin(async move {
            let (layout, agent, harness) = &*shared;
            let selector = Selector {
                layout,
                agent,
                harness,
                limits: Limits::default(),
            };
            Ok(selector.saved_target(&model).await?)
        })
    })
}

fn profile(layout: &Layout, provider: &Provider) -> Result<Arc<Profile>, ProviderError> {
    Providers::load(layout)?.get(provider)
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
                let profile = profile(self.layout, provider)?;
                let key =
                    typed.map_or_else(|| keys.choose(&profile), |key| keys.given(&profile, key));
                self.select_hosted(model, id, key?).await?
            }
            ModelName::Local(name) => {
                let known = address::places_for(self.layout, self.agent)?;
                let ready = self
                    .prepare(&address::distinct(address::from_env()?, known), name)
                    .await?;
                let info = local_info(&ready);
                let offer = Offer::local(ready.clone(), info.billing);
                let selection = Selection {
                    server: Some(ready.server.address.clone()),
                    info: Some(info),
                    remarks: vec![Remark::Served(Box::new(ready))],
                    ..Selection::unchecked(model)
                };
                (selection, offer)
            }
        };
        offer.fit(model, self.harness, self.limits)?;
        Ok(selection)
    }

    /// For a key that comes from neither the environment nor the user's keyboard.
    pub async fn select_with(&self, id: &str, key: ChosenKey) -> Result<Selection, ModelError> {
        let model = key.profile.name.model(id);
        let (selection, offer) = self.select_hosted(&model, id, key).await?;
        offer.fit(&model, self.harness, self.limits)?;
        Ok(selection)
    }

    /// For a running agent, which uses only what was saved for it.
    pub async fn saved_target(&self, model: &ModelName) -> Result<Target, ModelError> {
        let offer = match model {
            ModelName::Echo => Offer::echo(self.limits),
            ModelName::Hosted { provider, id } => {
                let profile = profile(self.layout, provider)?;
                let credential = Keys::of(self.layout, self.agent).in_use(&profile)?;
                let (info, id) = (self.saved_info(model, &credential.url), id.clone());
                let hosted = Hosted {
                    profile,
                    credential,
                    id,
                };
                Offer::hosted(hosted, &info, self.limits)
            }
            ModelName::Local(name) => {
                let places = address::places_for(self.layout, self.agent)?;
                let ready = self.prepare(&places, name).await?;
                let info = local_info(&ready);
                if info.billing != Billing::of(self.agent, model) {
                    info.save(self.agent, model)?;
                }
                Offer::local(ready, info.billing)
            }
        };
        Ok(offer.fit(model, self.harness, self.limits)?)
    }

    async fn select_hosted(
        &self,
        model: &ModelName,
        id: &str,
        mut key: ChosenKey,
    ) -> Result<(Selection, Offer), ModelError> {
        let mut hosted = Hosted {
            profile: Arc::clone(&key.profile),
            credential: key.credential.clone(),
            id: id.into(),
        };
        let Inspection {
            refusal,
            chat_only,
            info,
            similar,
        } = model_info::inspect(&hosted).await?;
        let warning = match refusal {
            Some(refusal) if key.origin != KeyOrigin::Own || !key.profile.takes_key() => {
                return Err(refusal.into());
            }
            refusal => refusal.map(Remark::SavedKeyRefused),
        };
        key.credential.chat_only = chat_only.unwrap_or(key.credential.chat_only);
        let info = info.unwrap_or_else(|| self.saved_info(model, &key.credential.url));
        hosted.credential.chat_only = key.credential.chat_only;
        let offer = Offer::hosted(hosted, &info, self.limits);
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
