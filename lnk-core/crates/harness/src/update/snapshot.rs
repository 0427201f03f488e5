//! A harness's home at one moment, with what Link then knew of it.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use fs_err as fs;
use link_plugin::asp::Kind;
use link_plugin::files;
use lnk_agent::journal::Journal;
use lnk_agent::memory::{Base, Mirror};
use lnk_agent::untrusted::{Durability, Node};
use lnk_agent::{ChatKey, checkpoint, saved, untrusted};
use serde::{Deserialize, Serialize};

use super::{ROLLED_BACK, Releases, UpdateError, replace_link};

const MAX_BYTES: u64 = 4 << 30;

#[derive(Default, Serialize, Deserialize)]
struct Record {
    seen: Vec<(ChatKey, i64)>,
    base: BTreeMap<Kind, Base>,
    /// Whether what has changed in the harness's memory since is to be kept. After a failed update
    /// it is not: it is that update's doing.
    keeps_gains: bool,
}

pub struct Snapshot<'a> {
    folder: &'a Path,
    releases: &'a Releases<'a>,
}

impl<'a> Snapshot<'a> {
    pub fn at(folder: &'a Path, releases: &'a Releases<'a>) -> Self {
        Self { folder, releases }
    }

    pub fn take(&self, release: &Path, disposable: &[String]) -> Result<(), UpdateError> {
        let Releases { agent, harness } = *self.releases;
        untrusted::remove_tree(self.folder)?;
        replace_link(&self.folder.join("release"), release)?;
        let is_disposable = |path: &Path| {
            saved::CACHES
                .into_iter()
                .chain(disposable.iter().map(String::as_str))
                .any(|name| path == Path::new(name))
        };
        copy_home(
            &agent.harness_home(harness),
            &self.folder.join("home"),
            is_disposable,
        )?;

        let mut record = Record {
            seen: Journal::open(agent)?.seen(harness)?,
            ..Record::default()
        };
        for kind in Mirror::KINDS {
            record
                .base
                .insert(kind, Mirror::of(agent, harness).base(kind)?);
        }
        Ok(self.save(&record)?)
    }

    pub fn keep_gains(&self) -> io::Result<()> {
        self.save(&Record {
            keeps_gains: true,
            ..self.record()?
        })
    }

    /// Every step can be repeated.
    pub fn restore(&self) -> Result<(), UpdateError> {
        let Releases { agent, harness } = *self.releases;
        let (record, saved, home) = (
            self.record()?,
            self.folder.join("home"),
            agent.harness_home(harness),
        );
        self.releases
            .link(&fs::read_link(self.folder.join("release"))?)?;
        if saved.exists() {
            if home.exists() {
                // After a rollback it may hold files that only the user can tell the worth of. If
                // those are set aside already, this home has been made since a kill.
                let mut aside = self.releases.path(ROLLED_BACK);
                if !record.keeps_gains || aside.exists() {
                    aside = self.folder.join("failed");
                    untrusted::remove_tree(&aside)?;
                }
                fs::rename(&home, aside)?;
            }
            checkpoint("restoring");
            fs::rename(saved, home)?;
        }

        let journal = Journal::open(agent)?;
        journal.forget_seen(harness)?;
        record
            .seen
            .iter()
            .try_for_each(|(chat, turn)| journal.mark_seen(harness, chat, *turn))?;
        for (kind, base) in record.base.iter().filter(|_| record.keeps_gains) {
            Mirror::of(agent, harness).set_base(*kind, base)?;
        }
        Ok(())
    }

    fn record(&self) -> io::Result<Record> {
        files::read_json(&self.folder.join("record.json"))
    }

    fn save(&self, record: &Record) -> io::Result<()> {
        let path = self.folder.join("record.json");
        self.releases
            .agent
            .write(&path, serde_json::to_vec(record)?)
    }
}

/// Fails for anything that cannot be read, which going back to the copy would lose.
fn copy_home(from: &Path, to: &Path, is_skipped: impl Fn(&Path) -> bool) -> io::Result<()> {
    let too_large =
        || io::Error::other("the harness's home is larger than the 4 GiB that a snapshot may be");
    let mut room = MAX_BYTES;
    untrusted::copy_tree(from, to, Durability::Synced, |path, node| match node {
        _ if is_skipped(path) => Ok(false),
        Node::Unreadable => Err(untrusted::unreadable(&from.join(path))),
        Node::File(file) => {
            room = room
                .checked_sub(file.metadata()?.len())
                .ok_or_else(too_large)?;
            Ok(true)
        }
        _ => Ok(true),
    })
}
