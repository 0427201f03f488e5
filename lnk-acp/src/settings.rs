//! Setting Link's keys in a harness's settings file, and keeping the user's.

use std::error::Error;
use std::io;
use std::path::Path;

use link_plugin::files;
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item, TableLike};

type Cause = Box<dyn Error + Send + Sync>;

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Toml,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "json" => Some(Self::Json),
            "toml" => Some(Self::Toml),
            _ => None,
        }
    }
}

pub fn read(path: &Path) -> io::Result<Value> {
    let text = files::read_text(path)?.unwrap_or_default();
    parse(path, &text).map_err(|cause| unreadable(path, &cause))
}

/// A file that cannot be parsed is left as it is.
pub fn apply(path: &Path, keys: &Value) -> io::Result<()> {
    let text = files::read_text(path)?.unwrap_or_default();
    let text = with_keys(path, &text, keys).map_err(|cause| unreadable(path, &cause))?;
    files::write(path, text).map(drop)
}

/// Lays `keys` over `value`, table by table.
pub fn merge(value: &mut Value, keys: &Value) {
    match (value, keys) {
        (Value::Object(object), Value::Object(keys)) => {
            for (key, wanted) in keys {
                merge(object.entry(key).or_insert(Value::Null), wanted);
            }
        }
        (value, wanted) => *value = wanted.clone(),
    }
}

fn parse(path: &Path, text: &str) -> Result<Value, Cause> {
    Ok(match Format::of(path) {
        _ if text.trim().is_empty() => json!({}),
        Some(Format::Toml) => toml::from_str(text)?,
        _ => Value::Object(serde_json::from_str(text)?),
    })
}

fn with_keys(path: &Path, text: &str, keys: &Value) -> Result<String, Cause> {
    if let Some(Format::Toml) = Format::of(path) {
        let mut document: DocumentMut = text.parse()?;
        let keys: DocumentMut = toml::to_string(keys)?.parse()?;
        merge_toml(document.as_table_mut(), keys.as_table());
        return Ok(document.to_string());
    }
    let mut value = parse(path, text)?;
    merge(&mut value, keys);
    Ok(format!("{value:#}\n"))
}

/// [`merge`], keeping comments.
fn merge_toml(table: &mut dyn TableLike, keys: &dyn TableLike) {
    for (key, wanted) in keys.iter() {
        if let Some(wanted) = wanted.as_table_like() {
            if !table.get(key).is_some_and(Item::is_table_like) {
                let mut inner = toml_edit::Table::new();
                inner.set_implicit(true);
                table.insert(key, inner.into());
            }
            if let Some(inner) = table.get_mut(key).and_then(Item::as_table_like_mut) {
                merge_toml(inner, wanted);
            }
        } else if let (Some(Item::Value(old)), Some(new)) = (table.get_mut(key), wanted.as_value())
        {
            let comments = old.decor().clone();
            *old = new.clone();
            *old.decor_mut() = comments;
        } else {
            table.insert(key, wanted.clone());
        }
    }
}

/// On one line, since the last line that a plugin prints is what the user is shown.
fn unreadable(path: &Path, cause: &Cause) -> io::Error {
    let cause = cause.to_string();
    let lines = cause.lines().filter(|line| !line.contains(" |"));
    io::Error::other(format!(
        "cannot read {}: {}",
        path.display(),
        Vec::from_iter(lines).join(": ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_keys_and_comments_survive() {
        let scratch = tempfile::tempdir().unwrap();
        let keys = json!({"model": "a\"\nb", "p": {"lnk": {"url": "u"}}, "f": {"off": false}});
        let wanted =
            json!({"model": "a\"\nb", "p": {"mine": 1, "lnk": {"url": "u"}}, "f": {"off": false}});
        for (name, text) in [
            ("a.toml", "# Mine\nmodel = 'old' # why\np = { mine = 1 }\n"),
            ("a.json", r#"{"model": "old", "p": {"mine": 1}}"#),
        ] {
            let path = scratch.path().join(name);
            files::write(&path, text).unwrap();
            apply(&path, &keys).unwrap();
            assert_eq!(read(&path).unwrap(), wanted);
            let once = files::read_text(&path).unwrap().unwrap();
            assert_eq!(once.matches('#').count(), text.matches('#').count());
            apply(&path, &keys).unwrap();
            assert_eq!(files::read_text(&path).unwrap().unwrap(), once);

            files::write(&path, "{ broken").unwrap();
            let error = apply(&path, &keys).unwrap_err().to_string();
            assert!(error.contains(name) && error.contains("line 1"), "{error}");
            assert_eq!(files::read_text(&path).unwrap().unwrap(), "{ broken");
        }
    }
}
