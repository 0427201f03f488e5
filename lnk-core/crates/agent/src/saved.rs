//! `Saved/`: where a command that removes a folder puts whatever cannot be made again.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;

use super::scratch::Scratch;
use super::untrusted::{self, Durability, Node};
use crate::Layout;

/// The caches that any program may have in its home.
pub const CACHES: [&str; 3] = [".cache", ".npm", ".tmp"];

/// A new, empty folder whose name begins with `label`. Only the user can get into it.
pub fn new_folder(layout: &Layout, label: &str) -> io::Result<PathBuf> {
    let (root, private) = (layout.saved(), std::fs::Permissions::from_mode(0o700));
    fs::create_dir_all(&root)?;
    fs::set_permissions(&root, private.clone())?;
    let day = jiff::Timestamp::now().strftime("%Y-%m-%d");
    let folder = tempfile::Builder::new()
        .prefix(&format!("{label}-{day}-"))
        .rand_bytes(4)
        .permissions(private)
        .tempdir_in(root)?;
    Ok(folder.keep())
}

/// Moves the folder `from` into `Saved/`, and destroys only its `disposable` parts. Returns where
/// it now is, or `None` if it held nothing else.
pub fn set_aside(
    layout: &Layout,
    from: &Path,
    label: &str,
    disposable: &[PathBuf],
) -> io::Result<Option<PathBuf>> {
    if from.symlink_metadata().is_err() {
        return Ok(None);
    }
    let to = new_folder(layout, label)?;
    fs::remove_dir(&to)?;
    move_in(layout, from, &to, disposable)?;
    unless_empty(to)
}

/// The same for a program's home, of which only the caches are disposable.
pub fn set_home_aside(layout: &Layout, home: &Path, label: &str) -> io::Result<Option<PathBuf>> {
    set_aside(layout, home, label, &CACHES.map(PathBuf::from))
}

/// Moves a file or folder to the unused path `to` in `Saved/`, and then destroys its `disposable`
/// parts. In that order, a kill can only leave too much.
pub fn move_in(layout: &Layout, from: &Path, to: &Path, disposable: &[PathBuf]) -> io::Result<()> {
    let trash = Scratch::new_in(&layout.saved())?;
    if let Err(error) = fs::rename(from, to) {
        if error.kind() != io::ErrorKind::CrossesDevices {
            return Err(error);
        }
        let copy = trash.path().join("copy");
        copy_whole(from, &copy, disposable)?;
        fs::rename(copy, to)?;
        untrusted::remove_tree(from)?;
    }
    if !to.is_symlink() {
        for (index, part) in disposable.iter().enumerate() {
            // A part that is not there, or will not move, does no harm.
            untrusted::move_from_beneath(to, part, &trash.path().join(index.to_string())).ok();
        }
    }
    Ok(())
}

/// Removes `folder` if it holds nothing but folders, and otherwise returns it.
pub fn unless_empty(folder: PathBuf) -> io::Result<Option<PathBuf>> {
    if holds_files(&folder) {
        return Ok(Some(folder));
    }
    untrusted::remove_tree(&folder).map(|()| None)
}

/// Whether anything but folders is, or may be, in `folder`.
pub(crate) fn holds_files(folder: &Path) -> bool {
    let mut found = folder.is_symlink();
    let walked = untrusted::walk(folder, &mut |_, node| {
        found |= !matches!(node, Node::Folder);
        Ok(!found)
    });
    found || walked.is_err()
}

fn copy_whole(from: &Path, to: &Path, disposable: &[PathBuf]) -> io::Result<()> {
    let kind = fs::symlink_metadata(from)?.file_type();
    if kind.is_symlink() {
        return fs::os::unix::fs::symlink(fs::read_link(from)?, to);
    }
    if !kind.is_dir() {
        fs::copy(from, to)?;
        return fs::File::open(to)?.sync_all();
    }
    untrusted::copy_tree(from, to, Durability::Synced, |path, node| match node {
        _ if disposable.iter().any(|part| part == path) => Ok(false),
        Node::Unreadable => Err(untrusted::unreadable(&from.join(path))),
        _ => Ok(true),
    })
}
