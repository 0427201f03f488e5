//! Listing all of Home quickly. It reads no file and follows no link.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use cap_fs_ext::DirExt;
use cap_std::ambient_authority;
use cap_std::fs::{Dir, DirEntry, MetadataExt};
use jiff::Timestamp;
use nix::errno::Errno;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::path::{HomePath, escape};
use super::store::{Limits, Result, VersionsError};
use super::version::{NotKept, Stamp, is_settled};
use crate::untrusted::MAX_DEPTH;

/// Folders that a program makes again.
const CACHES: [&str; 8] = [
    "node_modules",
    "__pycache__",
    ".venv",
    ".cache",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".tox",
];
/// Files by which a folder says that it is one.
const CACHE_TAGS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
const MAX_THREADS: usize = 4;
/// The listing recurses. Only what is used counts as memory.
const STACK_BYTES: usize = 16 << 20;
const MAX_UNDIVIDED: usize = 1000;
/// Each so many bytes of a folder's path count its entries once more, since each stores that path.
const PATH_BYTES_PER_ENTRY: usize = 512;

pub(super) struct Folder {
    pub path: HomePath,
    pub entries: Vec<Entry>,
}

/// Sockets, pipes and devices hold no data, and are not listed.
pub(super) struct Entry {
    pub name: OsString,
    pub kind: Kind,
    /// Without the set-id bits, which Link never puts back.
    pub mode: u32,
    pub size: u64,
    inode: u64,
    pub stamp: Stamp,
    pub is_settled: bool,
    /// Why no copy is to be made.
    pub skipped: Option<NotKept>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    File,
    Folder,
    Link,
}

/// Some of a folder's entries. A large folder has many parts, so that one change in it does not
/// have a scan read its whole index.
pub(super) struct Part<'a> {
    pub buckets: RangeInclusive<u8>,
    pub entries: Vec<&'a Entry>,
}

impl Folder {
    pub fn parts(&self) -> Vec<Part<'_>> {
        if self.entries.len() <= MAX_UNDIVIDED {
            return vec![Part::whole(&self.entries)];
        }
        let mut parts = Vec::from_iter((0..=u8::MAX).map(|bucket| Part {
            buckets: bucket..=bucket,
            entries: Vec::new(),
        }));
        for entry in &self.entries {
            parts[usize::from(bucket(&entry.name))].entries.push(entry);
        }
        parts
    }
}

impl<'a> Part<'a> {
    pub fn whole(entries: &'a [Entry]) -> Self {
        Self {
            buckets: 0..=u8::MAX,
            entries: entries.iter().collect(),
        }
    }

    /// Differs once an entry does.
    pub fn digest(&self) -> [u8; 32] {
        let mut hasher = Sha256::new();
        for entry in &self.entries {
            hasher.update(entry.name.as_bytes());
            hasher.update([b'/', entry.skipped.map_or(u8::MAX, |reason| reason as u8)]);
            hasher.update(entry.stamp.as_bytes());
        }
        hasher.finalize().into()
    }
}

/// It is stored, so it must never change.
pub(super) fn bucket(name: &OsStr) -> u8 {
    let mix = |hash: u8, byte: &u8| hash.wrapping_mul(31).wrapping_add(*byte);
    name.as_bytes().iter().fold(0, mix)
}

/// Every folder that is not skipped, Home included.
pub(super) fn list(home: &Path, limits: Limits) -> Result<Vec<Folder>> {
    let lister = Lister {
        limits,
        now: Timestamp::now(),
        listed: AtomicUsize::new(0),
    };
    let home = Dir::open_ambient_dir(home, ambient_authority()).map_err(|error| {
        io::Error::new(
            error.kind(),
            format!("cannot list {}: {error}", home.display()),
        )
    })?;
    // A pool for this scan alone, so that an idle agent keeps no threads.
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads.min(MAX_THREADS))
        .stack_size(STACK_BYTES);
    let mut folders = pool.build().map_err(io::Error::other)?.install(|| {
        let path = HomePath::default();
        let entries = lister.entries(&home, &path)?;
        lister.descend(&home, Folder { path, entries }, 1)
    })?;
    skip_the_largest(&mut folders, limits.home_bytes);
    Ok(folders)
}

struct Lister {
    limits: Limits,
    now: Timestamp,
    listed: AtomicUsize,
}

