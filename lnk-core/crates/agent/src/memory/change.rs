//! What a change to memory or persona adds and removes.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use link_plugin::markdown::{self, Difference};
use serde::Serialize;

use super::listing::counterpart;

/// Each file's text, by its path in the agent's folder. A file that is absent is empty.
pub(super) type Snapshot = BTreeMap<String, String>;

#[derive(Debug, Serialize)]
pub struct Change {
    pub id: i64,
    pub at: Timestamp,
    pub cause: String,
    pub files: Vec<FileChange>,
}

#[derive(Debug, Serialize)]
pub struct FileChange {
    pub file: String,
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

pub(super) fn text_in<'a>(snapshot: &'a Snapshot, name: &str) -> &'a str {
    snapshot.get(name).map_or("", String::as_str)
}

pub(super) fn differing<'a>(a: &'a Snapshot, b: &'a Snapshot) -> BTreeSet<&'a String> {
    let names = a.keys().chain(b.keys());
    names
        .filter(|name| text_in(a, name) != text_in(b, name))
        .collect()
}

/// A note that was withheld or released is compared with itself in its old place, so that the
/// lines that caused it stand out.
pub(super) fn diff(before: &Snapshot, after: &Snapshot) -> Vec<FileChange> {
    let has_moved = |from: &str, to: &str| {
        text_in(after, from).is_empty()
            && text_in(before, to).is_empty()
            && !text_in(after, to).is_empty()
    };
    let compare = |name: &String| {
        let old_name = match counterpart(name) {
            Some(other) if has_moved(name, &other) => return None,
            Some(other) if has_moved(&other, name) => other,
            _ => name.clone(),
        };
        let Difference { added, removed } =
            markdown::compare(text_in(before, &old_name), text_in(after, name));
        Some(FileChange {
            file: name.clone(),
            added,
            removed,
        })
    };
    let names = differing(before, after).into_iter();
    names.filter_map(compare).collect()
}
