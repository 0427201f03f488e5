//! Link's own install of a harness.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use lnk_agent::{Agent, Layout};
use lnk_harness::plugin::Harness;
use lnk_harness::update;

/// What Link holds of one harness for one agent.
pub struct Installed {
    /// `Harnesses/<harness>/`, with the harness's home and its snapshots.
    pub folder: Option<PathBuf>,
    /// The releases that no other agent needs.
    pub releases: Vec<PathBuf>,
    pub shared_releases: Vec<PathBuf>,
}

impl Installed {
    pub fn find(layout: &Layout, agent: &Agent, harness: &Harness) -> io::Result<Self> {
        let folder = agent.harnesses().join(harness.name());
        let mut all = BTreeSet::from_iter(update::needed_by(&folder));
        all.extend(harness.installed(layout).unwrap_or_default());
        all.retain(|release| release.parent() == Some(&layout.store));
        let (mut releases, mut shared_releases) = (Vec::new(), Vec::new());
        for release in all {
            if update::is_needed_elsewhere(&release, &folder)? {
                shared_releases.push(release);
            } else {
                releases.push(release);
            }
        }
        Ok(Self {
            folder: Some(folder).filter(|folder| folder.is_dir()),
            releases,
            shared_releases,
        })
    }

    /// The agent's own folder for the harness must be gone by now.
    pub(super) fn remove_releases(&self) -> io::Result<()> {
        for release in &self.releases {
            // An agent may have taken it up while the user was being asked.
            if !update::is_needed_elsewhere(release, Path::new(""))? {
                update::remove_release(release)?;
            }
        }
        Ok(())
    }
}
