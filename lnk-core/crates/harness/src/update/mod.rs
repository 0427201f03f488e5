//! Which release of its harness an agent runs, and moving between releases with a way back.
//!
//! ```text
//! Harnesses/<harness>/
//!   release      a link to the release in force
//!   trial/       the snapshot to go back to; it exists only while a move is unfinished
//!   previous/    the snapshot from before the last update
//!   held.json    a release that is not to be tried again unasked, and why
//!   rolled-back-home/   the home that the last rollback replaced
//! ```

mod roots;
mod snapshot;

use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use link_plugin::files;
use lnk_agent::journal::JournalError;
use lnk_agent::{Agent, Layout, checkpoint, saved, untrusted};
use serde::{Deserialize, Serialize};

pub use self::roots::{clear_store, is_needed_elsewhere, needed_by, remove_release, remove_unused};
use self::snapshot::Snapshot;

const ROLLED_BACK: &str = "rolled-back-home";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum UpdateError {
    #[error("{0} has not been updated for this agent, so there is nothing to go back to")]
    #[diagnostic(code(not_found))]
    NoPrevious(String),
    #[error("the release to go back to, {}, is gone", .0.display())]
    #[diagnostic(code(not_found))]
    ReleaseGone(PathBuf),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Held {
    /// Its folder's name in the Store.
    pub release: String,
    pub reason: String,
}

/// Where a rollback left the homes that it replaced.
#[derive(Debug)]
pub struct RolledBack {
    pub newer_home: PathBuf,
    /// The home that an earlier rollback replaced, now in `Saved/`.
    pub saved: Option<PathBuf>,
}

/// One agent's releases of one harness.
pub struct Releases<'a> {
    agent: &'a Agent,
    harness: &'a str,
}

impl<'a> Releases<'a> {
    pub fn of(agent: &'a Agent, harness: &'a str) -> Self {
        Self { agent, harness }
    }

    /// The release that the agent last ran, if that is not `pinned` and is still there.
    pub fn other_than(&self, pinned: &Path) -> Option<PathBuf> {
        let linked = fs::read_link(self.path("release")).ok();
        linked.filter(|linked| linked.file_name() != pinned.file_name() && linked.is_dir())
    }

    /// Why `release` is not to be tried, if it is not.
    pub fn held(&self, release: &Path) -> io::Result<Option<Held>> {
        let held: Option<Held> = files::read_json(&self.path("held.json"))?;
        Ok(held.filter(|held| release.ends_with(&held.release)))
    }

    pub fn is_moving(&self) -> bool {
        self.path("trial").exists()
    }

    pub fn release_hold(&self) -> io::Result<()> {
        files::remove(&self.path("held.json"))
    }

    /// Makes `release` the one in force.
    pub fn link(&self, release: &Path) -> io::Result<()> {
        self.agent.check_present()?;
        roots::register(release, &self.path(""));
        replace_link(&self.path("release"), release)
    }

    /// Snapshots the home before `new` may touch it. From here on, a kill means going back.
    pub fn begin(&self, old: &Path, new: &Path, disposable: &[String]) -> Result<(), UpdateError> {
        let staged = self.path("snapshot.new");
        self.hold(new, "the update was interrupted")?;
        let taken = Snapshot::at(&staged, self).take(old, disposable);
        if taken.is_err() {
            untrusted::remove_tree(&staged)?;
        }
        taken?;
        fs::rename(staged, self.path("trial"))?;
        checkpoint("snapshot");
        Ok(())
    }

    pub fn commit(&self) -> io::Result<()> {
        untrusted::remove_tree(&self.path("previous"))?;
        fs::rename(self.path("trial"), self.path("previous"))?;
        self.release_hold()
    }

    /// Goes back, and notes that `new` is not to be tried again.
    pub fn abandon(&self, new: &Path, reason: &str) -> Result<(), UpdateError> {
        self.hold(new, reason)?;
        self.recover()
    }

    /// Goes back to before the last update. What the agent has learned and said since is given to
    /// the old home at its next start.
    pub fn roll_back(&self, layout: &Layout) -> Result<RolledBack, UpdateError> {
        let (previous, newer_home) = (self.path("previous"), self.path(ROLLED_BACK));
        let label = format!("{}-{}", self.agent.name(), self.harness);
        let saved = saved::set_home_aside(layout, &newer_home, &label)?;
        Snapshot::at(&previous, self).keep_gains()?;
        self.hold(&fs::read_link(self.path("release"))?, "it was rolled back")?;
        fs::rename(previous, self.path("trial"))?;
        self.recover()?;
        Ok(RolledBack { newer_home, saved })
    }

    /// The release that a rollback would go back to.
    pub fn previous(&self) -> Result<PathBuf, UpdateError> {
        let release = fs::read_link(self.path("previous/release"))
            .map_err(|_| UpdateError::NoPrevious(self.harness.into()))?;
        if release.is_dir() {
            Ok(release)
        } else {
            Err(UpdateError::ReleaseGone(release))
        }
    }

    /// Finishes going back, if a move was left unfinished. Only whoever holds the agent's lock may
    /// call this, and with the harness stopped.
    pub fn recover(&self) -> Result<(), UpdateError> {
        let trial = self.path("trial");
        if trial.exists() {
            Snapshot::at(&trial, self).restore()?;
            fs::rename(trial, self.path("discarded"))?;
        }
        Ok(untrusted::remove_tree(&self.path("discarded"))?)
    }

    fn hold(&self, release: &Path, reason: &str) -> io::Result<()> {
        let name = release.file_name().unwrap_or_default();
        let held = serde_json::to_vec(&Held {
            release: name.to_string_lossy().into(),
            reason: reason.into(),
        })?;
        self.agent.write(&self.path("held.json"), held)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.agent.harnesses().join(self.harness).join(name)
    }
}

/// The parts of a harness's folder that are not worth saving when it is removed.
pub fn disposable() -> Vec<PathBuf> {
    let records = [
        "release",
        "held.json",
        "previous",
        "snapshot.new",
        "discarded",
    ];
    let caches = ["home", ROLLED_BACK]
        .into_iter()
        .flat_map(|home| saved::CACHES.map(|cache| Path::new(home).join(cache)));
    records
        .into_iter()
        .map(PathBuf::from)
        .chain(caches)
        .collect()
}

/// The release's own name, from its folder's: `<harness>-<release>-<digest>`.
pub fn release_name(harness: &str, folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let release = name
        .strip_prefix(harness)
        .and_then(|rest| rest.strip_prefix('-')?.rsplit_once('-'));
    release.map_or(&*name, |(release, _)| release).to_owned()
}

fn replace_link(link: &Path, target: &Path) -> io::Result<()> {
    if fs::read_link(link).is_ok_and(|now| now == target) {
        return Ok(());
    }
    let staged = link.with_extension("new");
    fs::create_dir_all(link.parent().unwrap_or(link))?;
    files::remove(&staged)?;
    fs::os::unix::fs::symlink(target, &staged)?;
    fs::rename(staged, link)
}

/// Finishes going back wherever a move was left unfinished. The caller holds the agent's lock.
pub fn recover_all(agent: &Agent) -> Result<(), UpdateError> {
    agent
        .names_in(&agent.harnesses())?
        .iter()
        .try_for_each(|name| Releases::of(agent, name.as_str()).recover())
}
