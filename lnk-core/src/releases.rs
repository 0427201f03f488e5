//! The harnesses' releases: listing, installing, updating and rolling back. Each operation is on
//! the harness that is `named`, or else the agent's.

use std::path::PathBuf;

use lnk_agent::Name;
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use lnk_harness::switch::StateSync;
use lnk_harness::update::{self, Releases};
use lnk_supervisor::{Lock, client};
use serde::Serialize;

use crate::error::causes;
use crate::lifecycle::{HeldBack, bring_up};
use crate::{Cause, Context};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ReleaseError {
    #[error("the agent was started again, so nothing was changed")]
    #[diagnostic(code(conflict))]
    Restarted,
    #[error(transparent)]
    #[diagnostic(transparent)]
    HeldBack(#[from] HeldBack),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}
causes!(ReleaseError);

#[derive(Serialize)]
pub struct Release {
    pub harness: String,
    pub release: String,
    /// Such as `OpenClaw 2026.1.1`.
    #[serde(skip)]
    pub label: String,
}

impl From<&Harness> for Release {
    fn from(harness: &Harness) -> Self {
        Self {
            harness: harness.name().into(),
            release: harness.manifest.release.clone(),
            label: harness.label(),
        }
    }
}

#[derive(Serialize)]
pub struct Listed {
    #[serde(flatten)]
    pub release: Release,
    pub installed: bool,
    pub path: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct Installed {
    #[serde(flatten)]
    pub release: Release,
    pub path: PathBuf,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Updated {
    AlreadyPinned(Release),
    /// The agent is on another harness, and tries this release when it next uses this one.
    Installed(Release),
    Moved(Release),
}

#[derive(Serialize)]
pub struct RolledBack {
    #[serde(flatten)]
    pub release: Release,
    /// Where the other files of the newer release's home are.
    pub newer_home: PathBuf,
    /// Where those from the rollback before are.
    pub saved: Option<PathBuf>,
}

pub async fn list(Context { layout, ui, .. }: Context<'_>) -> Result<Vec<Listed>, Cause> {
    let mut listed = Vec::new();
    for offered in Harness::all(layout, &Sandboxer::probe(layout)?).await? {
        let offered = offered.inspect_err(|error| ui.warn(&link_plugin::describe(error)));
        for harness in &offered.unwrap_or_default() {
            // One with no pins for this platform is simply not installed.
            let path = harness.installed(layout).unwrap_or_default();
            listed.push(Listed {
                release: harness.into(),
                installed: path.is_some(),
                path,
            });
        }
    }
    Ok(listed)
}

pub async fn install(context: Context<'_>, named: Option<&Name>) -> Result<Installed, Cause> {
    let (sandboxer, harness) = &context.harness(named).await?;
    Ok(Installed {
        release: harness.into(),
        path: harness.ensure_installed(sandboxer, context.ui).await?,
    })
}

/// Moves the agent to the pinned release, or leaves it on its own if that fails.
pub async fn update(context: Context<'_>, named: Option<&Name>) -> Result<Updated, ReleaseError> {
    let (sandboxer, harness) = &context.harness(named).await?;
    let agent = context.agent()?;
    let releases = Releases::of(&agent, harness.name());
    let pinned = harness.ensure_installed(sandboxer, context.ui).await?;
    releases.release_hold()?;
    if releases.other_than(&pinned).is_none() {
        return Ok(Updated::AlreadyPinned(harness.into()));
    }
    if agent.config()?.harness.as_str() != harness.name() {
        return Ok(Updated::Installed(harness.into()));
    }

    let was_running = Lock::is_held(&agent)?;
    let started = bring_up(context, &agent).await;
    if !was_running {
        client::stop(&agent).await?;
    }
    if let Some(held) = HeldBack::of(context.layout, &agent, harness)? {
        return Err(held.into());
    }
    started?;
    Ok(Updated::Moved(harness.into()))
}

/// Goes back to the release before the last update, keeping chats and memory.
pub async fn roll_back(
    context: Context<'_>,
    named: Option<&Name>,
) -> Result<RolledBack, ReleaseError> {
    let (sandboxer, harness) = context.harness(named).await?;
    let agent = context.agent()?;
    let releases = Releases::of(&agent, harness.name());
    let mut previous = harness.clone();
    previous.name_release(&releases.previous()?);
    let was_running = client::stop(&agent).await?;
    let update::RolledBack { newer_home, saved } = {
        let _lock = Lock::take(&agent).await?.ok_or(ReleaseError::Restarted)?;
        let mut state = StateSync::open(context.layout, &sandboxer, &agent).await?;
        releases.recover()?;
        state.leave_all().await?;
        releases.roll_back(context.layout)?
    };
    if was_running {
        bring_up(context, &agent).await?;
    }
    Ok(RolledBack {
        release: Release::from(&previous),
        newer_home,
        saved,
    })
}
