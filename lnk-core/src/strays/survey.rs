//! What of a harness's footprint is on this machine, and what of that Link may remove.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use link_plugin::stray::{Role, Trace};
use lnk_agent::ui::Ui;
use lnk_agent::{Agent, Layout};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use lnk_supervisor::Lock;
use nix::unistd::{AccessFlags, access, getuid};

use super::found::{Fate, Found};
use super::process::{self, Process};
use super::unit::Unit;
use super::{StrayError, as_root, path};

pub struct Survey<'a> {
    pub layout: &'a Layout,
    pub harness: &'a Harness,
    pub found: Vec<Found>,
    /// What the manifest names and Link does not look at, with why.
    pub refused: Vec<String>,
}

impl<'a> Survey<'a> {
    pub fn take(layout: &'a Layout, sandboxer: &Sandboxer, harness: &'a Harness) -> Self {
        let mut survey = Self {
            layout,
            harness,
            found: Vec::new(),
            refused: Vec::new(),
        };
        let footprint = &harness.manifest.footprint;
        let shared = shared_tmp_folder(layout, sandboxer, harness);
        for trace in &footprint.traces {
            match footprint.check(harness.name(), trace) {
                Ok(_) if Some(&trace.path) == shared.as_ref() => {}
                Ok(name) => survey.look(trace, name),
                Err(error) => survey.refused.push(format!("{:?}: {error}", trace.path)),
            }
        }
        survey.found.sort_by_key(|found| found.role);
        survey
    }

    pub fn warn_of_refused(&self, ui: &dyn Ui) {
        for refused in &self.refused {
            let plugin = self.harness.plugin.display();
            ui.warn(&format!(
                "{plugin} names a path that Link ignores, {refused}"
            ));
        }
    }

    /// The folders that can be adopted, the usual one first.
    pub fn states(&self) -> impl Iterator<Item = &Found> {
        let is_readable =
            |found: &&Found| matches!(found.fate, Fate::Goes | Fate::NeedsRoot | Fate::Checkout);
        self.with_role(Role::State).filter(is_readable)
    }

    pub fn processes(&self) -> Result<Vec<Process>, StrayError> {
        let states = self
            .with_role(Role::State)
            .filter(|found| !found.stays() || matches!(found.fate, Fate::Checkout | Fate::Link));
        let states = Vec::from_iter(states.map(|found| found.path.as_path()));
        process::using(&states, self.harness, &self.layout.user_home)
    }

    /// Stops and disables the units, ends what runs without one, and sees that it stays ended.
    pub async fn stop(&self) -> Result<(), StrayError> {
        let is_idle = self.processes()?.is_empty();
        for unit in self.units() {
            unit.stop(is_idle).await?;
        }
        process::end(|| self.processes()).await
    }

    /// For when the units' files are gone.
    pub async fn forget_units(&self) {
        for unit in self.units() {
            unit.forget().await;
        }
    }

    /// The commands that remove what only root can.
    pub async fn root_commands(&self) -> Vec<String> {
        let mut commands = Vec::new();
        for found in self.found.iter().filter(|it| it.fate == Fate::NeedsRoot) {
            let (path, saved) = (found.path.to_string_lossy(), self.layout.saved());
            let remove = if found.is_saved {
                as_root(["mv", "--", &path, &saved.to_string_lossy()])
            } else {
                as_root(["rm", "-rf", "--", &path])
            };
            commands.push(match Unit::of(found) {
                Some(unit) if !unit.is_manager_offline().await => {
                    format!("{} && {remove}", unit.stop_command())
                }
                _ => remove,
            });
        }
        commands
    }

    fn units(&self) -> impl Iterator<Item = Unit<'_>> {
        self.found
            .iter()
            .filter(|found| !found.stays())
            .filter_map(Unit::of)
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = &Found> {
        self.found.iter().filter(move |found| found.role == role)
    }

