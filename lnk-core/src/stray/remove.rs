//! Link's own install of a harness, and what is saved when a harness is deleted.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use serde::Serialize;

use super::Contents;
use crate::agent::{Agent, Name, untrusted};
use crate::confine::Confiner;
use crate::layout::Layout;
use crate::plugin::Harness;
use crate::report::Report;
use crate::switch::Carrier;
use crate::update::{self, Releases};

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

    /// The agent must be stopped, and its home saved.
    pub fn remove(&self) -> io::Result<()> {
        if let Some(folder) = &self.folder {
            // Renamed first, so that a kill leaves no half of a home to be taken for the whole.
            let doomed = folder.with_file_name(".deleted");
            untrusted::remove_tree(&doomed)?;
            fs::rename(folder, &doomed)?;
            untrusted::remove_tree(&doomed)?;
        }
        for release in &self.releases {
            // An agent may have taken it up while the user was being asked.
            if !update::is_needed_elsewhere(release, Path::new(""))? {
                update::remove_release(release)?;
            }
        }
        Ok(())
    }
}

/// Where what a folder held was put before the folder went.
#[derive(Debug, Serialize)]
pub struct Saved {
    pub from: PathBuf,
    pub to: PathBuf,
    /// Why the whole folder was moved there, if it was.
    pub whole_because: Option<String>,
}

impl Saved {
    pub fn stray(layout: &Layout, contents: &Contents) -> io::Result<Self> {
        let to = new_folder(layout, &contents.source)?;
        contents.save(&to)?;
        Ok(Self {
            from: contents.folder.clone(),
            to,
            whole_because: None,
        })
    }

    /// Brings what a stopped agent's harness holds into the agent's folder. A home that cannot
    /// give all of that up is set aside, since a broken one is what people come to delete.
    pub async fn home(
        layout: &Layout,
        confiner: &Confiner,
        agent: &Agent,
        harness: &Name,
    ) -> Result<Self, Report> {
        let from = agent.harness_home(harness.as_str());
        // What an interrupted update did to the home is not the agent's memory.
        Releases::of(agent, harness.as_str()).recover()?;
        let mut carrier = Carrier::open(layout, confiner, agent).await?;
        let whole_because = match carrier.leave_for_good(harness).await {
            Ok(()) => carrier.remarks.not_carried.into_iter().next(),
            Err(error) => Some(error.message),
        };
        let mut to = agent.folder().to_owned();
        if whole_because.is_some() {
            to = new_folder(layout, &format!("{}-{harness}", agent.name()))
                .map_err(Report::plain)?;
            fs::rename(&from, &to).map_err(Report::plain)?;
        }
        Ok(Self {
            from,
            to,
            whole_because,
        })
    }
}

/// Moves the git checkouts inside a stray's folder to `Saved/`: they may be the user's own work.
pub(super) fn save_checkouts(
    layout: &Layout,
    folder: &std::path::Path,
) -> io::Result<Vec<PathBuf>> {
    let mut saved = Vec::new();
    if folder.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        untrusted::walk(folder, &mut |path, node| {
            let inner = folder.join(path);
            if !matches!(node, untrusted::Node::Folder)
                || inner.join(".git").symlink_metadata().is_err()
            {
                return Ok(true);
            }
            let to = new_folder(layout, "checkout")?.join(path.file_name().unwrap_or_default());
            fs::rename(inner, &to)?;
            saved.push(to);
            Ok(false)
        })?;
    }
    Ok(saved)
}

fn new_folder(layout: &Layout, name: &str) -> io::Result<PathBuf> {
    let saved = layout.root.join("Saved");
    fs::create_dir_all(&saved)?;
    let day = jiff::Timestamp::now().strftime("%Y-%m-%d");
    let folder = tempfile::Builder::new()
        .prefix(&format!("{name}-{day}-"))
        .rand_bytes(4)
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in(saved)?;
    Ok(folder.keep())
}
