//! The skills in a folder, and reading their front matter.

use std::io;
use std::path::Path;

use link_plugin::files;
use link_plugin::skills::{self, FrontMatter, INDEX};
use serde_json::Value;

pub struct Skill {
    /// Under the folder that it was found in.
    pub path: String,
    /// `None` if its `SKILL.md` cannot be read as text.
    pub front_matter: Option<FrontMatter>,
}

impl Skill {
    pub fn all_in(folder: &Path) -> io::Result<Vec<Self>> {
        let mut indexes = Vec::new();
        for child in skills::children(folder)?.into_values() {
            match child.join(INDEX) {
                index if index.exists() => indexes.push(index),
                _ => indexes.extend(skills::indexes(&child)?.into_values()),
            }
        }
        let read = |index: &Path| {
            let path = index.parent()?.strip_prefix(folder).ok()?;
            let text = files::read_text(index).ok().flatten();
            Some(Self {
                path: path.to_string_lossy().into_owned(),
                front_matter: text.map(|text| FrontMatter::parse(&text)),
            })
        };
        Ok(indexes.iter().filter_map(|index| read(index)).collect())
    }
}

/// Each harness has a table under `metadata`, and some read others'.
pub fn tables(fields: &Value) -> Vec<Value> {
    let metadata = match &fields["metadata"] {
        Value::String(json) => serde_json::from_str(json).unwrap_or_default(),
        table => table.clone(),
    };
    match metadata {
        Value::Object(tables) => tables.into_values().collect(),
        _ => Vec::new(),
    }
}

pub fn is_this_system(name: &str) -> bool {
    name == std::env::consts::OS || (name == "darwin" && cfg!(target_os = "macos"))
}

/// A list's items, or one that stands for a list.
pub fn strings(value: &Value) -> Vec<&str> {
    let items = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(Value::as_str).collect()
}
