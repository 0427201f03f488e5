//! Where a harness is on this machine, inside Link and outside.

use std::path::PathBuf;

use lnk_agent::{Agent, Name};
use sandbox_profiles::Tier;
use serde::Serialize;

use super::StrayError;
use super::found::Found;
use super::path::size;
use super::process::Process;
use super::survey::Survey;
use crate::Context;

#[derive(Debug, Serialize)]
pub struct Shown {
    pub harness: String,
    pub release: String,
    /// The harness's title and release.
    #[serde(skip)]
    pub label: String,
    pub sandbox: Tier,
    pub plugin: PathBuf,
    /// The release's folder, if it is installed.
    pub path: Option<PathBuf>,
    pub bytes: Option<u64>,
    pub home: Option<PathBuf>,
    pub home_bytes: Option<u64>,
    pub strays: Vec<Found>,
    pub processes: Vec<Process>,
    pub refused: Vec<String>,
}

pub async fn show(context: Context<'_>, harness: Option<&Name>) -> Result<Shown, StrayError> {
    let (sandboxer, harness) = &context.harness(harness).await?;
    let layout = context.layout;
    let agent = Agent::named(layout, context.name);
    let path = harness.in_force(layout, &agent).unwrap_or_default();
    let mut running = harness.clone();
    path.iter().for_each(|path| running.name_release(path));
    let home = Some(agent.harness_home(harness.name())).filter(|home| home.is_dir());
    let survey = Survey::take(layout, sandboxer, harness);
    survey.warn_of_refused(context.ui);
    Ok(Shown {
        harness: harness.name().into(),
        label: running.label(),
        release: running.manifest.release,
        sandbox: sandboxer.sandbox.tier(),
        plugin: running.plugin,
        bytes: path.as_deref().map(size),
        path,
        home_bytes: home.as_deref().map(size),
        home,
        processes: survey.processes()?,
        strays: survey.found,
        refused: survey.refused,
    })
}
