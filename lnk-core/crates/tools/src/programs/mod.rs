//! The agent's programs: packages from conda-forge, npm and PyPI, and folders of the owner's.
//!
//! ```text
//! agent.toml                     `programs` lists them
//! programs.lock                  the version and hashes of each; it travels with the agent
//! .lnk/programs/installed.json   where each is in this machine's Store
//! .lnk/programs/bin/             a launcher for each command; it is on the agent's PATH
//! ```

pub mod catalog;
mod error;
mod finish;
pub mod folder;
mod launcher;
mod records;

use lnk_agent::config::{Config, Program};
use lnk_agent::sync::unblock;
use lnk_agent::ui::Ui;
use lnk_agent::{Agent, Layout};
use lnk_harness::plugin::keep_to_registry;
use lnk_harness::sandbox::Sandboxer;
use lnk_install::{InstallError, ProgramLock, Store};
use serde::Serialize;

pub use self::error::ProgramError;
use self::records::{Installed, Records};
use crate::bundle::installer;

/// A program, or a folder of them.
#[derive(Debug, Serialize)]
pub struct Listed {
    pub name: String,
    pub version: Option<String>,
    pub installed: bool,
    pub commands: Vec<String>,
}

pub fn list(layout: &Layout, agent: &Agent, config: &Config) -> Result<Vec<Listed>, ProgramError> {
    let mut record = Records::of(layout, agent).installed()?;
    let programs = config.programs.iter().map(|program| {
        let found = record.remove(program);
        Listed {
            name: program.to_string(),
            installed: found.is_some(),
            version: found.as_ref().map(|it| it.version.clone()),
            commands: found.map(|it| it.commands).unwrap_or_default(),
        }
    });
    let folders = config.program_folders.iter();
    Ok(programs
        .chain(folders.map(|it| folder::listed(layout, it)))
        .collect())
}

/// Takes the program's name, with or without its registry and version.
pub fn remove(layout: &Layout, agent: &Agent, name: &str) -> Result<Program, ProgramError> {
    let (listed, named) = (agent.config()?.programs, name.parse::<Program>().ok());
    let exact = listed.iter().find(|it| {
        named
            .as_ref()
            .is_some_and(|named| named.is_same_package(it))
    });
    let program = exact.or_else(|| listed.iter().find(|it| it.name == name));
    let program = program.ok_or_else(|| ProgramError::NotListed(name.into()))?;
    Records::of(layout, agent).update(Vec::new(), |listed| listed.retain(|it| it != program))?;
    sweep(layout);
    Ok(program.clone())
}

/// Frees the space of the programs that no agent has. A failure only leaves them for the next time.
pub fn sweep(layout: &Layout) {
    if let Err(error) = Store::new(layout.store.clone()).sweep_programs() {
        tracing::warn!("unused programs stay in the Store: {error}");
    }
}

/// Installs programs for one agent.
pub struct ProgramInstaller<'a> {
    pub sandboxer: &'a Sandboxer,
    pub agent: &'a Agent,
    pub ui: &'a dyn Ui,
}

impl ProgramInstaller<'_> {
    /// Adds all of them or none, each in the newest version that it allows.
    pub async fn add(&self, programs: &[Program]) -> Result<Vec<Listed>, ProgramError> {
        // Whatever would keep the result from being saved is found before anything is downloaded.
        self.agent.config()?;
        self.records().locks()?;
        let mut locked = Vec::new();
        for program in programs {
            locked.push((program.clone(), self.lock(program).await?));
        }
        let enlist = |listed: &mut Vec<Program>| {
            for program in programs {
                listed.retain(|other| !other.is_same_package(program));
                listed.push(program.clone());
            }
        };
        self.install(locked, enlist).await?;

        let mut all = list(&self.sandboxer.layout, self.agent, &self.agent.config()?)?;
        all.retain(|it| programs.iter().any(|added| added.to_string() == it.name));
        Ok(all)
    }

    /// Installs what `config` lists and this machine lacks, as after a restore, from the locks
    /// that the agent has. Returns the error of each program that it could not install.
    pub async fn install_missing(&self, config: &Config) -> Vec<ProgramError> {
        let record = match self.records().installed() {
            Ok(record) => record,
            Err(error) => return vec![error.into()],
        };
        let mut errors = Vec::new();
        for program in (config.programs.iter()).filter(|it| !record.contains_key(it)) {
            errors.extend(self.install_locked(program).await.err());
        }
        if self.records().exist() {
            errors.extend(self.records().update(Vec::new(), |_| {}).err());
        }
        errors
    }

    async fn install_locked(&self, program: &Program) -> Result<(), ProgramError> {
        let kept = self.records().locks()?.remove(program);
        let lock = match kept.filter(ProgramLock::is_for_this_platform) {
            Some(lock) => lock,
            None => self.lock(program).await?,
        };
        self.install(vec![(program.clone(), lock)], |_| {}).await
    }

    async fn lock(&self, program: &Program) -> Result<ProgramLock, ProgramError> {
        let store = self.store();
        let locked = installer(&store, self.ui).lock_program(program).await;
        locked.map_err(|cause| ProgramError::of(program, cause))
    }

    async fn install(
        &self,
        locked: Vec<(Program, ProgramLock)>,
        enlist: impl FnOnce(&mut Vec<Program>),
    ) -> Result<(), ProgramError> {
        let outcome = async {
            let store = self.store();
            let _hold = unblock(move || store.hold_programs()).await?;
            let mut installed = Vec::new();
            for (program, lock) in locked {
                installed.push(self.install_one(program, lock).await?);
            }
            for warning in self.records().update(installed, enlist)? {
                self.ui.warn(&warning);
            }
            Ok(())
        }
        .await;
        sweep(&self.sandboxer.layout);
        outcome
    }

    async fn install_one(
        &self,
        program: Program,
        mut lock: ProgramLock,
    ) -> Result<Installed, ProgramError> {
        let failed = |cause| ProgramError::of(&program, cause);
        if let Some(packages) = &mut lock.packages {
            keep_to_registry(packages).map_err(|part| {
                failed(InstallError::InvalidLock(format!(
                    "it leads away from the registry, in `{part}`"
                )))
            })?;
        }
        let scripted = lock.scripted_packages().map_err(failed)?;
        let finish = async |staged: &_| {
            finish::run(self.sandboxer, self.ui, &program, &scripted, staged).await
        };
        let store = self.store();
        let found = installer(&store, self.ui)
            .install_program(&program, &lock, finish)
            .await
            .map_err(failed)?;
        if found.commands.is_empty() {
            return Err(ProgramError::NoCommands(program));
        }
        Ok(Installed {
            program,
            lock,
            found,
        })
    }

    fn store(&self) -> Store {
        Store::new(self.sandboxer.layout.store.clone())
    }

    fn records(&self) -> Records<'_> {
        Records::of(&self.sandboxer.layout, self.agent)
    }
}
