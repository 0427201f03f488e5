//! Reading a whole folder that a harness can write.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions};

use super::MAX_DEPTH;

pub enum Node {
    Folder,
    /// Known to be a regular file.
    File(File),
    Link(PathBuf),
    /// A socket, a pipe, or something that cannot be read.
    Other,
}

/// Calls `visit` with everything beneath `root`, by its relative path, each folder before what it
/// holds. A folder for which `visit` returns false is not entered.
pub fn walk(
    root: &Path,
    visit: &mut impl FnMut(&Path, Node) -> io::Result<bool>,
) -> io::Result<()> {
    walk_from(
        &Dir::open_ambient_dir(root, ambient_authority())?,
        Path::new(""),
        visit,
    )
}

fn walk_from(
    folder: &Dir,
    at: &Path,
    visit: &mut impl FnMut(&Path, Node) -> io::Result<bool>,
) -> io::Result<()> {
    let mut names: Vec<_> = folder
        .entries()?
        .map(|entry| Ok(entry?.file_name()))
        .collect::<io::Result<_>>()?;
    names.sort();
    for name in names {
        let path = at.join(&name);
        // Whatever it is now, it may be something else by the time that it is opened.
        let Ok(seen) = folder.symlink_metadata(&name) else {
            continue;
        };
        if seen.is_dir()
            && path.iter().count() < MAX_DEPTH
            && let Ok(inner) = folder.open_dir_nofollow(&name)
        {
            if visit(&path, Node::Folder)? {
                walk_from(&inner, &path, visit)?;
            }
            continue;
        }
        let node = if seen.is_symlink() {
            folder.read_link_contents(&name).ok().map(Node::Link)
        } else {
            let open = || {
                folder
                    .open_with(
                        &name,
                        OpenOptions::new()
                            .read(true)
                            .follow(FollowSymlinks::No)
                            .nonblock(true),
                    )
                    .ok()
            };
            let file = seen
                .is_file()
                .then(open)
                .flatten()
                .map(cap_std::fs::File::into_std);
            file.filter(|file| file.metadata().is_ok_and(|opened| opened.is_file()))
                .map(Node::File)
        };
        visit(&path, node.unwrap_or(Node::Other))?;
    }
    Ok(())
}
