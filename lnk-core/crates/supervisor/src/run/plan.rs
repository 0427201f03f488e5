//! What the agent's settings ask to be run.

use std::path::PathBuf;

use link_plugin::setup::Model;
use lnk_agent::config::{Config, Share};
use lnk_agent::model::ModelName;
use lnk_agent::{Agent, Report, contract};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use lnk_models::model_info::Billing;
use lnk_models::relay::Source;
use lnk_models::selection::{Limits, Selector};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum PlanError {
    #[error("the agent has no model")]
    #[diagnostic(code(invalid), help("choose one with `lnk agent start --model MODEL`"))]
    NoModel,
    #[error("{0} is not installed")]
    #[diagnostic(code(not_found), help("`lnk agent start` installs it"))]
    NotInstalled(String),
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
    billing: Billing,
}

impl Plan {
    pub async fn make(
        sandboxer: &Sandboxer,
        agent: &Agent,
        config: Config,
    ) -> Result<Self, Report> {
        let layout = &sandboxer.layout;
        agent.check_present().map_err(Report::io)?;
        Share::granted(layout, &config.shares)?;
        lnk_tools::check_apart(layout, &config.tools, &config.shares)?;
        let mut harness = Harness::find(layout, sandboxer, &config.harness).await?;
        let release = harness
            .in_force(layout, agent)?
            .ok_or_else(|| PlanError::NotInstalled(harness.label()))?;
        let update = harness.untried_update(layout, agent)?;
        harness.name_release(&release);
        contract::load(agent, config.contract.as_deref())?;
        let name = config.model.as_ref().ok_or(PlanError::NoModel)?;
        let limits = Limits::from(&config);
        let selector = Selector {
            layout,
            agent,
            harness: &harness.manifest,
            limits,
        };
        let offer = selector.saved_offer(name).await?;
        Ok(Self {
            model: offer.fit(name, &harness.manifest, limits)?,
            model_name: name.clone(),
            source: offer.source,
            billing: Billing::of(agent, name),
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
            && (&self.release, &self.model, &self.source, self.billing)
                == (&other.release, &other.model, &other.source, other.billing)
            && (&new.shares, &new.tools) == (&old.shares, &old.tools)
            && new.program_folders == old.program_folders
            && (&new.env, &new.secrets) == (&old.env, &old.secrets)
            && (new.limits, &new.timezone) == (old.limits, &old.timezone)
    }
}
