//! The one reader of tar files, which may be anyone's.
//!
//! It makes only new files, and symbolic links last of all, so it never writes through a link.

use std::cell::Cell;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use flate2::read::GzDecoder;
use fs_err as fs;
use tar::EntryType;

/// How much may come between two files' contents. The tar library reads a long name whole.
const MAX_HEADER_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum UnpackError {
    #[error("{0:?} leads outside the archive's folder")]
    #[diagnostic(code(denied))]
    Refused(PathBuf),
    #[error("the archive holds too much")]
    #[diagnostic(code(limit_reached))]
    TooLarge,
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

/// How much an archive may hold, unpacked.
#[derive(Clone, Copy)]
pub struct Limits {
    pub bytes: u64,
    pub entries: usize,
}

impl Limits {
    /// Takes one entry of this size from what is left.
    pub fn take(&mut self, bytes: u64) -> Result<(), UnpackError> {
        let left = (self.bytes.checked_sub(bytes)).zip(self.entries.checked_sub(1));
        (self.bytes, self.entries) = left.ok_or(UnpackError::TooLarge)?;
        Ok(())
    }
}

/// Which links an archive may hold.
#[derive(Clone, Copy)]
pub enum Links {
    /// Symbolic ones that pass this test of their path and target.
    Symbolic(fn(&Path, &Path) -> bool),
    /// Hard and symbolic ones that stay in the archive's top folder.
    Contained,
    /// Hard ones that stay in the folder, and any symbolic ones.
    Unchecked,
}

/// Unpacks a `.tar.gz` into `folder`, which must be new or empty. `admit` sees each entry's name and contents
/// first, and says whether to unpack it.
///
/// Returns the top folder: the archive's only one, or else `folder`.
pub fn tree<E: From<UnpackError>>(
    archive: impl Read,
    folder: &Path,
    mut limits: Limits,
    links: Links,
    mut admit: impl FnMut(&Path, &mut dyn Read) -> Result<bool, E>,
) -> Result<PathBuf, E> {
    fs::create_dir_all(folder).map_err(UnpackError::Io)?;
    let mut tree = Tree::new(folder, links);
    for_each_entry::<E>(GzDecoder::new(archive), &mut limits, |name, entry| {
        if admit(name, entry)? {
            tree.add(name, entry)?;
        }
        Ok(())
    })?;
    Ok(tree.finish()?)
}

/// Unpacks a tar file that is not compressed into a new `folder`. Of two files with one name, the
/// later stays. Its symbolic links may lead anywhere, so read it only through a [`Dir`].
pub fn tar(archive: impl Read, folder: &Path, mut limits: Limits) -> Result<(), UnpackError> {
    fs::create_dir_all(folder)?;
    let mut tree = Tree::new(folder, Links::Unchecked);
    for_each_entry(archive, &mut limits, |name, entry| tree.add(name, entry))?;
    tree.finish().map(drop)
}

/// Adds plain files and folders to `folder`, which may hold others but no link, and takes their
/// sizes from `room`. It refuses any link, and any name that fails `belongs`.
pub fn plain(
    archive: impl Read,
    folder: &Path,
    room: &mut Limits,
    belongs: impl Fn(&Path) -> bool,
) -> Result<(), UnpackError> {
    let mut tree = Tree::new(folder, Links::Symbolic(|_, _| false));
    for_each_entry(GzDecoder::new(archive), room, |name, entry| {
        match belongs(name) {
            true => tree.add(name, entry),
            false => Err(UnpackError::Refused(name.into())),
        }
    })
}

/// Writes the first regular file that has the name of `program` there. Nothing else is unpacked,
/// so no path, link or mode in the archive has any effect.
pub fn program(archive: impl Read, program: &Path, max_bytes: u64) -> io::Result<()> {
    let wanted = program.file_name().unwrap_or_default();
    let mut limits = Limits {
        bytes: max_bytes,
        entries: usize::try_from(max_bytes / 512).unwrap_or(usize::MAX),
    };
    let mut is_found = false;
    let read = for_each_entry(GzDecoder::new(archive), &mut limits, |name, entry| {
        if !is_found && entry.header().entry_type().is_file() && name.file_name() == Some(wanted) {
            write_file(entry, program, 0o755)?.sync_all()?;
            is_found = true;
        }
        Ok(())
    });
    Err(io::Error::other(match read {
        _ if is_found => return Ok(()),
        Ok(()) => format!("it holds no file named {}", wanted.display()),
        Err(UnpackError::Io(error)) => return Err(error),
        Err(_) => format!("it holds more than {} MiB", max_bytes >> 20),
    }))
}

type Entry<'a, 'b> = tar::Entry<'a, Metered<'b>>;

fn for_each_entry<E: From<UnpackError>>(
    mut archive: impl Read,
    left: &mut Limits,
    mut visit: impl FnMut(&Path, &mut Entry) -> Result<(), E>,
) -> Result<(), E> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut tar = tar::Archive::new(Metered {
        inner: &mut archive,
        allowance: &allowance,
    });
    for entry in tar.entries().map_err(UnpackError::Io)? {
        let mut entry = entry.map_err(UnpackError::Io)?;
        left.take(entry.size())?;
        allowance.set(entry.size().saturating_add(MAX_HEADER_BYTES));
        let name = entry.path().map_err(UnpackError::Io)?.into_owned();
        visit(&name, &mut entry)?;
    }
    // Only the end of the stream holds the checksum.
    io::copy(&mut tar.into_inner(), &mut io::sink()).map_err(UnpackError::Io)?;
    Ok(())
}

