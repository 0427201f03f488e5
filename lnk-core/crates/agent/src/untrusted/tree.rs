//! Reading a whole folder that a harness can write.

use std::ffi::{OsStr, OsString};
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
    /// A socket, a pipe or a device, which holds no data.
    Special,
    /// A file or folder that cannot be opened, or that lies too deep.
    Unreadable,
}

/// A folder that is open and has been listed.
struct Listing {
    folder: Dir,
    names: Vec<OsString>,
}

/// Calls `visit` with everything beneath `root`, by its relative path, each folder before what it
/// holds. A folder for which `visit` returns false is not entered.
pub fn walk(
    root: &Path,
    visit: &mut impl FnMut(&Path, Node) -> io::Result<bool>,
) -> io::Result<()> {
    let listing = Dir::open_ambient_dir(root, ambient_authority()).and_then(Listing::of);
    let listing = listing.map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => unreadable(root),
        kind => io::Error::new(kind, format!("cannot list {}: {error}", root.display())),
    })?;
    listing.walk(Path::new(""), visit)
}

/// Names a [`Node::Unreadable`], with the remedy.
pub fn unreadable(path: &Path) -> io::Error {
    let name = path.to_string_lossy();
    let cause = if path.iter().count() >= MAX_DEPTH {
        format!("{name} lies too many folders deep; move it up")
    } else {
        let quoted = shell_words::quote(&name);
        format!("{name} cannot be read; `chmod -R u+rX {quoted}` makes it readable")
    };
    io::Error::new(io::ErrorKind::PermissionDenied, cause)
}

impl Listing {
    fn of(folder: Dir) -> io::Result<Self> {
        let names = folder.entries()?.map(|entry| Ok(entry?.file_name()));
        let mut names = names.collect::<io::Result<Vec<_>>>()?;
        names.sort();
        Ok(Self { folder, names })
    }

    fn walk(
        &self,
        at: &Path,
        visit: &mut impl FnMut(&Path, Node) -> io::Result<bool>,
    ) -> io::Result<()> {
        for name in &self.names {
            let path = at.join(name);
            let (node, inner) = match self.open(name, path.iter().count()) {
                Ok(opened) => opened,
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(_) => (Node::Unreadable, None),
            };
            if visit(&path, node)?
                && let Some(inner) = inner
            {
                inner.walk(&path, visit)?;
            }
        }
        Ok(())
    }

    fn open(&self, name: &OsStr, depth: usize) -> io::Result<(Node, Option<Self>)> {
        // Whatever it is now, it may be something else by the time that it is opened.
        let seen = self.folder.symlink_metadata(name)?;
        let node = if seen.is_dir() && depth < MAX_DEPTH {
            let inner = Self::of(self.folder.open_dir_nofollow(name)?)?;
            return Ok((Node::Folder, Some(inner)));
        } else if seen.is_dir() {
            Node::Unreadable
        } else if seen.is_symlink() {
            Node::Link(self.folder.read_link_contents(name)?)
        } else if seen.is_file() {
            let mut options = OpenOptions::new();
            options.read(true).follow(FollowSymlinks::No).nonblock(true);
            let file = self.folder.open_with(name, &options)?.into_std();
            match file.metadata()?.is_file() {
                true => Node::File(file),
                false => Node::Special,
            }
        } else {
            Node::Special
        };
        Ok((node, None))
    }
}
