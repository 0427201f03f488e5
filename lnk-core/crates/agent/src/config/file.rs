//! `agent.toml`: read only when it is whole, and edited so that the user's comments stay.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, thread};

use link_plugin::files;
use serde::Serialize;
use toml_edit::{DocumentMut, Item, TableLike};

use super::Network;
use crate::Name;
use crate::config::document::{Config, FORMAT};
use crate::model::ModelName;

/// An editor saves in several steps, so a file counts once it has been left alone for this long.
const SETTLE_TIME: Duration = Duration::from_millis(400);
/// How long a command waits for a file that keeps changing.
const PATIENCE: Duration = Duration::from_secs(10);
pub(crate) const POLL: Duration = Duration::from_millis(25);
/// The text that was last in force, by its path in the agent's folder.
const LAST_GOOD: &str = ".lnk/agent.last.toml";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ConfigError {
    #[error("{}, line {line}: {reason}", path.display())]
    #[diagnostic(help("correct that line in an editor"))]
    Mistake {
        path: PathBuf,
        line: usize,
        reason: String,
    },
    #[error("{} has format {format}, which this lnk does not know", path.display())]
    #[diagnostic(help("update lnk"))]
    UnknownFormat { path: PathBuf, format: i64 },
    #[error("{} is missing or empty", .0.display())]
    #[diagnostic(help(
        "write the settings again; the last ones in force are in {LAST_GOOD} beside it"
    ))]
    Missing(PathBuf),
    #[error("{} is only the beginning of what it was, and has lost `{key}`", path.display())]
    #[diagnostic(help(
        "copy the rest from {LAST_GOOD} beside it; if you meant the default, write its value or end the file with a comment"
    ))]
    CutShort { path: PathBuf, key: &'static str },
    #[error("{} keeps changing", .0.display())]
    #[diagnostic(help("stop the program that is writing it"))]
    Unsettled(PathBuf),
    #[error("cannot set {key}: {reason}")]
    BadValue { key: String, reason: String },
    #[error("{0} is not set")]
    #[diagnostic(help("`lnk agent config get` shows every setting"))]
    NotSet(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What tells one version of the file from the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp(Option<(u64, u64, i64, i64)>);

/// A version of the file, and when it was first seen.
#[derive(Clone, Copy)]
pub(crate) struct Sighting {
    pub stamp: Stamp,
    since: Instant,
}

#[derive(Clone)]
pub struct ConfigFile {
    path: PathBuf,
}

impl ConfigFile {
    pub(crate) fn at(path: PathBuf) -> Self {
        Self { path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn exists(&self) -> bool {
        self.path.exists()
    }

    pub(crate) fn create(
        &self,
        harness: &Name,
        model: Option<&ModelName>,
    ) -> Result<(), ConfigError> {
        let mut document = DocumentMut::new();
        document["format"] = toml_edit::value(FORMAT);
        document["harness"] = toml_edit::value(harness.as_str());
        if let Some(model) = model {
            document["model"] = toml_edit::value(model.to_string());
        }
        document["network"] = toml_edit::value(Network::default().to_string());
        Ok(self.save(&document.to_string())?)
    }

    pub fn read(&self) -> Result<Config, ConfigError> {
        self.parse(&self.wait_for_text()?)
    }

    /// The settings that were last in force, whatever has become of the file.
    pub(crate) fn last_good(&self) -> Option<Config> {
        toml::from_str(&self.last_good_text()?).ok()
    }

    /// Notes that `text` is in force.
    pub(crate) fn remember(&self, text: &str) {
        if let Err(error) = files::write(&self.path.with_file_name(LAST_GOOD), text) {
            tracing::warn!("cannot keep a copy of the settings: {error}");
        }
    }

    /// The file as it is now. It keeps the time of `before` if it has not changed since.
    pub(crate) fn sighting(&self, before: Option<Sighting>) -> Sighting {
        let metadata = self.path.metadata().ok();
        let stamp = Stamp(metadata.map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec())));
        let since = Instant::now();
        before
            .filter(|before| before.stamp == stamp)
            .unwrap_or(Sighting { stamp, since })
    }

    /// The text of the version that was `seen`, or `None` if it may still be being written.
    pub(crate) fn settled_text(&self, seen: Sighting) -> Option<Result<String, ConfigError>> {
        let text = files::read_text(&self.path).map(Option::unwrap_or_default);
        let modified = self.path.metadata().and_then(|it| it.modified()).ok();
        let age = modified
            .and_then(|time| time.elapsed().ok())
            .unwrap_or_default();
        let is_settled = age.max(seen.since.elapsed()) >= SETTLE_TIME
            || text
                .as_ref()
                .is_ok_and(|text| self.last_good_text().as_ref() == Some(text));
        (is_settled && self.sighting(None).stamp == seen.stamp).then(|| Ok(text?))
    }

    pub(crate) fn parse(&self, text: &str) -> Result<Config, ConfigError> {
        self.document(text)?;
        let config = toml::from_str(text)
            .map_err(|error| self.mistake(text, error.span(), error.message()))?;
        self.check_whole(text, &config, None)?;
        Ok(config)
    }

    /// The value in force under a dotted key, or all of them.
    pub fn get(&self, key: Option<&str>) -> Result<serde_json::Value, ConfigError> {
        let all = serde_json::json!(self.read()?);
        let Some(key) = key else { return Ok(all) };
        let value = key.split('.').fold(&all, |table, part| &table[part]);
        Some(value.clone())
            .filter(|value| !value.is_null())
            .ok_or_else(|| ConfigError::NotSet(key.into()))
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

    /// Sets or removes `[<table>.<name>]`.
    pub fn set_entry(
        &self,
        table: &str,
        name: &str,
        value: Option<&impl Serialize>,
    ) -> Result<(), ConfigError> {
        let value = value.map(|value| to_table(table, value)).transpose()?;
        self.edit(table, |document| {
            let entries = document.entry(table).or_insert_with(|| {
                let mut entries = toml_edit::Table::new();
                entries.set_implicit(true);
                entries.into()
            });
            entries.as_table_like_mut().map(|entries| match value {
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

    /// Sets the harness and, if one is given, the model, in one write.
    pub fn switch(&self, harness: &Name, model: Option<&ModelName>) -> Result<(), ConfigError> {
        self.edit("harness", |document| {
            put(document, "harness", harness.as_str().into());
            if let Some(model) = model {
                put(document, "model", model.to_string().into());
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
    fn edited(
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
        let config = match toml::from_str::<Config>(&text) {
            Ok(config) if config.format == FORMAT => config,
            Ok(_) => return Err(bad("it is for Link to set")),
            Err(error) => {
                return Err(self
                    .parse(&before)
                    .err()
                    .unwrap_or_else(|| bad(error.message())));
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

    fn last_good_text(&self) -> Option<String> {
        files::read_text(&self.path.with_file_name(LAST_GOOD)).ok()?
    }

    fn wait_for_text(&self) -> Result<String, ConfigError> {
        let (began, mut seen) = (Instant::now(), self.sighting(None));
        while began.elapsed() < PATIENCE {
            if let Some(text) = self.settled_text(seen) {
                return text;
            }
            thread::sleep(POLL);
            seen = self.sighting(Some(seen));
        }
        Err(ConfigError::Unsettled(self.path.clone()))
    }

    /// Refuses a save that stopped halfway, as on a full disk, where that lifts a limit. The
    /// setting that is being `edited` is the user's own choice.
    fn check_whole(
        &self,
        text: &str,
        config: &Config,
        edited: Option<&str>,
    ) -> Result<(), ConfigError> {
        let lost = self
            .last_good_text()
            .filter(|whole| whole.len() > text.len() && whole.starts_with(text))
            .and_then(|whole| {
                toml::from_str::<Config>(&whole)
                    .ok()?
                    .lost_by(config)
                    .find(|key| Some(*key) != edited)
            });
        let path = self.path.clone();
        lost.map_or(Ok(()), |key| Err(ConfigError::CutShort { path, key }))
    }

    fn document(&self, text: &str) -> Result<DocumentMut, ConfigError> {
        let document: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| {
            self.mistake(text, error.span(), error.message())
        })?;
        if document.is_empty() {
            return Err(ConfigError::Missing(self.path.clone()));
        }
        match document.get("format").and_then(Item::as_integer) {
            None | Some(FORMAT) => Ok(document),
            Some(format) => Err(ConfigError::UnknownFormat {
                path: self.path.clone(),
                format,
            }),
        }
    }

    fn mistake(
        &self,
        text: &str,
        span: Option<std::ops::Range<usize>>,
        reason: &str,
    ) -> ConfigError {
        let before = text.bytes().take(span.map_or(0, |span| span.start));
        let line = 1 + before.filter(|byte| *byte == b'\n').count();
        ConfigError::Mistake {
            path: self.path.clone(),
            line,
            reason: reason.into(),
        }
    }
}

/// Tries `value` as a string, and then as a number or other TOML value.
fn as_text_or_typed<T>(
    value: &str,
    attempt: impl Fn(toml_edit::Value) -> Result<T, ConfigError>,
) -> Result<T, ConfigError> {
    match (attempt(value.into()), value.parse()) {
        (Err(ConfigError::BadValue { .. }), Ok(typed)) => attempt(typed),
        (outcome, _) => outcome,
    }
}

fn put(table: &mut DocumentMut, key: &str, value: toml_edit::Value) {
    fn descend(table: &mut dyn TableLike, key: &str, mut value: toml_edit::Value) {
        let Some((first, rest)) = key.split_once('.') else {
            let slot = table.entry(key).or_insert(Item::None);
            if let Some(old) = slot.as_value() {
                *value.decor_mut() = old.decor().clone();
            }
            *slot = Item::Value(value);
            return;
        };
        let slot = table.entry(first).or_insert(Item::None);
        if !slot.is_table_like() {
            *slot = toml_edit::table();
        }
        if let Some(inner) = slot.as_table_like_mut() {
            descend(inner, rest, value);
        }
    }
    descend(table.as_table_mut(), key, value);
}

fn to_table(key: &str, value: &impl Serialize) -> Result<toml_edit::Table, ConfigError> {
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
