//! Writing declared settings into `agent.toml`.

use std::io;

use link_plugin::files;
use toml::{Table, Value};
use toml_edit::{DocumentMut, TableLike};

use super::edit::{assign, put};
use super::{ConfigError, ConfigFile};
use crate::config::Config;
use crate::config::declared::{Declared, differences, merge};

/// What was last declared, by its path in the agent's folder.
const LAST_DECLARED: &str = ".lnk/agent.declared.json";

/// Stands for a key in an error.
const KEY: &str = "the declared settings";

/// Dotted keys.
#[derive(Default)]
pub struct Applied {
    pub changed: Vec<String>,
    /// Declared ones that had been given another value since.
    pub overridden: Vec<String>,
}

impl ConfigFile {
    pub fn apply(&self, declared: &Declared) -> Result<Applied, ConfigError> {
        let (before, mut applied) = (self.last_declared()?, Applied::default());
        self.edit(KEY, |document| {
            applied = declare(document, &before, declared)
        })?;
        let json = serde_json::to_vec(&declared.table).map_err(io::Error::from)?;
        files::write(&self.path.with_file_name(LAST_DECLARED), json)?;
        Ok(applied)
    }

    /// The settings that [`Self::apply`] would save.
    pub fn preview_declared(&self, declared: &Declared) -> Result<Config, ConfigError> {
        let before = self.last_declared()?;
        let change = |document: &mut DocumentMut| drop(declare(document, &before, declared));
        Ok(self.edited(KEY, change)?.1)
    }

    fn last_declared(&self) -> io::Result<Table> {
        files::read_json(&self.path.with_file_name(LAST_DECLARED))
    }
}

fn declare(document: &mut DocumentMut, before: &Table, declared: &Declared) -> Applied {
    // It has just been parsed as TOML.
    let current: Table = document.to_string().parse().unwrap_or_default();
    let merged = merge(&current, before, &declared.table);
    let changed = differences(&current, &merged);
    let mut overridden = differences(&current, &merge(&current, before, before));
    overridden.retain(|it| changed.contains(it));
    rewrite(document.as_table_mut(), &current, &merged);
    // A model's name may need a later format.
    if let Some(model) = declared.table.get("model").and_then(Value::as_str) {
        put(document, "model", model.into());
    }
    Applied {
        changed,
        overridden,
    }
}

/// Touches only what differs, so that the comments on the rest stay.
fn rewrite(written: &mut dyn TableLike, from: &Table, to: &Table) {
    for key in from.keys().filter(|key| !to.contains_key(*key)) {
        written.remove(key);
    }
    for (key, new) in to.iter().filter(|(key, new)| from.get(*key) != Some(new)) {
        let Value::Table(new) = new else {
            if let Ok(value) = new.to_string().parse() {
                assign(written, key, value);
            }
            continue;
        };
        let old = from.get(key).and_then(Value::as_table);
        if old.is_none() {
            let mut table = toml_edit::Table::new();
            table.set_implicit(!new.is_empty());
            written.insert(key, table.into());
        }
        if let Some(item) = written.get_mut(key) {
            // With no heading, an empty table would not be written at all.
            if let Some(table) = item.as_table_mut().filter(|_| new.is_empty()) {
                table.set_dotted(false);
                table.set_implicit(false);
            }
            if let Some(inner) = item.as_table_like_mut() {
                rewrite(inner, old.unwrap_or(&Table::new()), new);
            }
        }
    }
}
