//! Changing `agent.toml`, so that it stays valid and the user's comments stay.

use std::io;

use link_plugin::files;
use serde::Serialize;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike};

use super::{ConfigError, ConfigFile, lookup};
use crate::Name;
use crate::config::document::{Config, FIRST_FORMAT, FORMAT, Network};
use crate::config::{Service, wording};
use crate::model::ModelName;

impl ConfigFile {
    pub(crate) fn create(
        &self,
        harness: &Name,
        model: Option<&ModelName>,
    ) -> Result<(), ConfigError> {
        let mut document = DocumentMut::new();
        document["format"] = toml_edit::value(FIRST_FORMAT);
        document["harness"] = toml_edit::value(harness.as_str());
        if let Some(model) = model {
            put(&mut document, "model", model.to_string().into());
        }
        document["network"] = toml_edit::value(Network::default().to_string());
        Ok(self.save(&document.to_string())?)
    }

    /// Sets a dotted key to `value`, taken as a number or other TOML value where the key wants one.
    pub fn set(&self, key: &str, value: &str) -> Result<(), ConfigError> {
        as_text_or_typed(value, |value| {
            self.edit(key, |document| put(document, key, value))
        })
    }

    /// The settings that [`Self::set`] would save.
    pub fn preview(&self, key: &str, value: &str) -> Result<Config, ConfigError> {
        as_text_or_typed(value, |value| {
            Ok(self.edited(key, |document| put(document, key, value))?.1)
        })
    }

    /// Removes a dotted key, so that its default applies.
    pub fn unset(&self, key: &str) -> Result<(), ConfigError> {
        let mut was_written = false;
        self.edit(key, |document| {
            was_written = remove(document.as_table_mut(), key)
        })?;
        // Otherwise it may be a typo.
        if !was_written && lookup(&serde_json::json!(self.read()?), key)?.is_none() {
            return Err(ConfigError::NotSet(key.into()));
        }
        Ok(())
    }

    /// Sets or removes `[<table>.<name>]`.
    pub fn set_entry(
        &self,
        table: &str,
        name: &str,
        value: Option<&impl Serialize>,
    ) -> Result<(), ConfigError> {
        let value = value.map(|value| to_table(table, value)).transpose()?;
        self.edit(table, |document| {
            section(document, table).map(|entries| match value {
                Some(value) => entries.insert(name, value.into()),
                None => entries.remove(name),
            });
        })
    }

    /// Changes the `[[<key>]]` tables from `before` to `after`, leaving those that stay as written.
    pub fn set_list<T: Serialize + PartialEq>(
        &self,
        key: &str,
        before: &[T],
        after: &[T],
    ) -> Result<(), ConfigError> {
        let added = after
            .iter()
            .filter(|item| !before.contains(item))
            .map(|item| to_table(key, item));
        let added = added.collect::<Result<Vec<_>, _>>()?;
        self.edit(key, |document| {
            let mut tables = document
                .remove(key)
                .and_then(|old| old.into_array_of_tables().ok())
                .unwrap_or_default();
            let mut items = before.iter();
            tables.retain(|_| items.next().is_none_or(|item| after.contains(item)));
            tables.extend(added);
            document.insert(key, tables.into());
        })
    }

    /// Sets a top-level list of texts, or removes it if there are none.
    pub fn set_names(&self, key: &str, names: &[String]) -> Result<(), ConfigError> {
        self.edit(key, |document| match names {
            [] => drop(document.remove(key)),
            _ => put(document, key, Array::from_iter(names).into()),
        })
    }

    /// Sets the harness and, if one is given, the model, in one write.
    pub fn switch(&self, harness: &Name, model: Option<&ModelName>) -> Result<(), ConfigError> {
        self.edit("harness", |document| {
            put(document, "harness", harness.as_str().into());
            if let Some(model) = model {
                put(document, "model", model.to_string().into());
            }
        })
    }

    /// Makes sure of the service's table, and gives it `owner` and one more `group`.
    pub fn connect(
        &self,
        service: Service,
        owner: Option<&str>,
        group: Option<&str>,
    ) -> Result<(), ConfigError> {
        self.edit("connections", |document| {
            let table = section(document, "connections")
                .map(|all| all.entry(service.into()).or_insert(toml_edit::table()));
            let Some(table) = table.and_then(Item::as_table_like_mut) else {
                return;
            };
            if let Some(owner) = owner {
                *table.entry("owner").or_insert(Item::None) = toml_edit::value(owner);
            }
            if let Some(group) = group
                && let Some(groups) = table
                    .entry("groups")
                    .or_insert(toml_edit::value(Array::new()))
                    .as_array_mut()
                && !groups.iter().any(|known| known.as_str() == Some(group))
            {
                groups.push(group);
            }
        })
    }

    pub fn disconnect(&self, service: Service) -> Result<(), ConfigError> {
        self.edit("connections", |document| {
            if let Some(all) = document
                .get_mut("connections")
                .and_then(Item::as_table_like_mut)
            {
                all.remove(&service.to_string());
            }
        })
    }

