//! What the agent's settings ask to be run.

use std::path::PathBuf;

use link_plugin::manifest::Dialect;
use link_plugin::setup::Model;
use strum::IntoEnumIterator;

use super::Supervisor;
use crate::agent::Config;
use crate::contract;
use crate::keys::{KeyError, Keys};
use crate::local::{self, address};
use crate::model::{ModelName, Provider};
use crate::plugin::Harness;
use crate::relay::{self, Source};
use crate::report::Report;
use crate::share::Share;

const ECHO_WINDOW: u32 = 200_000;
const MAX_OUTPUT: u32 = 16_384;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum PlanError {
    #[error("the agent has no model")]
    #[diagnostic(help("choose one with `lnk agent start --model MODEL`"))]
    NoModel,
    #[error("{0} is not installed")]
    #[diagnostic(help("`lnk agent start` installs it"))]
    NotInstalled(String),
    #[error("{harness} does not speak the API of {model}; it works with {working}")]
    #[diagnostic(help("add `--model MODEL` to `lnk agent start` or `lnk agent use`"))]
    Dialect {
        harness: String,
        model: ModelName,
        working: String,
    },
    #[error("{harness} needs a context window of {needed} tokens, and {model} has {window}")]
    #[diagnostic(help("choose another model with `lnk agent start --model MODEL`"))]
    Window {
        harness: String,
        model: ModelName,
        needed: u32,
        window: u32,
    },
}

pub struct Plan {
    pub config: Config,
    pub harness: Harness,
    pub release: PathBuf,
    /// A newer release that is installed and has not been tried.
    pub update: Option<PathBuf>,
    pub model_name: ModelName,
    pub model: Model,
    /// `None` for `echo`.
    pub source: Option<Source>,
}

impl Plan {
    pub async fn make(supervisor: &Supervisor, config: Config) -> Result<Self, Report> {
        let Supervisor {
            layout,
            agent,
            confiner,
            ..
        } = supervisor;
        Share::granted(layout, &config.shares)?;
        crate::tools::check_apart(layout, &config.tools, &config.shares)?;
        let mut harness = Harness::find(layout, confiner, &config.harness).await?;
        let release = harness
            .in_force(layout, agent)?
            .ok_or_else(|| PlanError::NotInstalled(harness.label()))?;
        let update = harness.untried_update(layout, agent)?;
        harness.name_release(&release);
        contract::load(agent, config.contract.as_deref())?;
        let name = config.model.as_ref().ok_or(PlanError::NoModel)?;
        let offer = match name {
            ModelName::Echo => Offer {
                source: None,
                id: name.to_string(),
                window: config.context_window.unwrap_or(ECHO_WINDOW),
                vision: true,
            },
            &ModelName::Hosted { provider, ref id } => {
                let key = Keys::of(layout, agent).get(provider)?;
                let key = key.ok_or(KeyError::Missing(provider))?;
                Offer {
                    source: Some(Source::Hosted(provider, key)),
                    id: id.clone(),
                    window: config.context_window.unwrap_or(provider.profile().window),
                    vision: true,
                }
            }
            ModelName::Local(id) => {
                let (places, chosen) = (address::places_for(layout, agent)?, config.context_window);
                let ready = local::prepare(&places, id, &harness.manifest, chosen).await?;
                Offer {
                    source: Some(Source::Local(ready.server)),
                    id: ready.model.id,
                    window: ready.window,
                    vision: ready.model.vision,
                }
            }
        };
        Ok(Self {
            model: offer.fit(name, &harness)?,
            model_name: name.clone(),
            source: offer.source,
            config,
            harness,
            release,
            update,
        })
    }

    /// Whether a harness that runs by `other` need not restart for this plan.
    pub fn runs_like(&self, other: &Self) -> bool {
        let (new, old) = (&self.config, &other.config);
        !old.grants_more_than(new)
            && (&self.release, &self.model, &self.source)
                == (&other.release, &other.model, &other.source)
            && (&new.shares, &new.tools) == (&old.shares, &old.tools)
    }
}

/// Refuses a model that the harness can be seen, from its name alone, to have no way to call.
pub fn check_dialect(model: &ModelName, harness: &Harness) -> Result<(), PlanError> {
    let served = match model {
        ModelName::Echo => return Ok(()),
        ModelName::Hosted { provider, .. } => provider.profile().dialect,
        ModelName::Local(_) => Dialect::Ollama,
    };
    reaches(harness, served)
        .then_some(())
        .ok_or_else(|| unspoken(model, harness))
}

fn reaches(harness: &Harness, served: Dialect) -> bool {
    relay::dialect_for(served, &harness.manifest.model.dialects).is_some()
}

fn unspoken(model: &ModelName, harness: &Harness) -> PlanError {
    let providers =
        Provider::iter().filter(|provider| reaches(harness, provider.profile().dialect));
    let mut working = Vec::from_iter(providers.map(|provider| format!("{provider}/…")));
    working.extend(reaches(harness, Dialect::Ollama).then(|| "local models".into()));
    working.push("echo".into());
    PlanError::Dialect {
        harness: harness.label(),
        model: model.clone(),
        working: working.join(", "),
    }
}

/// A model, before a harness is considered.
struct Offer {
    source: Option<Source>,
    id: String,
    window: u32,
    vision: bool,
}

impl Offer {
    /// The model as the harness is told of it, if the harness can use it.
    fn fit(&self, name: &ModelName, harness: &Harness) -> Result<Model, PlanError> {
        let needs = &harness.manifest.model;
        let (provider, dialect) = match &self.source {
            None => ("echo".into(), needs.dialects.first().copied()),
            Some(source) => (
                match source {
                    Source::Hosted(provider, _) => provider.to_string(),
                    Source::Local(_) if source.dialect() == Dialect::Ollama => "ollama".into(),
                    Source::Local(_) => "local".into(),
                },
                relay::dialect_for(source.dialect(), &needs.dialects),
            ),
        };
        let dialect = dialect.ok_or_else(|| unspoken(name, harness))?;
        let (harness, model, window) = (harness.label(), name.clone(), self.window);
        if window < needs.min_window {
            return Err(PlanError::Window {
                harness,
                model,
                needed: needs.min_window,
                window,
            });
        }
        Ok(Model {
            provider,
            id: self.id.clone(),
            dialect,
            window,
            max_output: MAX_OUTPUT.min(window / 4),
            vision: self.vision,
        })
    }
}
