//! Carrying out the deletion of a harness. Only programs, services and caches are destroyed.
//!
//! A stray becomes one folder in `Saved/`:
//!
//! ```text
//! SOUL.md, MEMORY.md, skills/ …   a workspace without keys, which can be adopted
//! files/                          the stray's own folder
//! keys/                           those of its files that hold keys
//! ```

use std::path::{Path, PathBuf};
use std::{fmt, io};

use fs_err as fs;
use link_plugin::stray::Role;
use lnk_agent::{Agent, Report, saved, untrusted};
use lnk_harness::sandbox::Sandboxer;
use lnk_harness::switch::StateSync;
use lnk_harness::update;
use lnk_harness::update::Releases;
use lnk_supervisor::{Lock, client};
use serde::Serialize;

use super::contents::{self, Contents};
use super::found::{Fate, Found};
use super::installed::Installed;
use super::survey::Survey;
use super::{StrayError, path, secrets};
use crate::Cause;

/// Where a folder was put instead of being destroyed.
#[derive(Debug, Serialize)]
pub struct Saved {
    pub from: PathBuf,
    pub to: PathBuf,
    pub kind: SavedKind,
    /// Where its files that hold keys are, if it has any.
    pub keys: Option<PathBuf>,
    /// Why not all of its memory, persona and skills could be read out of it.
    pub whole_because: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SavedKind {
    /// A stray's folder, as one that can be adopted.
    Workspace,
    /// A stray's folder with nothing to adopt, or its logs.
    Files,
    /// The harness's home in Link.
    Home,
}

impl fmt::Display for Saved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (from, to) = (self.from.display(), self.to.display());
        let ending = match (self.kind, &self.whole_because) {
            (SavedKind::Workspace, _) => ", which `lnk agent harness adopt FOLDER` takes",
            (SavedKind::Home, None) => "; its memory, persona and skills stay with the agent",
            _ => "",
        };
        write!(f, "{from} is saved in {to}{ending}")?;
        if let Some(cause) = &self.whole_because {
            write!(f, "\n  Not all of it could be carried: {cause}")?;
        }
        if let Some(keys) = self.keys.as_deref().map(Path::display) {
            write!(f, "\n  Its files that hold keys are apart, in {keys}")?;
        }
        Ok(())
    }
}

pub struct Removal<'a> {
    pub sandboxer: &'a Sandboxer,
    pub agent: &'a Agent,
    pub survey: &'a Survey<'a>,
    pub installed: &'a Installed,
}

