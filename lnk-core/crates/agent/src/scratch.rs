//! Hidden working folders that do not outlive their command.
//!
//! A command holds the kernel's lock on its folder, so any later command can tell one that a kill
//! has left behind, and clear it.

use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use fs_err::os::unix::fs::OpenOptionsExt;
use link_plugin::files::{self, STAGED};

use super::untrusted;
use crate::Layout;

const PREFIX: &str = ".scratch-";
/// A link in the folder, to an unfinished file that has to lie elsewhere.
const OUTSIDE: &str = "outside";

/// Dropping it removes all that it holds.
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    /// `parent` must be a folder that [`clear_abandoned`] looks in.
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        // Keeps the folder from being taken for abandoned before it is locked.
        let turn = File::open(parent)?;
        turn.lock_shared()?;
        let path = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in(parent)?
            .keep();
        let lock = File::open(&path)?;
        lock.lock()?;
        Ok(Self { path, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the one private file that is to be renamed to `destination`, beside that. It goes
    /// with the scratch folder unless it has been renamed by then.
    pub fn stage_file(&self, destination: &Path) -> io::Result<(File, PathBuf)> {
        let name = format!("{STAGED}{:016x}", rand::random::<u64>());
        let path = std::path::absolute(destination)?.with_file_name(name);
        fs::os::unix::fs::symlink(&path, self.path.join(OUTSIDE))?;
        let mut options = fs::OpenOptions::new();
        options.write(true).create_new(true).mode(0o600);
        let file = options.open(&path)?.into_file();
        // In an agent's folder, a staged file that nobody holds is swept.
        file.try_lock().ok();
        Ok((file, path))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot be removed now is tried again by the next command.
        clear(&self.path).ok();
    }
}

/// Removes what killed commands have left. A failure here is no reason for a command to fail.
pub fn clear_abandoned(layout: &Layout) {
    // The other prefixes are those of earlier releases.
    clear_in(&layout.agents(), &[PREFIX, ".new-", ".deleted-"]).ok();
    clear_in(&layout.saved(), &[PREFIX]).ok();
    clear_in(&layout.archives(), &[".tmp"]).ok();
}

fn clear_in(parent: &Path, prefixes: &[&str]) -> io::Result<()> {
    let mut abandoned = Vec::new();
    for entry in fs::read_dir(parent)?.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if !prefixes.iter().any(|prefix| name.starts_with(prefix)) {
            continue;
        }
        let turn = File::open(parent)?;
        turn.lock()?;
        if let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            abandoned.push((entry.path(), lock));
        }
    }
    for (path, _lock) in abandoned {
        clear(&path).ok();
    }
    Ok(())
}

fn clear(folder: &Path) -> io::Result<()> {
    if let Ok(outside) = fs::read_link(folder.join(OUTSIDE))
        && outside
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(STAGED.as_bytes()))
    {
        // Its disk may be gone, which must not keep the rest here for ever.
        files::remove(&outside).ok();
    }
    untrusted::remove_tree(folder)
}
