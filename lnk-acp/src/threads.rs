//! Which of the harness's sessions continues each thread, and what that session has been told.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use link_plugin::setup::Place;
use link_plugin::{carry, files, markdown};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Record {
    pub thread: String,
    pub session: String,
    pub told: Told,
}

impl Record {
    /// A damaged record counts as none: the chat then goes on from a recap.
    pub fn find(place: &Place, thread: &str) -> Option<Self> {
        files::read_json(&path(place, thread)).ok()?
    }

    pub fn all(place: &Place) -> io::Result<Vec<Self>> {
        let paths = carry::walk(&folder(place), &mut drop)?;
        Ok(paths
            .iter()
            .filter_map(|path| files::read_json(path).ok()?)
            .collect())
    }

    pub fn save(&self, place: &Place) -> io::Result<()> {
        files::write(&path(place, &self.thread), serde_json::to_vec(self)?).map(drop)
    }
}

/// The entries of a briefing, as digests, so that a forgotten fact is not kept here.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Told(BTreeSet<String>);

impl Told {
    pub fn of(briefing: &str) -> Self {
        Self(
            markdown::entries(briefing)
                .iter()
                .map(|entry| digest(entry))
                .collect(),
        )
    }

    /// The entries that `briefing` adds to this. `None` if it takes any back.
    pub fn news_in(&self, briefing: &str) -> Option<Vec<String>> {
        let mut entries = markdown::entries(briefing);
        entries.retain(|entry| !self.0.contains(&digest(entry)));
        self.0.is_subset(&Self::of(briefing).0).then_some(entries)
    }
}

pub fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..12])
}

fn folder(place: &Place) -> PathBuf {
    place.records().join("threads")
}

fn path(place: &Place, thread: &str) -> PathBuf {
    folder(place).join(digest(thread)).with_extension("json")
}
