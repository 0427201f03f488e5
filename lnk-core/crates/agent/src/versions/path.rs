//! A path in Home, as text that is safe to show and that names the same bytes when typed back.

use std::ffi::{OsStr, OsString};
use std::fmt::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use rusqlite::ToSql;
use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use serde::Serialize;

use super::store::{Result, VersionsError};
use crate::Agent;

/// Relative to Home, which is itself the empty path. It sorts before all that lies beneath it.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct HomePath(String);

impl HomePath {
    /// What the user typed: relative to Home or absolute, and perhaps with escapes such as `\xff`.
    pub fn parse(agent: &Agent, typed: &Path) -> Result<Self> {
        let (home, path) = (agent.files(), unescape(typed.as_os_str().as_bytes()));
        let homes = [home.canonicalize().ok(), Some(home)].into_iter().flatten();
        let inside = homes.filter_map(|home| path.strip_prefix(home).ok()).next();
        let mut parts = inside.unwrap_or(&path).components();
        parts.try_fold(Self::default(), |above, part| match part {
            Component::Normal(name) => Ok(above.join(&escape(name))),
            Component::CurDir => Ok(above),
            _ => Err(VersionsError::OutsideHome(escape(path.as_os_str()))),
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn to_path(&self) -> PathBuf {
        unescape(self.0.as_bytes())
    }

    /// `name` has been through [`escape`].
    pub(super) fn join(&self, name: &str) -> Self {
        match self.as_str() {
            "" => Self(name.into()),
            folder => Self(format!("{folder}/{name}")),
        }
    }

    /// Its folder and its name.
    pub(super) fn split(&self) -> (&str, &str) {
        self.0.rsplit_once('/').unwrap_or(("", &self.0))
    }

    /// The `.git` folder that it is, or lies in.
    pub(super) fn repository(&self) -> Option<Self> {
        let mut above = Self::default();
        self.0.split('/').find_map(|name| {
            above = above.join(name);
            (name == ".git").then(|| above.clone())
        })
    }
}

/// Writes as `\xNN` each byte that is not UTF-8, or that could end a line, reorder one, command a
/// terminal or close a span of Markdown.
pub(super) fn escape(name: &OsStr) -> String {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\\' | '`' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let spell = |text: &mut String, bytes: &[u8]| {
        bytes
            .iter()
            .for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    };
    let mut text = String::with_capacity(name.len());
    for chunk in name.as_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            match is_unsafe(c) {
                true => spell(&mut text, c.encode_utf8(&mut [0; 4]).as_bytes()),
                false => text.push(c),
            }
        }
        spell(&mut text, chunk.invalid());
    }
    text
}

pub(super) fn unescape(mut text: &[u8]) -> PathBuf {
    let mut bytes = Vec::with_capacity(text.len());
    while let [first, rest @ ..] = text {
        let mut byte = [*first];
        text = match text {
            [b'\\', b'x', high, low, after @ ..]
                if hex::decode_to_slice([*high, *low], &mut byte).is_ok() =>
            {
                after
            }
            _ => rest,
        };
        bytes.extend(byte);
    }
    OsString::from_vec(bytes).into()
}

impl fmt::Display for HomePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if self.0.is_empty() { "." } else { &self.0 })
    }
}

impl ToSql for HomePath {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(assign)
    }
}

impl FromSql for HomePath {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        String::column_result(value).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_name_becomes_one_plain_line_that_names_it(
            pieces in prop::collection::vec(
                prop_oneof![any::<Vec<u8>>(), "[\\\\x0-9a-f`猫]{0,6}".prop_map(String::into_bytes)],
                0..4,
            ),
        ) {
            let name = OsString::from_vec(pieces.concat());
            let text = escape(&name);
            prop_assert!(!text.contains(|c: char| c.is_control() || c == '`'));
            prop_assert_eq!(unescape(text.as_bytes()).into_os_string(), name);
        }
    }
}