    fn look(&mut self, trace: &Trace, name: &str) {
        let (harness, footprint) = (self.harness.name(), &self.harness.manifest.footprint);
        let pattern = trace.path.replace("{uid}", &getuid().to_string());
        let (base, pattern) = match pattern.strip_prefix("~/") {
            Some(pattern) => (self.layout.user_home.clone(), pattern),
            None => (path::system_root(), pattern.trim_start_matches('/')),
        };
        for path in path::expand(&base, pattern, |part| {
            footprint.name_in(harness, part).is_some()
        }) {
            let Some(fate) = self.fate(trace, &path) else {
                continue;
            };
            // Someone else's `node`, or a shell's settings that say nothing of the harness.
            let is_beside_the_point =
                trace.role == Role::Related || footprint.name_in(harness, &trace.path).is_none();
            if is_beside_the_point && matches!(fate, Fate::Namesake | Fate::Link) {
                continue;
            }
            // Several traces may name one path. The first that knows it stands.
            match self.found.iter().position(|found| found.path == path) {
                Some(index)
                    if self.found[index].fate == Fate::Namesake && fate != Fate::Namesake =>
                {
                    drop(self.found.remove(index))
                }
                Some(_) => continue,
                None => {}
            }
            self.found.push(Found {
                role: trace.role,
                path,
                fate,
                former_name: (name != harness).then(|| name.into()),
                is_saved: match trace.role {
                    Role::State => true,
                    // One without a sign is a folder of locks. Logs may have downloads beside them.
                    Role::Leftover => !trace.signs.is_empty(),
                    Role::Service | Role::Program | Role::Related => false,
                },
            });
        }
    }

    /// `None` if nothing is there to speak of.
    fn fate(&self, trace: &Trace, path: &Path) -> Option<Fate> {
        let Layout {
            user_home,
            root,
            store,
            secrets,
            executable,
        } = self.layout;
        let entry = path.symlink_metadata().ok()?;
        let is_known = match &trace.signs[..] {
            [] => !entry.is_symlink(),
            signs => signs.iter().any(|sign| path::shows(path, sign, user_home)),
        };
        let overlaps = |own: &PathBuf| own.starts_with(path) || path.starts_with(own);
        let is_mine = entry.uid() == getuid().as_raw();
        let is_installed_by_root =
            entry.uid() == 0 && matches!(trace.role, Role::Program | Role::Service);
        let outer = self
            .found
            .iter()
            .find(|outer| path.starts_with(&outer.path) && outer.path != path);
        Some(match outer {
            Some(_) if !is_known => return None,
            _ if !is_known && entry.is_symlink() => Fate::Link,
            _ if !is_known => Fate::Namesake,
            _ if trace.role == Role::Related => Fate::Related,
            // A part of a folder stays or goes with it.
            Some(outer) => outer.fate,
            _ if user_home.starts_with(path)
                || [root, store, secrets, executable].into_iter().any(overlaps) =>
            {
                Fate::Links
            }
            _ if !is_mine && !is_installed_by_root => Fate::AnotherUsers,
            _ if entry.is_dir() && path.join(".git").symlink_metadata().is_ok() => Fate::Checkout,
            _ if !is_mine && entry.is_dir()
                || access(path.parent()?, AccessFlags::W_OK).is_err() =>
            {
                Fate::NeedsRoot
            }
            _ => Fate::Goes,
        })
    }
}

/// Whether `folder`, wherever it lies, shows a sign of one of the harness's state folders.
pub fn is_state_of(harness: &Harness, folder: &Path, layout: &Layout) -> bool {
    let (footprint, folder) = (
        &harness.manifest.footprint,
        folder.canonicalize().unwrap_or_default(),
    );
    let is_state = |trace: &&Trace| {
        trace.role == Role::State && footprint.check(harness.name(), trace).is_ok()
    };
    let mut signs = footprint
        .traces
        .iter()
        .filter(is_state)
        .flat_map(|trace| &trace.signs);
    signs.any(|sign| path::shows(&folder, sign, &layout.user_home))
}

/// The harness's folder in `/tmp`, if Link's own agents may be using it.
fn shared_tmp_folder(layout: &Layout, sandboxer: &Sandboxer, harness: &Harness) -> Option<String> {
    let name = harness.manifest.grants.tmp_folder.as_ref()?;
    let is_running = |agent: &Agent| Lock::is_held(agent).unwrap_or(true);
    let is_used = !sandboxer.sandbox.tier().has_private_tmp()
        || Agent::all(layout).map_or(true, |agents| agents.iter().any(is_running));
    is_used.then(|| format!("/tmp/{name}"))
}
