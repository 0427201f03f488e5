//! Bringing the index up to date with Home, and recording what differed.

use std::collections::{HashMap, HashSet};
use std::io::{ErrorKind, Read};

use fs_err as fs;
use rusqlite::{Connection, params};

use super::chunks::ChunkWriter;
use super::listing::{self, Entry, Folder, Kind, Part, bucket};
use super::path::{HomePath, escape, unescape};
use super::store::{Result, Versions};
use super::version::{NotKept, Stamp, Version};
use crate::{clock, untrusted};

/// Copies leave this much of the disk free, or a third of a small one. That is more than the
/// sandbox keeps free, so that large copies do not get the agent's commands ended.
const DISK_RESERVE: u64 = 2 << 30;
/// Stands for the digest of a part that could yet change unnoticed.
const LOOK_AGAIN: [u8; 32] = [0; 32];

/// The index agrees with Home, and nobody else scans or undoes until this is dropped.
pub struct Scanned<'a> {
    pub(super) versions: &'a Versions,
    has_new_copies: bool,
    _lock: fs::File,
}

/// The owner's undo or restore, whose changes a scan is to tell from any others.
pub(super) struct Undo<'a> {
    pub turn: i64,
    pub summary: &'a str,
    pub touched: &'a dyn Fn(&HomePath) -> bool,
}

/// A row of the index.
#[derive(PartialEq)]
pub(super) struct Indexed {
    pub stamp: Stamp,
    is_settled: bool,
    pub version: Version,
}

struct Difference {
    path: HomePath,
    old: Option<Indexed>,
    new: Option<Indexed>,
}

impl Versions {
    /// Copies what is new in Home, and records each change as the work of the running turns.
    pub fn scan(&self) -> Result<Scanned<'_>> {
        self.scan_with(false)
    }

    /// Records what `turn` changed. After a failure, it still counts as running.
    pub fn end_turn(&self, turn: i64) -> Result<()> {
        let _scanned = self.scan()?;
        self.stop_counting(&[turn])
    }

    /// Ends turns that were over some time ago, so that the owner may have changed files since. They
    /// end even if the scan fails.
    pub fn end_turns_late(&self, turns: &[i64]) -> Result<()> {
        if turns.is_empty() {
            return Ok(());
        }
        let scanned = self.scan_with(true);
        self.stop_counting(turns).and(scanned.map(drop))
    }

    /// The turns that have begun and not ended. With no supervisor, it was killed during them.
    pub fn running_turns(&self) -> Result<Vec<i64>> {
        Ok(self.database.run(running_turns)?)
    }

    fn stop_counting(&self, turns: &[i64]) -> Result<()> {
        for turn in turns {
            self.database
                .execute("DELETE FROM running WHERE turn = ?", [turn])?;
        }
        Ok(())
    }

    fn scan_with(&self, is_late: bool) -> Result<Scanned<'_>> {
        self.agent.check_present()?;
        untrusted::make_folder(&self.agent.files())?;
        let lock = fs::File::create(self.agent.private().join("versions.lock"))?;
        lock.lock()?;
        self.trim()?;
        Ok(Scanned {
            versions: self,
            has_new_copies: self.update(None, is_late)?,
            _lock: lock,
        })
    }

    /// The caller holds the lock. Returns whether it stored new contents.
    pub(super) fn update(&self, undo: Option<&Undo<'_>>, is_late: bool) -> Result<bool> {
        let listed = listing::list(&self.agent.files(), self.limits)?;
        let sql = "SELECT path, digests FROM folders";
        let known = (self.database).query(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mut known: HashMap<HomePath, Vec<u8>> = HashMap::from_iter(known);
        let is_first = known.is_empty();

        let mut comparison = Comparison {
            versions: self,
            chunks: ChunkWriter::new(&self.database),
            disk_room: self.disk_room(),
            differences: Vec::new(),
        };
        let (mut digests, mut newly_listed) = (Vec::new(), HashSet::new());
        for folder in &listed {
            let old = known.remove(&folder.path).unwrap_or_else(|| {
                newly_listed.insert(&folder.path);
                Vec::new()
            });
            let new = comparison.compare_folder(folder, &old)?;
            digests.extend((new != old).then_some((folder, new)));
        }
        let gone = Vec::from_iter(known.into_keys());
        if digests.is_empty() && gone.is_empty() && comparison.differences.is_empty() {
            return Ok(false);
        }
        for folder in &gone {
            comparison.compare(folder, &Part::whole(&[]))?;
        }
        comparison.chunks.flush()?;

        let differences = &comparison.differences;
        // What a folder holds when Link can first look into it is no change, or undo would remove it.
        let opened = differences
            .iter()
            .filter(|it| it.was_folder() && newly_listed.contains(&it.path));
        let opened = HashSet::<&str>::from_iter(opened.map(|it| it.path.as_str()));
        let was_hidden = |path: &str| {
            path.match_indices('/')
                .any(|(end, _)| opened.contains(&path[..end]))
        };
        let changes = differences
            .iter()
            .filter(|it| !is_first && it.is_change() && !was_hidden(it.path.as_str()));
        let (undone, others): (Vec<_>, Vec<_>) =
            changes.partition(|it| undo.is_some_and(|undo| (undo.touched)(&it.path)));
        self.database.transact(|connection| {
            write_index(connection, &digests, &gone, differences)?;
            record(connection, &others, None, is_late)?;
            record(connection, &undone, undo, false)
        })?;
        Ok(comparison.chunks.added > 0)
    }

    fn disk_room(&self) -> u64 {
        let Ok(disk) = nix::sys::statvfs::statvfs(&self.agent.private()) else {
            return u64::MAX;
        };
        // The types of these differ between systems.
        let bytes = |blocks| u128::from(blocks) * u128::from(disk.fragment_size());
        let reserve = (bytes(disk.blocks()) / 3).min(DISK_RESERVE.into());
        let free = bytes(disk.blocks_available());
        // Even on a nearly full disk, a few documents are worth their room.
        let room = free.saturating_sub(reserve).max(free / 100);
        room.try_into().unwrap_or(u64::MAX)
    }

    pub(super) fn indexed(&self, path: &HomePath) -> Result<Option<Indexed>> {
        let sql = "SELECT stamp, is_settled, version FROM entries WHERE folder = ? AND bucket = ? AND name = ?";
        Ok(self.database.query(sql, key(path), Indexed::read)?.pop())
    }
}

