//! The settings that Link imposes on a harness, and which of the user's own they override.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::files;
use crate::setup::Place;

/// What a setting is about, by which Link tells the owner of its own way to do that.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    Model,
    /// Whatever is fitted to the model's window.
    Window,
    /// Work that the harness would begin by itself.
    Schedules,
    Chats,
    Updates,
    /// Approvals, and the harness's own sandbox.
    Access,
    Tools,
    Memory,
    Web,
    /// Calls to the harness's makers.
    Privacy,
    /// What Link needs to run the harness at all.
    #[default]
    #[serde(other)]
    Plumbing,
}

/// A key that Link has set against the user's choice. It has no value, which may be a secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Override {
    /// In the harness's home.
    pub file: String,
    /// Its parts are joined by dots.
    pub key: String,
    #[serde(default)]
    pub topic: Topic,
}

/// A key that Link decides.
#[derive(Debug, Clone)]
pub struct Setting {
    pub file: String,
    pub key: String,
    pub topic: Topic,
    pub wanted: Value,
    /// What the file says now; null if nothing.
    pub found: Value,
}

/// One setting for each value in `wanted` that is no table. `found` is the whole of `file`.
pub fn settings(
    file: &str,
    wanted: &Value,
    found: &Value,
    topic: impl Fn(&str) -> Topic,
) -> Vec<Setting> {
    let mut all = Vec::new();
    leaves(wanted, &mut Vec::new(), &mut |path, wanted| {
        let key = path.join(".");
        // A plain value that stands where Link needs a table is overridden too.
        let found = (path.iter()).fold(found, |at, key| if at.is_object() { &at[key] } else { at });
        all.push(Setting {
            file: file.into(),
            topic: topic(&key),
            key,
            wanted: wanted.clone(),
            found: found.clone(),
        });
    });
    all
}

/// The topic of the longest of the `table`'s keys that is `key`, or a table around it.
pub fn topic_of<'a>(key: &str, table: impl IntoIterator<Item = (&'a str, Topic)>) -> Topic {
    let holds = |(outer, _): &(&str, Topic)| {
        (key.strip_prefix(outer)).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let nearest = (table.into_iter().filter(holds)).max_by_key(|(outer, _)| outer.len());
    nearest.map_or_else(Topic::default, |(_, topic)| topic)
}

/// Calls `visit` with the path and value of everything in `value` that is not an object.
pub fn leaves<'a>(
    value: &'a Value,
    path: &mut Vec<&'a str>,
    visit: &mut impl FnMut(&[&str], &Value),
) {
    let Value::Object(object) = value else {
        return visit(path, value);
    };
    for (key, value) in object {
        path.push(key);
        leaves(value, path, visit);
        path.pop();
    }
}

/// A digest of the value that each key was left with, by its file and key.
type Digests = BTreeMap<String, String>;

/// How the last start left the settings. What is still so is either Link's own, or has been told.
pub(crate) struct LastStart {
    record: PathBuf,
    /// `None` if that start was by a Link that kept no record.
    left: Option<Digests>,
}

impl LastStart {
    /// Must come before this start's model is saved.
    pub(crate) fn load(place: &Place) -> io::Result<Self> {
        let record = place.records().join("imposed.json");
        let left = files::read(&record)?.and_then(|left| serde_json::from_slice(&left).ok());
        let is_first = place.model()?.is_none();
        Ok(Self {
            left: left.or_else(|| is_first.then(Digests::new)),
            record,
        })
    }

    /// Records this start, and returns the overrides that the owner has not heard of.
    pub(crate) fn news(self, before: Vec<Setting>, after: &[Setting]) -> io::Result<Vec<Override>> {
        let now: Digests = after.iter().map(Setting::entry).collect();
        let is_news = |setting: &Setting| {
            let (name, digest) = setting.entry();
            match &self.left {
                Some(left) => left.get(&name) != Some(&digest),
                // A value that Link has just rewritten may have been that older Link's own.
                None => now.get(&name) == Some(&digest),
            }
        };
        let conflicts =
            (before.into_iter()).filter(|it| !it.found.is_null() && it.found != it.wanted);
        let news = conflicts.filter(is_news).map(|setting| Override {
            file: setting.file,
            key: setting.key,
            topic: setting.topic,
        });
        let news = news.collect();
        files::write(&self.record, serde_json::to_vec(&now)?)?;
        Ok(news)
    }
}

impl Setting {
    fn entry(&self) -> (String, String) {
        let name = format!("{}:{}", self.file, self.key);
        (name, crate::digest(self.found.to_string()))
    }
}
