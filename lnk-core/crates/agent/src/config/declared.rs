//! Settings that a deployment declares in files of its own, and how they merge with `agent.toml`.
//!
//! The merge has three sides, as `kubectl apply` has: what is declared now is set, what was declared
//! before and is no longer is removed, and the rest, which the agent or its owner added, stays.

use std::io;
use std::path::{Path, PathBuf};

use link_plugin::files;
use toml::{Table, Value};

use super::{Config, wording};

/// The keys of a connection or a schedule that pairing and the owner's commands write.
const OWNERS_KEYS: [&str; 4] = ["owner", "groups", "paused", "since"];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum DeclaredError {
    #[error("cannot read the settings in {}: {reason}", path.display())]
    #[diagnostic(code(invalid), help("write them as TOML, or as a JSON object"))]
    Unreadable { path: PathBuf, reason: String },
    #[error("the settings in {files} are not valid: {reason}")]
    #[diagnostic(code(invalid), help("docs/commands.md lists the keys of agent.toml"))]
    Invalid { files: String, reason: String },
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

/// Some keys of `agent.toml`, which are valid by themselves.
pub struct Declared {
    pub(super) table: Table,
    config: Config,
}

impl Declared {
    /// A later file overrides the earlier ones, key by key.
    pub fn read(paths: &[PathBuf]) -> Result<Self, DeclaredError> {
        let mut table = Table::new();
        for path in paths {
            overlay(&mut table, read_table(path)?);
        }
        // A key may be wrong only beside another file's, so all are named.
        let invalid = |reason| DeclaredError::Invalid {
            files: Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())).join(" and "),
            reason,
        };
        if table.contains_key("format") {
            return Err(invalid("`format` is for Link to set".into()));
        }
        let config = toml::from_str(&table.to_string()).map_err(|mut error| {
            // It then names the key, and not a line of a text that nobody wrote.
            error.set_input(None);
            let (place, reason) = (error.to_string(), error.message());
            let (place, reason) = (place.replace(reason, ""), wording::explain(reason, ""));
            invalid(match place.trim() {
                "" => reason,
                place => format!("{place}, {reason}"),
            })
        })?;
        Ok(Self { table, config })
    }

    /// With the default for each key that is not declared.
    pub fn config(&self) -> &Config {
        &self.config
    }
}

fn read_table(path: &Path) -> Result<Table, DeclaredError> {
    let text = files::decode(fs_err::read(path)?, path)?;
    // Helm writes every number in TOML as a fraction, so the chart gives JSON.
    let parsed = if text.trim_start().starts_with('{') {
        serde_json::from_str(&text).map_err(|error| error.to_string())
    } else {
        // The parser would quote the line, in which there may be a secret.
        toml::from_str(&text).map_err(|error: toml::de::Error| {
            let (line, reason) = wording::explain_at(&text, error.span(), error.message());
            format!("line {line}: {reason}")
        })
    };
    parsed.map_err(|reason| DeclaredError::Unreadable {
        path: path.into(),
        reason,
    })
}

fn overlay(below: &mut Table, above: Table) {
    for (key, value) in above {
        match (below.get_mut(&key), value) {
            (Some(Value::Table(below)), Value::Table(above)) => overlay(below, above),
            (_, value) => drop(below.insert(key, value)),
        }
    }
}

/// The `current` settings, once those that were declared `before` have given way to `now`.
pub(super) fn merge(current: &Table, before: &Table, now: &Table) -> Table {
    let mut merged = current.clone();
    for (key, was) in before {
        // A top-level table, such as `schedules`, also holds entries that were never declared.
        if let (Value::Table(was), Some(Value::Table(entries))) = (was, merged.get_mut(key)) {
            entries.retain(|name, _| !was.contains_key(name));
            if !entries.is_empty() {
                continue;
            }
        }
        merged.remove(key);
    }
    for (key, value) in now {
        let Value::Table(declared) = value else {
            merged.insert(key.clone(), value.clone());
            continue;
        };
        let kept = merged.get(key).and_then(Value::as_table);
        let mut entries = kept.cloned().unwrap_or_default();
        for (name, entry) in declared {
            let [own, was] = [current, before].map(|side| side.get(key)?.get(name));
            entries.insert(name.clone(), with_owners_keys(entry, own, was));
        }
        merged.insert(key.clone(), entries.into());
    }
    merged
}

/// A declared entry replaces the agent's `own` whole, since half of each may be no valid one.
fn with_owners_keys(declared: &Value, own: Option<&Value>, was: Option<&Value>) -> Value {
    let mut entry = declared.clone();
    if let (Value::Table(entry), Some(own)) = (&mut entry, own) {
        for key in OWNERS_KEYS {
            let was_declared = was.is_some_and(|was| was.get(key).is_some());
            if let Some(value) = own.get(key).filter(|_| !was_declared) {
                entry.entry(key).or_insert_with(|| value.clone());
            }
        }
    }
    entry
}

/// The dotted keys whose values differ.
pub(super) fn differences(from: &Table, to: &Table) -> Vec<String> {
    let removed = from.keys().filter(|key| !to.contains_key(*key));
    let mut keys = Vec::from_iter(removed.cloned());
    for (key, new) in to {
        match (from.get(key), new) {
            (Some(Value::Table(old)), Value::Table(new)) => {
                let inner = differences(old, new).into_iter();
                keys.extend(inner.map(|inner| format!("{key}.{inner}")));
            }
            (old, new) if old == Some(new) => {}
            _ => keys.push(key.clone()),
        }
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check([current, before, now]: [&str; 3], expected: &str) {
        let [current, before, now, expected] =
            [current, before, now, expected].map(|text| text.parse::<Table>().unwrap());
        let merged = merge(&current, &before, &now);
        assert_eq!(merged, expected);
        assert_eq!(merge(&merged, &now, &now), expected);
    }

    #[test]
    fn only_what_was_declared_is_removed() {
        check(
            [
                "model = 'echo'\nsleep_after = '1m'\nschedules = { own = { every = '1h' }, old = { every = '2h', paused = true } }",
                "sleep_after = '1m'\nschedules.old.every = '2h'",
                "",
            ],
            "model = 'echo'\nschedules.own.every = '1h'",
        );
    }

    #[test]
    fn a_declared_entry_keeps_only_what_its_owner_set() {
        check(
            [
                "schedules.s = { every = '1h', paused = true, by_agent = true }\nconnections.slack = { owner = 'U1', groups = ['C1'] }",
                "connections.slack.groups = ['C1']",
                "schedules.s.cron = '0 9 * * *'\n[connections.slack]",
            ],
            "schedules.s = { cron = '0 9 * * *', paused = true }\nconnections.slack.owner = 'U1'",
        );
    }

    #[test]
    fn a_declared_owner_replaces_a_paired_one() {
        check(
            [
                "connections.slack.owner = 'U1'",
                "",
                "connections.slack.owner = 'U2'",
            ],
            "connections.slack.owner = 'U2'",
        );
    }
}
