//! Which programs in the Store are still wanted.
//!
//! Agents under several `LNK_HOME`s may share a Store, so each leaves a link to its record of
//! programs in `.program-users/`.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use link_plugin::files;
use link_plugin::skills::children;
use lnk_agent::config::Program;
use lnk_agent::untrusted;
use serde::{Deserialize, Serialize};

use super::solver::INDEX_CACHE;
use crate::Store;

const USERS: &str = ".program-users";
const SWEEP_LOCK: &str = ".program-users.lock";

/// The programs that one agent has installed.
pub type ProgramRecord = BTreeMap<Program, InstalledProgram>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct InstalledProgram {
    pub version: String,
    pub folder: PathBuf,
    pub commands: Vec<String>,
}

impl Store {
    pub fn programs(&self) -> PathBuf {
        self.root.join("programs")
    }

    /// No program is swept while the result is open. It covers the time from an install to its record.
    pub fn hold_programs(&self) -> io::Result<File> {
        let lock = self.sweep_lock()?;
        lock.lock_shared()?;
        Ok(lock)
    }

    /// Keeps the programs that the [`ProgramRecord`] in this file names, whenever it is read.
    pub fn keep_programs_of(&self, record: &Path) -> io::Result<()> {
        let name = &link_plugin::digest(record.as_os_str().as_encoded_bytes())[..16];
        fs::create_dir_all(self.root.join(USERS))?;
        match fs::os::unix::fs::symlink(record, self.root.join(USERS).join(name)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            linked => linked,
        }
    }

    /// Removes the programs that no agent has. While one is being added, that is left to the adder.
    pub fn sweep_programs(&self) -> io::Result<()> {
        if children(&self.programs())?.is_empty() {
            return Ok(());
        }
        let lock = self.sweep_lock()?;
        if lock.try_lock().is_err() {
            return Ok(());
        }
        let mut wanted = HashSet::new();
        for user in children(&self.root.join(USERS))?.into_values() {
            // A record that cannot be read ends the sweep: there is no telling what it needs.
            let record: ProgramRecord = files::read_json(&user)?;
            if record.is_empty() {
                files::remove(&user)?;
            }
            let folders = record.into_values().map(|program| program.folder);
            wanted.extend(folders.filter_map(|it| Some(it.file_name()?.to_owned())));
        }
        // Renamed first, so that a kill leaves nothing that looks installed.
        let doomed = self.root.join(".program.removed");
        untrusted::remove_tree(&doomed)?;
        for (name, folder) in children(&self.programs())? {
            if !wanted.contains(&name) {
                fs::rename(folder, &doomed)?;
                untrusted::remove_tree(&doomed)?;
            }
        }
        Ok(())
    }

    /// Removes the programs of the agents beneath `root`, but for those that others have too.
    pub fn clear_programs(&self, root: &Path) -> io::Result<()> {
        for user in children(&self.root.join(USERS))?.into_values() {
            if fs::read_link(&user)?.starts_with(root) {
                files::remove(&user)?;
            }
        }
        self.sweep_programs()?;
        fs::remove_dir(self.root.join(USERS)).ok();
        files::remove(&self.root.join(INDEX_CACHE))
    }

    fn sweep_lock(&self) -> io::Result<File> {
        fs::create_dir_all(&self.root)?;
        let mut options = fs::OpenOptions::new();
        options.read(true).append(true).create(true);
        Ok(options.open(self.root.join(SWEEP_LOCK))?.into_file())
    }
}