struct Tree<'a> {
    folder: &'a Path,
    links: Links,
    /// Each one's target and path.
    symlinks: Vec<(PathBuf, PathBuf)>,
}

impl<'a> Tree<'a> {
    fn new(folder: &'a Path, links: Links) -> Self {
        Self {
            folder,
            links,
            symlinks: Vec::new(),
        }
    }

    fn add(&mut self, name: &Path, entry: &mut Entry) -> Result<(), UnpackError> {
        let refused = || Err(UnpackError::Refused(name.into()));
        if !descends(name) {
            return refused();
        }
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(self.folder))?;
        let target = entry.link_name()?.map(PathBuf::from);
        match (entry.header().entry_type(), target, self.links) {
            // Without its mode, so that none is too restricted to fill or remove.
            (EntryType::Directory, ..) => fs::create_dir_all(path)?,
            (EntryType::Regular | EntryType::GNUSparse, ..) => {
                let (mode, seconds) = (entry.header().mode()?, entry.header().mtime()?);
                if matches!(self.links, Links::Unchecked) {
                    fs::remove_file(&path).ok();
                }
                let file = write_file(entry, &path, mode & 0o755 | 0o600)?;
                let time = UNIX_EPOCH.checked_add(Duration::from_secs(seconds));
                time.map(|time| file.file().set_modified(time));
            }
            (EntryType::Symlink, Some(target), Links::Symbolic(allows))
                if !allows(name, &target) =>
            {
                return refused();
            }
            (EntryType::Symlink, Some(target), _) => self.symlinks.push((target, path)),
            (EntryType::Link, Some(target), Links::Contained | Links::Unchecked)
                if descends(&target) =>
            {
                fs::hard_link(self.folder.join(target), path)?
            }
            // `git archive` begins with one.
            (EntryType::XGlobalHeader, ..) => {}
            _ => return refused(),
        }
        Ok(())
    }

    fn finish(self) -> Result<PathBuf, UnpackError> {
        // By now every folder on the way to a link is known to be a real one.
        for (target, path) in &self.symlinks {
            fs::os::unix::fs::symlink(target, path)?;
        }
        let entries = fs::read_dir(self.folder)?.collect::<io::Result<Vec<_>>>()?;
        let top = match entries.as_slice() {
            [only] if only.file_type()?.is_dir() => only.path(),
            _ => self.folder.into(),
        };
        if matches!(self.links, Links::Contained) {
            // A `Dir` will not follow a link that leaves it.
            let dir = Dir::open_ambient_dir(&top, ambient_authority())?;
            for (_, path) in &self.symlinks {
                let name = path.strip_prefix(&top).unwrap_or(path);
                dir.try_exists(name)
                    .map_err(|_| UnpackError::Refused(name.into()))?;
            }
        }
        Ok(top)
    }
}

fn descends(path: &Path) -> bool {
    path.components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

fn write_file(entry: &mut Entry, path: &Path, mode: u32) -> io::Result<fs::File> {
    let mut file = fs::File::create_new(path)?;
    if io::copy(entry, &mut file)? < entry.size() {
        return Err(io::Error::other("it is cut short"));
    }
    file.set_permissions(PermissionsExt::from_mode(mode))?;
    Ok(file)
}

/// Fails once more has been read than is allowed.
struct Metered<'a> {
    inner: &'a mut dyn Read,
    allowance: &'a Cell<u64>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance
            .set(left.ok_or_else(|| io::Error::other("the archive holds an oversized header"))?);
        Ok(count)
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{archive, assert_stays_inside, config};

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn the_program_comes_out_whole_or_not_at_all(bytes in archive(("bin/inside", "program"))) {
            assert_stays_inside(|path| {
                if program(bytes.as_slice(), path, 1 << 20).is_ok() {
                    assert_eq!(path.symlink_metadata().unwrap().len(), "program".len() as u64);
                }
            })?;
        }
    }
}
