//! Replacing or removing one entry of a folder that a harness can write.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, File, Metadata, OpenOptions, OpenOptionsExt, Permissions};
use link_plugin::files::STAGED;

use super::{descend, make_if_absent};

/// A name in an open folder, which was reached through no link. It may name nothing yet.
pub struct Slot {
    folder: Dir,
    name: OsString,
}

/// What is to take a slot's place. It is removed if it is dropped first.
pub struct Staged<'a> {
    slot: &'a Slot,
    name: String,
}

impl Slot {
    pub fn find(root: &Path, relative: &Path) -> io::Result<Self> {
        descend(root, relative, |_, _| Ok(())).map(Self::new)
    }

    /// Makes the folders above it, if need be.
    pub fn make(root: &Path, relative: &Path) -> io::Result<Self> {
        descend(root, relative, make_if_absent).map(Self::new)
    }

    fn new((folder, name): (Dir, &OsStr)) -> Self {
        let name = name.into();
        Self { folder, name }
    }

    /// Of a link itself, and not of its target.
    pub fn metadata(&self) -> io::Result<Option<Metadata>> {
        match self.folder.symlink_metadata(&self.name) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    pub fn read_link(&self) -> io::Result<PathBuf> {
        self.folder.read_link_contents(&self.name)
    }

    /// Removes a file, a link or an empty folder.
    pub fn remove(&self) -> io::Result<()> {
        match self.folder.symlink_metadata(&self.name)?.is_dir() {
            true => self.folder.remove_dir(&self.name),
            false => self.folder.remove_file(&self.name),
        }
    }

    /// Makes it a folder that its owner, and nobody else, can write in.
    pub fn open_up_folder(&self) -> io::Result<()> {
        make_if_absent(&self.folder, &self.name)?;
        self.set_folder_mode(0o700)
    }

    pub fn set_folder_mode(&self, mode: u32) -> io::Result<()> {
        self.folder.open_dir_nofollow(&self.name)?;
        // Should the name become a link just now, `Dir` still keeps the change beneath the folder.
        self.folder.set_permissions(&self.name, permissions(mode))
    }

    /// A new file, so that nothing is ever written through a link, hard or symbolic.
    pub fn stage_file(
        &self,
        mode: u32,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<Staged<'_>> {
        let (staged, mut options) = (self.stage(), OpenOptions::new());
        options.write(true).create_new(true).mode(0o600);
        let mut file = self.folder.open_with(&staged.name, &options)?;
        write(&mut file)?;
        file.set_permissions(permissions(mode))?;
        Ok(staged)
    }

    pub fn stage_link(&self, target: &Path) -> io::Result<Staged<'_>> {
        let staged = self.stage();
        self.folder.symlink_contents(target, &staged.name)?;
        Ok(staged)
    }

    fn stage(&self) -> Staged<'_> {
        Staged {
            slot: self,
            name: format!("{STAGED}{:016x}", rand::random::<u64>()),
        }
    }
}

impl Staged<'_> {
    pub fn commit(self) -> io::Result<()> {
        let Slot { folder, name } = self.slot;
        folder.rename(&self.name, folder, name)
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        self.slot.folder.remove_file(&self.name).ok();
    }
}

fn permissions(mode: u32) -> Permissions {
    Permissions::from_std(std::fs::Permissions::from_mode(mode & 0o777))
}
