//! What the agent's settings ask to be run.

use std::path::PathBuf;

use link_plugin::setup::Model;

use super::Supervisor;
use crate::agent::Config;
use crate::keys::{Credential, KeyError, Keys};
use crate::model::{ModelName, Provider};
use crate::plugin::Harness;
use crate::report::Report;

const ECHO_WINDOW: u32 = 200_000;
const MAX_OUTPUT: u32 = 16_384;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
enum PlanError {
    #[error("the agent has no model")]
    #[diagnostic(help("choose one with `lnk agent start --model MODEL`"))]
    NoModel,
    #[error("{0} is not installed")]
    #[diagnostic(help("`lnk agent start` installs it"))]
    NotInstalled(String),
    #[error("{harness} does not speak the API of {model}")]
    #[diagnostic(help("choose another model with `lnk agent start --model MODEL`"))]
    Dialect { harness: String, model: ModelName },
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
    pub model: Model,
    /// `None` for `echo`.
    pub provider: Option<(Provider, Credential)>,
}

impl Plan {
    pub async fn make(supervisor: &Supervisor, config: Config) -> Result<Self, Report> {
        let Supervisor {
            layout,
            agent,
            confiner,
            ..
        } = supervisor;
        let mut harness = Harness::find(layout, confiner, &config.harness).await?;
        let release = harness
            .in_force(layout, agent)?
            .ok_or_else(|| PlanError::NotInstalled(harness.label()))?;
        let update = harness.untried_update(layout, agent)?;
        harness.name_release(&release);
        let name = config.model.as_ref().ok_or(PlanError::NoModel)?;
        let provider = match *name {
            ModelName::Echo => None,
            ModelName::Hosted { provider, .. } => Some((
                provider,
                Keys::of(layout, agent)
                    .get(provider)?
                    .ok_or(KeyError::Missing(provider))?,
            )),
        };
        Ok(Self {
            model: fit(name, &config, &harness)?,
            config,
            harness,
            release,
            update,
            provider,
        })
    }

    /// Whether a harness that runs by `other` need not restart for this plan.
    pub fn runs_like(&self, other: &Self) -> bool {
        (
            &self.release,
            &self.model,
            &self.provider,
            self.config.network,
        ) == (
            &other.release,
            &other.model,
            &other.provider,
            other.config.network,
        )
    }
}

/// The model as the harness is told of it, if the harness can use it.
fn fit(name: &ModelName, config: &Config, harness: &Harness) -> Result<Model, PlanError> {
    let needs = &harness.manifest.model;
    let (provider, id, dialect, window) = match name {
        ModelName::Echo => (
            "echo".into(),
            "echo",
            needs.dialects.first().copied(),
            ECHO_WINDOW,
        ),
        ModelName::Hosted { provider, id } => {
            let profile = provider.profile();
            (
                provider.to_string(),
                id.as_str(),
                Some(profile.dialect),
                profile.window,
            )
        }
    };
    let (harness, model) = (harness.label(), name.clone());
    let Some(dialect) = dialect.filter(|dialect| needs.dialects.contains(dialect)) else {
        return Err(PlanError::Dialect { harness, model });
    };
    let window = config.context_window.unwrap_or(window);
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
        id: id.into(),
        dialect,
        window,
        max_output: MAX_OUTPUT.min(window / 4),
        vision: true,
    })
}