    /// Applies `change`, and saves the result only if it is valid. `key` names it in an error.
    pub fn edit(
        &self,
        key: &str,
        change: impl FnOnce(&mut DocumentMut),
    ) -> Result<(), ConfigError> {
        // The file is replaced on each write, so writers take turns at its folder.
        let turn = std::fs::File::open(self.path.with_file_name("."))?;
        turn.lock()?;
        Ok(self.save(&self.edited(key, change)?.0)?)
    }

    /// The file's text after `change`, and the settings that it holds.
    pub(super) fn edited(
        &self,
        key: &str,
        change: impl FnOnce(&mut DocumentMut),
    ) -> Result<(String, Config), ConfigError> {
        let before = self.wait_for_text()?;
        let mut document = self.document(&before)?;
        change(&mut document);
        let mut text = document.to_string();
        let bad = |reason: &str| ConfigError::BadValue {
            key: key.into(),
            reason: reason.into(),
        };
        let config = match Config::from_toml(&text) {
            Ok(config) if key != "format" => config,
            Ok(_) => return Err(bad("it is for Link to set")),
            Err(error) => {
                let all = serde_json::json!(self.parse(&before)?);
                // Within a table, a new name may well be near an old one.
                if !key.contains('.') {
                    lookup(&all, key)?;
                }
                return Err(bad(&wording::explain(error.message(), "")));
            }
        };
        self.check_whole(&before, &config, Some(key))?;
        if before.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        Ok((text, config))
    }

    fn save(&self, text: &str) -> io::Result<()> {
        files::write(&self.path, text)?;
        self.remember(text);
        Ok(())
    }
}

/// The table that holds the `[<name>.…]` tables. A new one has no heading of its own.
fn section<'a>(document: &'a mut DocumentMut, name: &str) -> Option<&'a mut dyn TableLike> {
    let mut new = Table::new();
    new.set_implicit(true);
    document
        .entry(name)
        .or_insert(new.into())
        .as_table_like_mut()
}

/// Tries `value` as a string. If the key wants another type, tries it as a number or other TOML
/// value, or else as a list with commas between.
fn as_text_or_typed<T>(
    value: &str,
    attempt: impl Fn(toml_edit::Value) -> Result<T, ConfigError>,
) -> Result<T, ConfigError> {
    let outcome = attempt(value.into());
    let Err(ConfigError::BadValue { reason, .. }) = &outcome else {
        return outcome;
    };
    let typed = value.parse::<toml_edit::Value>();
    if reason.ends_with("expected a sequence") && !value.trim_start().starts_with('[') {
        let items = value.split(',').map(str::trim).filter(|it| !it.is_empty());
        return attempt(Array::from_iter(items).into());
    }
    match typed.map(attempt) {
        Ok(Err(ConfigError::BadValue { reason, .. })) if reason.ends_with("expected a string") => {
            outcome
        }
        Ok(typed) => typed,
        Err(_) => outcome,
    }
}

pub(super) fn put(table: &mut DocumentMut, key: &str, value: toml_edit::Value) {
    fn descend(table: &mut dyn TableLike, key: &str, value: toml_edit::Value) {
        let Some((first, rest)) = key.split_once('.') else {
            return assign(table, key, value);
        };
        let slot = table.entry(first).or_insert(Item::None);
        if !slot.is_table_like() {
            *slot = toml_edit::table();
        }
        if let Some(inner) = slot.as_table_like_mut() {
            descend(inner, rest, value);
        }
    }
    let model = value.as_str().and_then(|it| it.parse::<ModelName>().ok());
    // Only such a name needs the later format, so what a script writes in any other file keeps its meaning.
    if key == "model" && model.is_some_and(|it| it.local_namesake().is_some()) {
        descend(table.as_table_mut(), "format", FORMAT.into());
    }
    descend(table.as_table_mut(), key, value);
}

/// Returns whether the dotted key was there.
fn remove(table: &mut dyn TableLike, key: &str) -> bool {
    let Some((first, rest)) = key.split_once('.') else {
        return table.remove(key).is_some();
    };
    let inner = table.get_mut(first).and_then(Item::as_table_like_mut);
    inner.is_some_and(|inner| remove(inner, rest))
}

/// Keeps the comments around the old value.
pub(super) fn assign(table: &mut dyn TableLike, key: &str, mut value: toml_edit::Value) {
    let slot = table.entry(key).or_insert(Item::None);
    if let Some(old) = slot.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *slot = Item::Value(value);
}

fn to_table(key: &str, value: &impl Serialize) -> Result<Table, ConfigError> {
    let document = toml::to_string(value).map_err(|error| error.to_string());
    let document = document.and_then(|text| {
        text.parse::<DocumentMut>()
            .map_err(|error| error.to_string())
    });
    let table = document.map_err(|reason| ConfigError::BadValue {
        key: key.into(),
        reason,
    })?;
    // Afresh, so that it does not keep its place at the top of a document.
    Ok(table
        .iter()
        .map(|(key, item)| (key, item.clone()))
        .collect())
}
