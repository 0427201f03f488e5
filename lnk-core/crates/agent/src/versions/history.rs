//! Reading what changed.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::path::HomePath;
use super::store::{Result, Versions};
use super::version::{NotKept, Version};
use crate::clock;

/// Matches the path `?1` and all beneath it. In bytes, `0` is what follows `/`.
pub(super) const AT_OR_BENEATH: &str =
    "(?1 = '' OR path = ?1 OR (path > ?1 || '/' AND path < ?1 || '0'))";
/// The model is told of at most so many undos, none older than this.
const UNDOS_TOLD: u32 = 5;
const UNDOS_TOLD_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct FileChange {
    pub path: HomePath,
    pub kind: ChangeKind,
    pub is_folder: bool,
    /// In bytes, after the change; for a deleted file, before it.
    pub size: Option<u64>,
    /// Why Link has no copy from before the change; for a new file, from after it.
    pub not_kept: Option<NotKept>,
    /// Whether it may be another's work, as when two turns ran at once.
    pub is_shared: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ChangeKind {
    Created,
    Modified,
    Deleted,
}

#[derive(Debug, Clone, Serialize)]
pub struct LogEntry {
    /// When Link saw it.
    pub at: Timestamp,
    /// The turns that were running. With none, it is the owner's change or background work's.
    pub turns: Vec<i64>,
    /// Whether its turn was an undo or a restore.
    pub is_undo: bool,
    #[serde(flatten)]
    pub change: FileChange,
    #[serde(skip)]
    pub(super) transition: Transition,
}

/// Something that is in Home now, and that Link has no copy of.
#[derive(Debug, Clone, Serialize)]
pub struct UnkeptFile {
    pub path: HomePath,
    pub size: Option<u64>,
    pub reason: NotKept,
}

/// What was at a path before and after. `None` is nothing.
#[derive(Debug, Clone)]
pub(super) struct Transition {
    pub before: Option<Version>,
    pub after: Option<Version>,
    pub is_shared: bool,
}

impl Transition {
    fn read(row: &Row<'_>) -> rusqlite::Result<(HomePath, Self)> {
        let transition = Self {
            before: row.get("before")?,
            after: row.get("after")?,
            is_shared: row.get("is_shared")?,
        };
        Ok((row.get("path")?, transition))
    }

    fn describe(&self, path: HomePath) -> FileChange {
        let (before, after) = (self.before.as_ref(), self.after.as_ref());
        FileChange {
            path,
            kind: match (before, after) {
                (None, _) => ChangeKind::Created,
                (_, None) => ChangeKind::Deleted,
                _ => ChangeKind::Modified,
            },
            is_folder: after.or(before).is_some_and(Version::is_folder),
            size: after.or(before).and_then(Version::size),
            not_kept: before.or(after).and_then(Version::not_kept),
            is_shared: self.is_shared,
        }
    }
}

impl Versions {
    /// What a turn changed in all, by path. It is complete once the turn has ended.
    pub fn changes(&self, turn: i64) -> Result<Vec<FileChange>> {
        let transitions = self.transitions(turn)?.into_iter();
        Ok(transitions.map(|(path, it)| it.describe(path)).collect())
    }

    pub(super) fn transitions(&self, turn: i64) -> Result<BTreeMap<HomePath, Transition>> {
        let sql = "SELECT * FROM causes JOIN changes USING (scan) JOIN scans ON id = scan
            WHERE turn = ? ORDER BY scan";
        let mut whole = merge(self.database.query(sql, [turn], Transition::read)?);
        whole.retain(|_, it| it.before != it.after);
        Ok(whole)
    }

    /// What has changed at or beneath `path`, from that scan on.
    pub(super) fn transitions_since(
        &self,
        path: &HomePath,
        scan: i64,
    ) -> Result<BTreeMap<HomePath, Transition>> {
        let sql = format!(
            "SELECT * FROM changes JOIN scans ON id = scan WHERE {AT_OR_BENEATH} AND scan >= ?2 ORDER BY scan"
        );
        let rows = (self.database).query(&sql, params![path, scan], Transition::read)?;
        Ok(merge(rows))
    }

    /// The `last` changes at or beneath `path`, newest first. The default path is all of Home.
    pub fn log(&self, path: &HomePath, last: u32) -> Result<Vec<LogEntry>> {
        let sql = format!(
            "SELECT *, (SELECT json_group_array(turn) FROM causes WHERE causes.scan = id) AS turns
            FROM changes JOIN scans ON id = scan WHERE {AT_OR_BENEATH} ORDER BY scan DESC, path LIMIT ?2"
        );
        Ok(self.database.query(&sql, params![path, last], |row| {
            let (path, transition) = Transition::read(row)?;
            Ok(LogEntry {
                at: Timestamp::from_millisecond(row.get("at_ms")?).unwrap_or_default(),
                turns: serde_json::from_str(&row.get::<_, String>("turns")?).unwrap_or_default(),
                is_undo: row.get::<_, Option<String>>("undo")?.is_some(),
                change: transition.describe(path),
                transition,
            })
        })?)
    }

    /// What the last scan could not copy at or beneath `path`, the largest first. No caches.
    pub fn unkept(&self, path: &HomePath) -> Result<Vec<UnkeptFile>> {
        let sql = format!(
            "SELECT iif(folder = '', name, folder || '/' || name) AS path, version FROM entries
            WHERE version ->> 'reason' != 'cache' AND {AT_OR_BENEATH} ORDER BY version ->> 'size' DESC"
        );
        let rows = (self.database).query(&sql, [path], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let files = rows
            .into_iter()
            .filter_map(|(path, version)| match version {
                Version::Unkept { reason, size, .. } => Some(UnkeptFile { path, size, reason }),
                _ => None,
            });
        Ok(files.collect())
    }

    /// What the latest undos after `position` did, oldest first, each with its own position. That is
    /// its time, which goes on rising even if this store is lost.
    pub fn undos_after(&self, position: i64) -> Result<Vec<(i64, String)>> {
        let sql =
            "SELECT * FROM (SELECT at_ms, undo FROM scans WHERE undo NOT NULL AND at_ms > max(?, ?)
            ORDER BY at_ms DESC LIMIT ?) ORDER BY at_ms";
        let since = (clock::now() - UNDOS_TOLD_FOR).as_millisecond();
        let values = params![position, since, UNDOS_TOLD];
        Ok(self.database.query(sql, values, |row| row.try_into())?)
    }
}

/// Joins each path's transitions, which come in order, into one.
fn merge(transitions: Vec<(HomePath, Transition)>) -> BTreeMap<HomePath, Transition> {
    let mut merged = BTreeMap::<_, Transition>::new();
    for (path, next) in transitions {
        match merged.get_mut(&path) {
            Some(first) => {
                first.after = next.after;
                first.is_shared |= next.is_shared;
            }
            None => _ = merged.insert(path, next),
        }
    }
    merged
}
