//! The last good text of a file that cannot be read, which stands in for it until it is mended.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use fs_err as fs;
use link_plugin::{files, markdown};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Agent;

#[derive(Serialize, Deserialize)]
struct Record {
    name: String,
    cause: String,
    last_good: String,
    /// The same, with what has been added or forgotten since.
    current: String,
}

/// Each `name` is a path in the agent's folder.
impl Agent {
    /// A file's text, or what stands in for it. A file that is absent is empty.
    pub fn text(&self, name: &str) -> io::Result<String> {
        match self.record(name)? {
            Some(record) => Ok(record.current),
            None => Ok(files::read_text(&self.folder.join(name))?.unwrap_or_default()),
        }
    }

    /// A file that cannot be read is left alone, and gets the change when it is mended.
    pub(crate) fn set_text(&self, name: &str, text: &str) -> io::Result<()> {
        match self.record(name)? {
            Some(record) => self.save_record(&Record {
                current: text.into(),
                ..record
            }),
            None => self.write(&self.folder.join(name), text),
        }
    }

    pub(crate) fn remove_text(&self, name: &str) -> io::Result<()> {
        match self.record(name)? {
            Some(_) => self.set_text(name, ""),
            None => files::remove(&self.folder.join(name)),
        }
    }

    /// The files that cannot be read, each with the cause.
    pub fn unreadable(&self) -> io::Result<BTreeMap<String, String>> {
        let (folder, mut found) = (self.unreadable_records(), BTreeMap::new());
        if folder.exists() {
            for entry in fs::read_dir(folder)? {
                let path = entry?.path();
                if path.extension().is_some_and(|end| end == "json") {
                    let record: Option<Record> = files::read_json(&path)?;
                    found.extend(record.map(|record| (record.name, record.cause)));
                }
            }
        }
        Ok(found)
    }

    pub(crate) fn mark_unreadable(
        &self,
        name: &str,
        cause: &str,
        last_good: String,
    ) -> io::Result<()> {
        let (last_good, current) = match self.record(name)? {
            Some(record) => (record.last_good, record.current),
            None => (last_good.clone(), last_good),
        };
        self.save_record(&Record {
            name: name.into(),
            cause: cause.into(),
            last_good,
            current,
        })
    }

    /// Makes in the mended file the changes that it has missed.
    pub(crate) fn mark_readable(&self, name: &str) -> io::Result<()> {
        if let Some(record) = self.record(name)?.filter(|it| it.current != it.last_good) {
            let path = self.folder.join(name);
            let mended = files::read_text(&path)?.unwrap_or_default();
            let merged = markdown::merge(&record.last_good, &mended, &record.current);
            self.write(&path, merged)?;
        }
        files::remove(&self.record_path(name))
    }

    pub(crate) fn unreadable_records(&self) -> PathBuf {
        self.private().join("unreadable")
    }

    fn record(&self, name: &str) -> io::Result<Option<Record>> {
        files::read_json(&self.record_path(name))
    }

    fn save_record(&self, record: &Record) -> io::Result<()> {
        self.write(&self.record_path(&record.name), serde_json::to_vec(record)?)
    }

    fn record_path(&self, name: &str) -> PathBuf {
        let digest = hex::encode(Sha256::digest(name));
        self.unreadable_records().join(format!("{digest}.json"))
    }
}