impl Lister {
    /// `folder`, and all folders beneath it.
    fn descend(&self, open: &Dir, mut folder: Folder, depth: usize) -> Result<Vec<Folder>> {
        let inner = folder
            .entries
            .iter_mut()
            .filter(|it| it.kind == Kind::Folder);
        let beneath = Vec::from_iter(inner).into_par_iter().map(|entry| {
            let listed = match depth {
                1 => self.enter_top(open, entry),
                _ => self.enter(open, &folder.path, entry, depth),
            };
            match listed {
                // Its files count as gone, so their copies stay in the history.
                Err(VersionsError::Io(error)) if is_closed(&error) => Ok(Vec::new()),
                listed => listed,
            }
        });
        let beneath = beneath.collect::<Result<Vec<_>>>()?;
        Ok(beneath.into_iter().flatten().chain([folder]).collect())
    }

    /// A folder of Home that is over the limit by itself is skipped, so that the rest stays covered.
    fn enter_top(&self, home: &Dir, entry: &mut Entry) -> Result<Vec<Folder>> {
        let own = Self {
            listed: AtomicUsize::new(0),
            ..*self
        };
        match own.enter(home, &HomePath::default(), entry, 1) {
            Err(VersionsError::TooManyFiles(_)) => {
                entry.skipped = Some(NotKept::TooMany);
                Ok(Vec::new())
            }
            listed => self.count(own.listed.into_inner()).and(listed),
        }
    }

    fn count(&self, entries: usize) -> Result<()> {
        let most = self.limits.entries;
        if self.listed.fetch_add(entries, Ordering::Relaxed) + entries > most {
            return Err(VersionsError::TooManyFiles(most));
        }
        Ok(())
    }

    fn enter(
        &self,
        parent: &Dir,
        above: &HomePath,
        entry: &mut Entry,
        depth: usize,
    ) -> Result<Vec<Folder>> {
        let is_among = |names: &[&str], name: &OsStr| names.iter().any(|it| name == *it);
        let mut skip = |reason| {
            entry.skipped = Some(reason);
            Ok(Vec::new())
        };
        if depth >= MAX_DEPTH {
            return skip(NotKept::TooDeep);
        }
        if is_among(&CACHES, &entry.name) {
            return skip(NotKept::Cache);
        }
        let (open, path) = (
            parent.open_dir_nofollow(&entry.name)?,
            above.join(&escape(&entry.name)),
        );
        let entries = self.entries(&open, &path)?;
        if entries.iter().any(|it| is_among(&CACHE_TAGS, &it.name)) {
            return skip(NotKept::Cache);
        }
        self.descend(&open, Folder { path, entries }, depth + 1)
    }

    fn entries(&self, open: &Dir, path: &HomePath) -> Result<Vec<Entry>> {
        let found = open
            .entries()?
            .take(self.limits.entries + 1)
            .collect::<io::Result<Vec<_>>>()?;
        self.count(found.len() * (1 + path.as_str().len() / PATH_BYTES_PER_ENTRY))?;
        let entries = found.par_iter().with_min_len(1024);
        let entries = entries.filter_map(|found| self.entry(found).transpose());
        Ok(entries.collect::<io::Result<_>>()?)
    }

    fn entry(&self, found: &DirEntry) -> io::Result<Option<Entry>> {
        let metadata = match found.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            metadata => metadata?,
        };
        let kind = match metadata.file_type() {
            kind if kind.is_file() => Kind::File,
            kind if kind.is_dir() => Kind::Folder,
            kind if kind.is_symlink() => Kind::Link,
            _ => return Ok(None),
        };
        let is_too_large = kind == Kind::File && metadata.len() > self.limits.file_bytes;
        Ok(Some(Entry {
            name: found.file_name(),
            kind,
            mode: metadata.mode() & 0o777,
            size: metadata.len(),
            inode: metadata.ino(),
            stamp: Stamp::of(&metadata),
            is_settled: is_settled(&metadata, self.now),
            skipped: is_too_large.then_some(NotKept::TooLarge),
        }))
    }
}

/// Whether a folder may not be read, or has been removed or replaced since it was seen.
fn is_closed(error: &io::Error) -> bool {
    use ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    matches!(error.kind(), NotFound | NotADirectory | PermissionDenied)
        || error.raw_os_error() == Some(Errno::ELOOP as i32)
}

/// Leaves at most `room` bytes to copy. The smallest files come first, which keeps the most.
fn skip_the_largest(folders: &mut [Folder], mut room: u64) {
    let entries = folders.iter_mut().flat_map(|folder| &mut folder.entries);
    let mut files =
        Vec::from_iter(entries.filter(|it| it.kind == Kind::File && it.skipped.is_none()));
    if files.iter().map(|file| file.size).sum::<u64>() <= room {
        return;
    }
    files.sort_unstable_by_key(|file| (file.size, file.inode));
    for file in files {
        match room.checked_sub(file.size) {
            Some(left) => room = left,
            None => file.skipped = Some(NotKept::NoRoom),
        }
    }
}