impl Removal<'_> {
    /// What a stray's state folder holds.
    pub async fn read(&self, state: &Found) -> Result<Contents, StrayError> {
        let (layout, harness) = (self.survey.layout, self.survey.harness);
        Contents::read(layout, self.sandboxer, harness, &state.path).await
    }

    /// Stops, saves and removes. `on_saved` gets each folder at once, so that its place is known
    /// even if a later step fails.
    pub async fn run(&self, mut on_saved: impl FnMut(Saved)) -> Result<(), StrayError> {
        self.survey.stop().await?;
        let _stopped = match self.installed.folder {
            Some(_) => Some(self.stop_agent().await?),
            None => None,
        };
        // Only what is still as it was when the user saw the list.
        let now = Survey::take(self.survey.layout, self.sandboxer, self.survey.harness).found;
        let listed = self.survey.found.iter().filter(|found| !found.stays());
        let (kept, destroyed): (Vec<_>, Vec<_>) = listed
            .filter(|found| now.contains(found))
            .partition(|found| found.is_saved);

        // All are read before any moves, since one may lie inside another.
        let mut copies = Vec::new();
        for found in &kept {
            copies.push(self.copy_workspace(found).await?);
        }
        for (found, copy) in kept.iter().zip(copies) {
            self.move_files(found, copy)?
                .into_iter()
                .for_each(&mut on_saved);
        }
        for found in destroyed.iter().filter(|found| found.fate == Fate::Goes) {
            untrusted::remove_tree(&found.path)?;
        }
        self.survey.forget_units().await;

        if let Some(folder) = &self.installed.folder {
            self.save_home(folder)
                .await?
                .into_iter()
                .for_each(&mut on_saved);
        }
        Ok(self.installed.remove_releases()?)
    }

    /// Keeps the agent stopped for as long as the lock is held.
    async fn stop_agent(&self) -> Result<Lock, StrayError> {
        let stopped = client::stop(self.agent).await;
        stopped.map_err(|error| StrayError::AgentRuns(Report::from(error).message))?;
        let lock = Lock::take(self.agent).await?;
        lock.ok_or_else(|| StrayError::AgentRuns("it was started again".into()))
    }

    async fn copy_workspace(&self, found: &Found) -> io::Result<Saved> {
        let mut copy = Saved {
            from: found.path.clone(),
            to: saved::new_folder(self.survey.layout, &contents::source_name(&found.path))?,
            kind: SavedKind::Files,
            keys: None,
            whole_because: None,
        };
        if found.role == Role::State {
            match self.read(found).await {
                Ok(contents) if contents.is_empty() => {}
                Ok(contents) => {
                    contents.save(&copy.to)?;
                    copy.kind = SavedKind::Workspace;
                }
                Err(error) => copy.whole_because = Some(Report::from(error).message),
            }
        }
        Ok(copy)
    }

    fn move_files(&self, found: &Found, mut copy: Saved) -> io::Result<Option<Saved>> {
        let (footprint, from) = (&self.survey.harness.manifest.footprint, &found.path);
        let (files, keys) = (copy.to.join("files"), copy.to.join("keys"));
        // It is gone by now if it lay inside another.
        if found.fate == Fate::Goes && from.symlink_metadata().is_ok() {
            let mut to = files.clone();
            if !path::is_folder(from) {
                fs::create_dir(&files)?;
                to.extend(from.file_name());
            }
            let disposable = programs_in(from, &footprint.disposable);
            saved::move_in(self.survey.layout, from, &to, &disposable)?;
            secrets::set_apart(&files, &keys, &footprint.secrets, &footprint.disposable)?;
            saved::unless_empty(files)?;
        }
        copy.keys = keys.exists().then_some(keys);
        Ok(saved::unless_empty(copy.to.clone())?.map(|_| copy))
    }

    /// Brings the memory, persona and skills into the agent's folder, and sets the home aside. A
    /// home that cannot give them up does not stop that: a broken one is what people come to delete.
    async fn save_home(&self, folder: &Path) -> Result<Option<Saved>, StrayError> {
        let (layout, harness) = (self.survey.layout, self.survey.harness.name());
        // What an interrupted update did to the home is not the agent's memory.
        Releases::of(self.agent, harness).recover()?;
        let carry = async {
            if !self.agent.harness_home(harness).exists() {
                return Ok(None);
            }
            let mut sync = StateSync::open(layout, self.sandboxer, self.agent).await?;
            sync.leave_for_good(&harness.parse().map_err(Cause::of)?)
                .await?;
            Ok::<_, Cause>(sync.remarks.not_carried.into_iter().next())
        };
        let whole_because = carry.await.unwrap_or_else(|error| Some(error.to_string()));
        let label = format!("{}-{harness}", self.agent.name());
        let to = saved::set_aside(layout, folder, &label, &update::disposable())?;
        Ok(to.map(|to| Saved {
            from: folder.into(),
            to,
            kind: SavedKind::Home,
            keys: None,
            whole_because,
        }))
    }
}

/// What `patterns` name in a state folder, but for git checkouts, which may hold the user's work.
fn programs_in(state: &Path, patterns: &[String]) -> Vec<PathBuf> {
    let named = patterns.iter().flat_map(|it| path::inside(state, it));
    named
        .filter(|program| program.join(".git").symlink_metadata().is_err())
        .filter_map(|program| Some(program.strip_prefix(state).ok()?.into()))
        .collect()
}
