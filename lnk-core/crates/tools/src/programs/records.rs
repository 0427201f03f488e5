//! The files that say which programs an agent has, and keeping them in step.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use link_plugin::files;
use lnk_agent::config::Program;
use lnk_agent::{Agent, Layout};
use lnk_install::{InstalledProgram, ProgramLock, ProgramRecord, Store};

use super::error::ProgramError;
use super::launcher;

/// A program that is in the Store, and has yet to be recorded.
pub(super) struct Installed {
    pub program: Program,
    pub lock: ProgramLock,
    pub found: InstalledProgram,
}

pub(super) struct Records<'a> {
    layout: &'a Layout,
    agent: &'a Agent,
}

impl<'a> Records<'a> {
    pub fn of(layout: &'a Layout, agent: &'a Agent) -> Self {
        Self { layout, agent }
    }

    pub fn exist(&self) -> bool {
        self.record_file().exists()
    }

    pub fn locks(&self) -> io::Result<BTreeMap<Program, ProgramLock>> {
        let mut locks = files::read_text(&self.lock_file())?;
        locks.take_if(|text| text.trim().is_empty());
        serde_json::from_str(locks.as_deref().unwrap_or("{}")).map_err(|error| {
            let path = self.lock_file();
            io::Error::other(format!(
                "{} is damaged ({error}); delete it, and Link chooses the versions again",
                path.display()
            ))
        })
    }

    /// Those that are in this Store. A damaged record has none, so they are installed again.
    pub fn installed(&self) -> io::Result<ProgramRecord> {
        let bytes = files::read(&self.record_file())?.unwrap_or_default();
        let mut record: ProgramRecord = serde_json::from_slice(&bytes).unwrap_or_default();
        let programs = self.store().programs();
        record.retain(|_, it| it.folder.starts_with(&programs) && it.folder.exists());
        Ok(record)
    }

    /// Applies `change` to the list in `agent.toml`, and makes the rest agree with that. The list is
    /// written first: after a kill, the next start completes the others from it.
    ///
    /// Returns a warning for each command that an added program takes from another.
    pub fn update(
        &self,
        added: Vec<Installed>,
        change: impl FnOnce(&mut Vec<Program>),
    ) -> Result<Vec<String>, ProgramError> {
        self.agent.check_present()?;
        let folder = self.folder();
        fs_err::create_dir_all(&folder)?;
        let turn = std::fs::File::open(folder)?;
        turn.lock()?;

        let (mut locks, mut record) = (self.locks()?, self.installed()?);
        let before = self.agent.config()?.programs;
        let mut listed = before.clone();
        change(&mut listed);
        if listed != before {
            let names = Vec::from_iter(listed.iter().map(Program::to_string));
            self.agent.config_file().set_names("programs", &names)?;
        }

        locks.retain(|program, _| listed.contains(program));
        record.retain(|program, _| listed.contains(program));
        let mut warnings = Vec::new();
        for added in added.into_iter().filter(|it| listed.contains(&it.program)) {
            record.remove(&added.program);
            warnings.extend(clashes(&added, &record));
            locks.insert(added.program.clone(), added.lock);
            record.insert(added.program, added.found);
        }
        if locks.is_empty() {
            files::remove(&self.lock_file())?;
        } else {
            let text = format!("{:#}\n", serde_json::json!(locks));
            self.agent.write(&self.lock_file(), text)?;
        }
        let text = serde_json::json!(record).to_string();
        self.agent.write(&self.record_file(), text)?;
        if !record.is_empty() {
            self.store().keep_programs_of(&self.record_file())?;
        }
        launcher::write_all(self.agent, &listed, &record)?;
        Ok(warnings)
    }

    fn store(&self) -> Store {
        Store::new(self.layout.store.clone())
    }

    fn folder(&self) -> PathBuf {
        self.agent.private().join("programs")
    }

    fn record_file(&self) -> PathBuf {
        self.folder().join("installed.json")
    }

    fn lock_file(&self) -> PathBuf {
        self.agent.folder().join("programs.lock")
    }
}

fn clashes(added: &Installed, others: &ProgramRecord) -> impl Iterator<Item = String> {
    added.found.commands.iter().filter_map(move |command| {
        let (other, _) = (others.iter()).find(|(_, it)| it.commands.contains(command))?;
        Some(format!(
            "both {other} and {} have the command {command}; the agent gets that of the later one in `programs`",
            added.program
        ))
    })
}