impl Scanned<'_> {
    /// From now until [`Versions::end_turn`], changes count as this turn's.
    pub fn begin_turn(self, turn: i64) -> Result<()> {
        self.versions.database.transact(|connection| {
            // A journal that was lost gives out its ids again.
            connection.execute("DELETE FROM causes WHERE turn = ?", [turn])?;
            connection.execute("INSERT OR IGNORE INTO running VALUES (?)", [turn])
        })?;
        self.save()
    }

    /// Puts new copies on the disk, so that a power cut cannot take them along with the originals.
    pub fn save(&self) -> Result<()> {
        if self.has_new_copies {
            (self.versions.database).query("PRAGMA wal_checkpoint", [], |_| Ok(()))?;
        }
        Ok(())
    }
}

impl Indexed {
    fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            stamp: row.get(0)?,
            is_settled: row.get(1)?,
            version: row.get(2)?,
        })
    }

    fn holds_for(&self, entry: &Entry) -> bool {
        let skipped = (self.version.not_kept()).filter(|it| *it != NotKept::Unreadable);
        self.is_settled && self.stamp == entry.stamp && skipped == entry.skipped
    }
}

impl Difference {
    fn was_folder(&self) -> bool {
        let old = self.old.as_ref().map(|it| &it.version);
        matches!(
            old,
            Some(Version::Folder { .. } | Version::Unkept { size: None, .. })
        )
    }

    /// Whether the file changed, and not only what Link knows of it.
    fn is_change(&self) -> bool {
        let is_unkept = |it: &Indexed| it.version.not_kept().is_some();
        match (&self.old, &self.new) {
            (Some(old), Some(new)) if is_unkept(old) || is_unkept(new) => old.stamp != new.stamp,
            (Some(old), Some(new)) => old.version != new.version,
            (None, Some(new)) => new.version.not_kept() != Some(NotKept::Cache),
            (old, None) => old.is_some(),
        }
    }
}

struct Comparison<'a> {
    versions: &'a Versions,
    chunks: ChunkWriter<'a>,
    disk_room: u64,
    differences: Vec<Difference>,
}

