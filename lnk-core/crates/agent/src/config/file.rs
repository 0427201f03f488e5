//! `agent.toml`: read only when it is whole.

mod apply;
mod edit;

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, thread};

use link_plugin::files;
use serde_json::Value;
use toml_edit::{DocumentMut, Item};

use super::document::{Config, FIRST_FORMAT, FORMAT};
use super::truncation::{lifted_limits, lost_tail};
use super::wording;
use crate::notices;

/// An editor saves in several steps, so a file counts once it has been left alone for this long.
const SETTLE_TIME: Duration = Duration::from_millis(400);
/// How long a command waits for a file that keeps changing.
const PATIENCE: Duration = Duration::from_secs(10);
pub(crate) const POLL: Duration = Duration::from_millis(25);
/// The text that was last in force, by its path in the agent's folder.
const LAST_GOOD: &str = ".lnk/agent.last.toml";
/// The text from before the file last lost its end.
const BEFORE_CUT: &str = ".lnk/agent.longer.toml";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ConfigError {
    #[error("{}, line {line}: {reason}", path.display())]
    #[diagnostic(code(invalid), help("correct that line in an editor"))]
    Mistake {
        path: PathBuf,
        line: usize,
        reason: String,
    },
    #[error("{} has format {format}, which this lnk does not know", path.display())]
    #[diagnostic(code(unsupported), help("update lnk"))]
    UnknownFormat { path: PathBuf, format: i64 },
    #[error("{} is missing or empty", .0.display())]
    #[diagnostic(
        code(not_found),
        help("write the settings again; the last ones in force are in {LAST_GOOD} beside it")
    )]
    Missing(PathBuf),
    #[error("{} is only the beginning of what it was, and has lost `{key}`", path.display())]
    #[diagnostic(
        code(damaged),
        help(
            "copy the rest from {LAST_GOOD} beside it; if you meant the default, write its value or end the file with a comment"
        )
    )]
    CutShort { path: PathBuf, key: &'static str },
    #[error("{} keeps changing", .0.display())]
    #[diagnostic(code(unavailable), help("stop the program that is writing it"))]
    Unsettled(PathBuf),
    #[error("cannot set {key}: {reason}")]
    #[diagnostic(code(invalid))]
    BadValue { key: String, reason: String },
    #[error("{0} is not set")]
    #[diagnostic(code(not_found), help("`lnk agent config get` shows every setting"))]
    NotSet(String),
    #[error("there is no setting {typed}")]
    #[diagnostic(code(not_found), help("did you mean `{meant}`?"))]
    Misspelt { typed: String, meant: String },
    #[error(transparent)]
    #[diagnostic(code(io))]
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

    pub(crate) fn last_good_path(&self) -> PathBuf {
        self.path.with_file_name(LAST_GOOD)
    }

    pub(crate) fn exists(&self) -> bool {
        self.path.exists()
    }

    pub fn read(&self) -> Result<Config, ConfigError> {
        self.parse(&self.wait_for_text()?)
    }

    /// The settings that were last in force, whatever has become of the file.
    pub fn last_good(&self) -> Option<Config> {
        Config::from_toml(&self.last_good_text()?).ok()
    }

    /// Notes that `text` is in force.
    fn remember(&self, text: &str) {
        if let Err(error) = files::write(&self.last_good_path(), text) {
            tracing::warn!("cannot keep a copy of the settings: {error}");
        }
    }

    /// Notes that `text`, which the user saved, is in force. If it has lost the file's last tables,
    /// that may be a failed save. It still holds, since a removed grant must go, but the owner is told.
    pub(crate) fn accept(&self, text: &str) {
        let whole = self.last_good_text().unwrap_or_default();
        let lost = lost_tail(&whole, text);
        let tables =
            BTreeSet::from_iter(lost.iter().filter_map(|key| Some(key.split_once('.')?.0)));
        if !tables.is_empty() {
            let copy = self.path.with_file_name(BEFORE_CUT);
            let notice = format!(
                "agent.toml has lost its end, with settings in: {}. If you did not mean that, copy them back from {}.",
                Vec::from_iter(tables).join(", "),
                copy.display()
            );
            let told = files::write(&copy, whole)
                .and_then(|_| notices::leave(&self.path.with_file_name(".lnk"), &notice));
            told.unwrap_or_else(|error| tracing::warn!("{notice} ({error})"));
        }
        self.remember(text);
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
        let config = Config::from_toml(text)
            .map_err(|error| self.mistake(text, error.span(), error.message()))?;
        self.check_whole(text, &config, None)?;
        Ok(config)
    }

    /// The value in force under a dotted key, or all of them.
    pub fn get(&self, key: Option<&str>) -> Result<Value, ConfigError> {
        let all = serde_json::json!(self.read()?);
        let Some(key) = key else { return Ok(all) };
        let value = lookup(&all, key)?.filter(|value| !value.is_null());
        value
            .cloned()
            .ok_or_else(|| ConfigError::NotSet(key.into()))
    }

    fn last_good_text(&self) -> Option<String> {
        files::read_text(&self.last_good_path()).ok()?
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
        let whole = self.last_good_text().unwrap_or_default();
        let lifted = lifted_limits(&whole, text, config);
        let lost = lifted.into_iter().find(|key| Some(*key) != edited);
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
            None | Some(FIRST_FORMAT | FORMAT) => Ok(document),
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
        let (line, reason) = wording::explain_at(text, span, reason);
        ConfigError::Mistake {
            path: self.path.clone(),
            line,
            reason,
        }
    }
}

/// The value under a dotted key in `all` settings: null for a setting that has none, and `None`
/// for a key that is not among them.
fn lookup<'a>(all: &'a Value, key: &str) -> Result<Option<&'a Value>, ConfigError> {
    if let Some(value) = key.split('.').try_fold(all, Value::get) {
        return Ok(Some(value));
    }
    match wording::meant_key(all, key) {
        Some(meant) => Err(ConfigError::Misspelt {
            typed: key.into(),
            meant,
        }),
        None => Ok(None),
    }
}
