//! The plugins that the user added, at rest.
//!
//! ```text
//! Plugins/<name>/lnk-<name>     the program
//! Plugins/<name>/files/         or else a description, which a plugin beside `lnk` serves
//! Plugins/<name>/plugin.json    its record: who signed it, and the manifest that the user saw
//! Plugins/.staging/             the files of a plugin that is being added
//! Plugins/.lock                 held by whoever adds or removes one
//! ```

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use link_plugin::asp::RelativeName;
use link_plugin::files;
use link_plugin::manifest::Manifest;
use lnk_agent::{Layout, Name};
use serde::{Deserialize, Serialize};

use super::signature::Key;
use super::{PREFIX, PluginError, core_version};

const RECORD: &str = "plugin.json";
/// In an added plugin's folder: the description, and the files that go with it.
pub(super) const FILES: &str = "files";

/// What an added plugin has in place of a program.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Described {
    /// The plugin that serves it.
    pub by: Name,
    pub file: RelativeName,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    /// The key that signed it, if it is a program that came signed.
    pub key: Option<Key>,
    pub manifest: Manifest,
    #[serde(default)]
    pub described: Option<Described>,
}

impl Record {
    /// Whether it comes from the makers of this `lnk`.
    pub(super) fn is_official(&self) -> bool {
        self.key.as_ref().is_some_and(Key::is_release)
    }
}

#[derive(Debug, Clone)]
pub struct Added {
    pub name: Name,
    folder: PathBuf,
}

impl Added {
    pub fn all(layout: &Layout) -> io::Result<Vec<Self>> {
        let entries = match fs::read_dir(layout.plugins()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?.collect::<io::Result<Vec<_>>>()?,
        };
        let named = |entry: &fs::DirEntry| entry.file_name().to_str()?.parse().ok();
        let mut names: Vec<Name> = entries.iter().filter_map(named).collect();
        names.sort();
        let found = names.iter().filter_map(|name| Self::find(layout, name));
        Ok(found.collect())
    }

    /// A folder is a plugin from the moment that it has its record.
    pub fn find(layout: &Layout, name: &Name) -> Option<Self> {
        Some(Self::named(layout, name)).filter(|added| added.folder.join(RECORD).exists())
    }

    fn named(layout: &Layout, name: &Name) -> Self {
        Self {
            name: name.clone(),
            folder: layout.plugins().join(name.as_str()),
        }
    }

    pub fn program(&self) -> PathBuf {
        self.folder.join(program_name(&self.name))
    }

    /// The plugin that serves it, and its description, if it has one in place of a program.
    pub fn description(&self) -> Option<(Name, PathBuf)> {
        let Described { by, file } = self.record().ok()?.described?;
        Some((by, self.folder.join(FILES).join(file)))
    }

    pub fn record(&self) -> Result<Record, PluginError> {
        let read = || {
            Ok(serde_json::from_slice(&fs::read(
                self.folder.join(RECORD),
            )?)?)
        };
        read().map_err(|source| PluginError::BadRecord {
            name: self.name.clone(),
            source,
        })
    }

    /// Whether it is used in place of a plugin of its name beside `lnk`. A newer `lnk` ends that.
    pub(super) fn updates_namesake(&self) -> bool {
        self.record()
            .is_ok_and(|record| record.is_official() && record.manifest.version >= core_version())
    }

    pub fn remove(self, layout: &Layout) -> io::Result<()> {
        let _lock = lock(layout)?;
        fs::remove_file(self.folder.join(RECORD))?;
        files::remove(&self.folder)
    }
}

pub(super) fn program_name(plugin: &Name) -> String {
    format!("{PREFIX}{plugin}")
}

/// Where a plugin's files wait for the user's yes. Dropping it removes them.
pub(super) struct Staging {
    folder: PathBuf,
    _lock: File,
}

impl Staging {
    pub fn create(layout: &Layout) -> io::Result<Self> {
        let staging = Self {
            _lock: lock(layout)?,
            folder: layout.plugins().join(".staging"),
        };
        files::remove(&staging.folder)?;
        fs::create_dir(&staging.folder)?;
        Ok(staging)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The record goes last: after a kill, new files run under grants that the user gave before.
    pub fn commit(self, layout: &Layout, name: &Name, record: &Record) -> io::Result<Added> {
        let added = Added::named(layout, name);
        fs::create_dir_all(&added.folder)?;
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let target = added.folder.join(entry.file_name());
            if target.is_dir() {
                files::remove(&target)?;
            }
            fs::rename(entry.path(), target)?;
        }
        files::write(&added.folder.join(RECORD), serde_json::to_vec(record)?)?;
        Ok(added)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // The next one to be made clears whatever is left.
        files::remove(&self.folder).ok();
    }
}

fn lock(layout: &Layout) -> io::Result<File> {
    fs::create_dir_all(layout.plugins())?;
    let file = fs::File::create(layout.plugins().join(".lock"))?.into_file();
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(io::Error::other(
            "another `lnk plugin` command is running; let it finish first",
        )),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
