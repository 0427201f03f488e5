//! Copying a whole folder that a harness can write.

use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use fs_err as fs;

use super::{Node, walk};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// Each file is on the disk before the copy counts as made.
    Synced,
    /// For a copy that does not outlive the command.
    Temporary,
}

/// Copies the files, folders and links beneath `from` that `wants` takes, with their times and
/// permissions.
pub fn copy_tree(
    from: &Path,
    to: &Path,
    durability: Durability,
    mut wants: impl FnMut(&Path, &Node) -> io::Result<bool>,
) -> io::Result<()> {
    fs::create_dir_all(to)?;
    walk(from, &mut |path, node| {
        if !wants(path, &node)? {
            return Ok(false);
        }
        match node {
            Node::Folder => fs::create_dir(to.join(path))?,
            Node::Link(target) => fs::os::unix::fs::symlink(target, to.join(path))?,
            Node::File(file) => {
                let original = file.metadata()?;
                let mut copy = fs::File::create_new(to.join(path))?;
                io::copy(&mut file.take(original.len()), &mut copy)?;
                copy.set_permissions(PermissionsExt::from_mode(
                    original.permissions().mode() & 0o777,
                ))?;
                copy.file().set_modified(original.modified()?)?;
                if durability == Durability::Synced {
                    copy.sync_all()?;
                }
            }
            Node::Special | Node::Unreadable => {}
        }
        Ok(true)
    })
}
