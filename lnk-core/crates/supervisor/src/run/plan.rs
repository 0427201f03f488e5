//! What the agent's settings ask to be run.

use std::path::PathBuf;

use lnk_agent::config::{Config, Share};
use lnk_agent::{Agent, Report, contract};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use lnk_models::relay::Target;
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
    pub target: Target,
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
        let selector = Selector {
            layout,
            agent,
            harness: &harness.manifest,
            limits: Limits::from(&config),
        };
        Ok(Self {
            target: selector.saved_target(name).await?,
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
            && (&self.release, &self.target) == (&other.release, &other.target)
            && (&new.shares, &new.tools) == (&old.shares, &old.tools)
            && new.program_folders == old.program_folders
            && (&new.env, &new.secrets) == (&old.env, &old.secrets)
            && (new.limits, &new.timezone) == (old.limits, &old.timezone)
    }
}
