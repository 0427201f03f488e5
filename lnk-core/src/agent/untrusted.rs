//! The core's only access to folders that a harness can write. It follows no link, and assumes
//! that something is still writing.

mod tree;

use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use cap_fs_ext::DirExt;
use cap_std::ambient_authority;
use cap_std::fs::{Dir, Permissions};

pub use self::tree::{Node, walk};

/// Link does not go into folders that lie deeper than this.
const MAX_DEPTH: usize = 128;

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
