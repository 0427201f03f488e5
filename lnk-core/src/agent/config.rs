//! `agent.toml`: read strictly, and edited so that the user's comments stay.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use jiff::SignedDuration;
use link_plugin::files;
use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, Item, TableLike};

use super::{Connection, Name, Service};
use crate::egress::{HostPattern, LocalHost};
use crate::model::ModelName;
use crate::schedule::Schedule;
use crate::share::Share;
use crate::spend::Budget;
use crate::tools::Tool;

const FORMAT: i64 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default = "current_format")]
    format: i64,
    #[serde(default = "Name::default_harness")]
    pub harness: Name,
    pub model: Option<ModelName>,
    /// The model's window in tokens, where Link's guess is wrong.
    pub context_window: Option<u32>,
    #[serde(default)]
    pub network: Network,
    /// What passes unasked when `network` is `ask`.
    #[serde(default)]
    pub hosts: Vec<HostPattern>,
    #[serde(default)]
    pub local_hosts: Vec<LocalHost>,
    /// A harness that has been idle for this long is stopped, until it is needed.
    pub sleep_after: Option<Span>,
    #[serde(default)]
    pub shares: Vec<Share>,
    #[serde(default)]
    pub tools: BTreeMap<Name, Tool>,
    #[serde(default)]
    pub schedules: BTreeMap<Name, Schedule>,
    /// A turn that shows no sign of life for this long is cancelled.
    #[serde(default = "default_turn_timeout")]
    pub turn_timeout: Span,
    /// A file in the agent's folder, without which it does not run.
    pub contract: Option<String>,
    #[serde(default)]
    pub budget: Budget,
    #[serde(default)]
    pub connections: BTreeMap<Service, Connection>,
}

/// From the most open to the least.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Network {
    /// The internet, but nothing on this machine or its local network.
    #[default]
    Public,
    /// Of the internet, only the listed hosts and those that the owner allows when asked.
    Ask,
    None,
}

/// A positive length of time, written as `90s`, `10m` or `1h 30m`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const YEAR: SignedDuration = SignedDuration::from_hours(24 * 366);
        let length = text
            .parse::<jiff::Span>()
            .and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
        match length {
            Ok(length) if length.is_positive() && length <= YEAR => Ok(Self(length.unsigned_abs())),
            _ => Err(format!(
                "{text:?} is not a length of time up to a year, such as 90s, 10m or 1h"
            )),
        }
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        format!(
            "{:#}",
            SignedDuration::try_from(span.0).unwrap_or(SignedDuration::MAX)
        )
    }
}

impl Config {
    /// Whether going to `new` takes something away. Only a restart does that for sure, since it
    /// also ends the connections that are open.
    pub fn grants_more_than(&self, new: &Self) -> bool {
        new.network > self.network
            || !self
                .local_hosts
                .iter()
                .all(|host| new.local_hosts.contains(host))
            || !self.hosts.iter().all(|host| new.hosts.contains(host))
            || !self.shares.iter().all(|share| new.shares.contains(share))
            || !self.tools.keys().all(|name| new.tools.contains_key(name))
    }
}

fn current_format() -> i64 {
    FORMAT
}

fn default_turn_timeout() -> Span {
    Span(Duration::from_secs(600))
}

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
    #[error("cannot set {key}: {reason}")]
    BadValue { key: String, reason: String },
    #[error("{0} is not set")]
    #[diagnostic(help("`lnk agent config get` shows every setting"))]
    NotSet(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub struct ConfigFile {
    path: PathBuf,
}

impl ConfigFile {
    pub(super) fn at(path: PathBuf) -> Self {
        Self { path }
    }

    pub fn path(&self) -> &std::path::Path {
        &self.path
    }

    pub(super) fn exists(&self) -> bool {
        self.path.exists()
    }

    pub(super) fn create(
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
        files::write(&self.path, document.to_string())?;
        Ok(())
    }

    pub fn read(&self) -> Result<Config, ConfigError> {
        let text = self.document()?.0;
        toml::from_str(&text).map_err(|error| self.mistake(&text, error.span(), error.message()))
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
        let set_to = |value: toml_edit::Value| self.edit(key, |document| put(document, key, value));
        match (set_to(value.into()), value.parse()) {
            (Err(ConfigError::BadValue { .. }), Ok(typed)) => set_to(typed),
            (outcome, _) => outcome,
        }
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
        let (before, mut document) = self.document()?;
        change(&mut document);
        let mut text = document.to_string();
        let bad = |reason: &str| ConfigError::BadValue {
            key: key.into(),
            reason: reason.into(),
        };
        match toml::from_str::<Config>(&text) {
            Ok(config) if config.format == FORMAT => {}
            Ok(_) => return Err(bad("it is for Link to set")),
            Err(error) => return Err(self.read().err().unwrap_or_else(|| bad(error.message()))),
        }
        if before.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        files::write(&self.path, text)?;
        Ok(())
    }

    fn document(&self) -> Result<(String, DocumentMut), ConfigError> {
        let text = files::read_text(&self.path)?.unwrap_or_default();
        let document: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| {
            self.mistake(&text, error.span(), error.message())
        })?;
        match document.get("format").and_then(Item::as_integer) {
            None | Some(FORMAT) => Ok((text, document)),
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
