//! Showing how a file changed.

use std::fmt;
use std::time::Duration;

use serde::Serialize;
use similar::TextDiff;

use super::history::{LogEntry, Transition};
use super::path::HomePath;
use super::store::{Result, Versions, VersionsError};
use super::version::Version;

const MAX_FILE_BYTES: u64 = 2 << 20;
const MAX_DIFF_BYTES: usize = 100_000;
/// After this long, the diff is still right but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Diff {
    /// The hunks of a unified diff, with no header. They hold whatever the files held.
    Text {
        unified: String,
        is_cut: bool,
    },
    Unavailable {
        reason: NoDiff,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum NoDiff {
    #[strum(to_string = "it is not text")]
    NotText,
    #[strum(to_string = "it is a folder")]
    Folder,
    #[strum(to_string = "it is larger than 2 MB")]
    TooLarge,
    #[strum(to_string = "Link has no copy of it")]
    NotKept,
    #[strum(to_string = "its text is the same")]
    SameText,
}

impl Versions {
    /// How `turn` changed the file.
    pub fn diff(&self, turn: i64, path: &HomePath) -> Result<Diff> {
        let transition = self.transitions(turn)?.remove(path);
        self.diff_between(&transition.ok_or_else(|| VersionsError::NoVersion(path.to_string()))?)
    }

    pub fn diff_of(&self, entry: &LogEntry) -> Result<Diff> {
        self.diff_between(&entry.transition)
    }

    fn diff_between(&self, Transition { before, after, .. }: &Transition) -> Result<Diff> {
        let (old, new) = match (self.text(before.as_ref())?, self.text(after.as_ref())?) {
            (Ok(old), Ok(new)) if old != new => (old, new),
            (old, new) => {
                let reason = old.and(new).err().unwrap_or(NoDiff::SameText);
                return Ok(Diff::Unavailable { reason });
            }
        };
        let lines = TextDiff::configure()
            .timeout(DIFF_TIME)
            .diff_lines(&old, &new);
        let mut unified = lines.unified_diff().to_string();
        let is_cut = unified.len() > MAX_DIFF_BYTES;
        unified.truncate(unified.floor_char_boundary(MAX_DIFF_BYTES));
        Ok(Diff::Text { unified, is_cut })
    }

    fn text(&self, version: Option<&Version>) -> Result<std::result::Result<String, NoDiff>> {
        Ok(match version {
            None => Ok(String::new()),
            Some(Version::Link { target }) => Ok(format!("a link to {target}\n")),
            Some(Version::Folder { .. }) => Err(NoDiff::Folder),
            Some(Version::Unkept { .. }) => Err(NoDiff::NotKept),
            Some(Version::File { size, .. }) if *size > MAX_FILE_BYTES => Err(NoDiff::TooLarge),
            Some(Version::File { chunks, .. }) => {
                let mut bytes = Vec::new();
                self.read_chunks(chunks, &mut bytes)?;
                link_plugin::files::decode(bytes, "".as_ref()).map_err(|_| NoDiff::NotText)
            }
        })
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text {
                unified,
                is_cut: false,
            } => f.write_str(unified),
            Self::Text { unified, .. } => writeln!(f, "{unified}\n(The rest is not shown.)"),
            Self::Unavailable { reason } => writeln!(f, "(No diff: {reason}.)"),
        }
    }
}
