//! The core's only access to folders that a harness can write. It follows no link, and assumes
//! that something is still writing.

mod copy;
mod keep;
mod slot;
mod sweep;
mod tree;

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, File, OpenOptions, Permissions};

pub use self::copy::{Durability, copy_tree};
pub use self::keep::{keep, safe_name};
pub use self::slot::{Slot, Staged};
pub use self::sweep::sweep;
pub use self::tree::{Node, unreadable, walk};

/// Link does not go into folders that lie deeper than this.
pub(crate) const MAX_DEPTH: usize = 128;

/// Removes `path` and all that it holds, read-only folders included. Absent is fine. The folder
/// above `path` must be one that no harness can replace.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match link_plugin::files::remove(path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let (parent, name) = path.parent().zip(path.file_name()).ok_or(error)?;
            make_writable(
                &Dir::open_ambient_dir(parent, ambient_authority())?,
                name,
                MAX_DEPTH,
            )?;
            link_plugin::files::remove(path)
        }
        removed => removed,
    }
}

/// Removes whatever has that `name` beneath `folder`. Absent is fine.
pub fn remove_in(folder: &Dir, name: impl AsRef<Path>) -> io::Result<()> {
    match folder.symlink_metadata(&name) {
        Ok(found) if found.is_dir() => folder.remove_dir_all(name),
        Ok(_) => folder.remove_file(name),
        Err(_) => Ok(()),
    }
}

fn make_writable(parent: &Dir, name: &OsStr, depth: usize) -> io::Result<()> {
    if depth == 0 || !parent.symlink_metadata(name)?.is_dir() {
        return Ok(());
    }
    // Should the name become a link just now, `Dir` still keeps the change beneath `parent`.
    parent.set_permissions(
        name,
        Permissions::from_std(std::fs::Permissions::from_mode(0o700)),
    )?;
    let folder = parent.open_dir_nofollow(name)?;
    folder
        .entries()?
        .try_for_each(|entry| make_writable(&folder, &entry?.file_name(), depth - 1))
}

/// Makes a folder, unless something has that name. The same holds for the folder above it.
pub fn make_folder(path: &Path) -> io::Result<()> {
    match fs_err::create_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made,
    }
}

/// The regular file at `relative`. As for `root`, see [`remove_tree`].
pub fn open_beneath(root: &Path, relative: &Path) -> io::Result<std::fs::File> {
    let (folder, name) = descend(root, relative, |_, _| Ok(()))?;
    let not_regular = || io::Error::other("it is not a regular file");
    if !folder.symlink_metadata(name)?.is_file() {
        return Err(not_regular());
    }
    // It may have been replaced by now, and opening a pipe would wait for ever.
    let file = folder.open_with(
        name,
        OpenOptions::new()
            .read(true)
            .follow(FollowSymlinks::No)
            .nonblock(true),
    )?;
    if !file.metadata()?.is_file() {
        return Err(not_regular());
    }
    Ok(file.into_std())
}

/// What the file that [`open_beneath`] finds holds, if that is at most `limit` bytes.
pub fn read_beneath(root: &Path, relative: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (open_beneath(root, relative)?, Vec::new());
    if file.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(io::Error::other(format!(
            "it is larger than the limit of {} MB",
            limit / 1_000_000
        )));
    }
    Ok(bytes)
}

/// Makes a new file at `relative`, and the folders above it. Returns its whole path.
pub fn create_beneath(root: &Path, relative: &Path, bytes: &[u8]) -> io::Result<PathBuf> {
    new_file(root, relative)?.1.write_all(bytes)?;
    Ok(root.join(relative))
}

/// Also returns the folder that holds it.
fn new_file(root: &Path, relative: &Path) -> io::Result<(Dir, File)> {
    let (folder, name) = descend(root, relative, make_if_absent)?;
    let file = folder.open_with(name, OpenOptions::new().write(true).create_new(true))?;
    Ok((folder, file))
}

fn make_if_absent(parent: &Dir, name: &OsStr) -> io::Result<()> {
    match parent.create_dir(name) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made,
    }
}

/// Renames what lies at `relative` to `to`, whose folder must be Link's own.
pub fn move_from_beneath(root: &Path, relative: &Path, to: &Path) -> io::Result<()> {
    let (folder, name) = descend(root, relative, |_, _| Ok(()))?;
    let (parent, new_name) = to
        .parent()
        .zip(to.file_name())
        .ok_or(io::ErrorKind::InvalidInput)?;
    let parent = Dir::open_ambient_dir(parent, ambient_authority())?;
    folder.rename(name, &parent, new_name)
}

/// The folder that holds the last part of `relative`, and that part.
fn descend<'a>(
    root: &Path,
    relative: &'a Path,
    prepare: impl Fn(&Dir, &OsStr) -> io::Result<()>,
) -> io::Result<(Dir, &'a OsStr)> {
    let outside = || {
        io::Error::other(format!(
            "it is not inside {}",
            root.file_name().unwrap_or_default().display()
        ))
    };
    let plain = |part| match part {
        Component::Normal(name) => Ok(name),
        _ => Err(outside()),
    };
    let mut names: Vec<_> = relative
        .components()
        .filter(|part| *part != Component::CurDir)
        .map(plain)
        .collect::<io::Result<_>>()?;
    let last = names.pop().ok_or_else(outside)?;
    let mut folder = Dir::open_ambient_dir(root, ambient_authority())?;
    for name in names {
        prepare(&folder, name)?;
        folder = folder.open_dir_nofollow(name)?;
    }
    Ok((folder, last))
}