impl Comparison<'_> {
    /// Compares the parts whose digests are not the `known` ones. Returns the digests to keep.
    fn compare_folder(&mut self, folder: &Folder, known: &[u8]) -> Result<Vec<u8>> {
        let (parts, known) = (folder.parts(), known.as_chunks::<32>().0);
        let mut digests = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            let digest = part.digest();
            let is_same = known.len() == parts.len() && known[index] == digest;
            let holds = is_same || self.compare(&folder.path, part)?;
            digests.extend(if holds { digest } else { LOOK_AGAIN });
        }
        Ok(digests)
    }

    /// Returns whether the index will hold for the part until one of its stamps changes.
    fn compare(&mut self, folder: &HomePath, part: &Part<'_>) -> Result<bool> {
        let sql = "SELECT stamp, is_settled, version, name FROM entries
            WHERE folder = ? AND bucket BETWEEN ? AND ?";
        let values = (folder, part.buckets.start(), part.buckets.end());
        let read = |row: &rusqlite::Row<'_>| Ok((row.get(3)?, Indexed::read(row)?));
        let known = self.versions.database.query(sql, values, read)?;
        let mut known: HashMap<String, Indexed> = HashMap::from_iter(known);
        let mut is_complete = true;
        for entry in &part.entries {
            let name = escape(&entry.name);
            let old = known.remove(&name);
            if old.as_ref().is_some_and(|old| old.holds_for(entry)) {
                continue;
            }
            let path = folder.join(&name);
            let new = self.copy(&path, entry)?.map(|version| Indexed {
                stamp: entry.stamp,
                is_settled: entry.is_settled && version.not_kept() != Some(NotKept::DiskFull),
                version,
            });
            is_complete &= new.as_ref().is_some_and(|new| new.is_settled);
            if old != new {
                self.differences.push(Difference { path, old, new });
            }
        }
        let gone = known.into_iter().map(|(name, old)| Difference {
            path: folder.join(&name),
            old: Some(old),
            new: None,
        });
        self.differences.extend(gone);
        Ok(is_complete)
    }

    /// `None` if it has gone since it was listed.
    fn copy(&mut self, path: &HomePath, entry: &Entry) -> Result<Option<Version>> {
        let (home, mode) = (self.versions.agent.files(), entry.mode);
        let unkept = |reason| Version::Unkept {
            reason,
            size: (entry.kind != Kind::Folder).then_some(entry.size),
            stamp: hex::encode(entry.stamp.as_bytes()),
        };
        let copied = match (entry.skipped, entry.kind) {
            (Some(reason), _) => Ok(unkept(reason)),
            (None, Kind::Folder) => Ok(Version::Folder { mode }),
            (None, Kind::Link) => untrusted::Slot::find(&home, &path.to_path())
                .and_then(|slot| slot.read_link())
                .map(|target| Version::Link {
                    target: escape(target.as_os_str()),
                }),
            (None, Kind::File) if self.chunks.added + entry.size > self.disk_room => {
                Ok(unkept(NotKept::DiskFull))
            }
            // A file that grows meanwhile gets another stamp, so the next scan reads it again.
            (None, Kind::File) => match untrusted::open_beneath(&home, &path.to_path()) {
                Ok(file) => (self
                    .chunks
                    .add(file.take(self.versions.limits.file_bytes))?)
                .map(|(size, chunks)| Version::File { mode, size, chunks }),
                Err(error) => Err(error),
            },
        };
        Ok(match copied {
            Ok(version) => Some(version),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(_) => Some(unkept(NotKept::Unreadable)),
        })
    }
}

/// The primary key of the path's row in the index.
fn key(path: &HomePath) -> (&str, u8, &str) {
    let (folder, name) = path.split();
    (folder, bucket(unescape(name.as_bytes()).as_os_str()), name)
}

fn write_index(
    connection: &Connection,
    digests: &[(&Folder, Vec<u8>)],
    gone: &[HomePath],
    differences: &[Difference],
) -> rusqlite::Result<()> {
    let execute = |sql, values: &[&dyn rusqlite::ToSql]| {
        connection.prepare_cached(sql)?.execute(values).map(drop)
    };
    for (folder, digest) in digests {
        execute(
            "REPLACE INTO folders VALUES (?, ?)",
            params![folder.path, digest],
        )?;
    }
    for folder in gone {
        execute("DELETE FROM folders WHERE path = ?", params![folder])?;
    }
    differences
        .iter()
        .try_for_each(|Difference { path, new, .. }| {
            let (folder, bucket, name) = key(path);
            match new {
                Some(new) => execute(
                    "REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)",
                    params![folder, bucket, name, new.stamp, new.is_settled, new.version],
                ),
                None => execute(
                    "DELETE FROM entries WHERE folder = ? AND bucket = ? AND name = ?",
                    params![folder, bucket, name],
                ),
            }
        })
}

fn running_turns(connection: &Connection) -> rusqlite::Result<Vec<i64>> {
    let mut select = connection.prepare_cached("SELECT turn FROM running")?;
    select.query_map([], |row| row.get(0))?.collect()
}

/// Adds `changes` to the history, as the work of `undo` or else of the running turns.
fn record(
    connection: &Connection,
    changes: &[&Difference],
    undo: Option<&Undo<'_>>,
    is_late: bool,
) -> rusqlite::Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let turns: Vec<i64> = match undo {
        Some(undo) => vec![undo.turn],
        None => running_turns(connection)?,
    };
    let is_shared = turns.len() > usize::from(!is_late);
    connection.execute(
        "INSERT INTO scans (at_ms, is_shared, undo) VALUES (?, ?, ?)",
        params![
            clock::now().as_millisecond(),
            is_shared,
            undo.map(|it| it.summary)
        ],
    )?;
    let scan = connection.last_insert_rowid();
    for turn in turns {
        connection.execute("INSERT INTO causes VALUES (?, ?)", [turn, scan])?;
    }
    let mut insert = connection.prepare_cached("INSERT INTO changes VALUES (?, ?, ?, ?)")?;
    changes
        .iter()
        .try_for_each(|Difference { path, old, new }| {
            let [before, after] = [old, new].map(|it| it.as_ref().map(|it| &it.version));
            insert.execute(params![scan, path, before, after]).map(drop)
        })
}
