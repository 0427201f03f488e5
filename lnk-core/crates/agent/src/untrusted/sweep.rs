//! Removing what a kill in the middle of a write leaves behind.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions};
use link_plugin::files::STAGED;

/// As deep as Link and its plugins write in an agent's folder. A harness's own trees go deeper.
const DEPTH: usize = 7;

/// Removes the abandoned staging files beneath `root`, but for those in folders named in `skipped`.
pub fn sweep(root: &Path, skipped: &[&str]) -> io::Result<()> {
    let root = Dir::open_ambient_dir(root, ambient_authority())?;
    sweep_folder(&root, skipped, DEPTH)
}

/// Unlike `walk`, it opens no other file: closing a database would drop this process's locks on it.
fn sweep_folder(folder: &Dir, skipped: &[&str], depth: usize) -> io::Result<()> {
    for entry in folder.entries()? {
        let entry = entry?;
        let (name, kind) = (entry.file_name(), entry.file_type()?);
        // What cannot be swept is no reason to leave the rest.
        if kind.is_file() && name.as_encoded_bytes().starts_with(STAGED.as_bytes()) {
            remove_if_abandoned(folder, &name).ok();
        } else if kind.is_dir() && depth > 1 && !skipped.iter().any(|skip| name == *skip) {
            let inner = folder.open_dir_nofollow(&name);
            inner
                .and_then(|inner| sweep_folder(&inner, skipped, depth - 1))
                .ok();
        }
    }
    Ok(())
}

fn remove_if_abandoned(folder: &Dir, name: &OsStr) -> io::Result<()> {
    let mut options = OpenOptions::new();
    options.read(true).follow(FollowSymlinks::No).nonblock(true);
    folder.open_with(name, &options)?.into_std().try_lock()?;
    folder.remove_file(name)
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::*;

    #[test]
    fn only_abandoned_staging_files_go_and_no_link_is_followed() {
        let (root, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let staged = |folder: &Path| {
            fs::create_dir_all(folder).unwrap();
            let path = folder.join(format!("{STAGED}abc"));
            (File::create(&path).unwrap(), path)
        };
        let (_, abandoned) = staged(&root.path().join("a/b"));
        let (writer, in_use) = staged(root.path());
        writer.lock().unwrap();
        let (_, skipped) = staged(&root.path().join("Home"));
        let (_, linked) = staged(outside.path());
        std::os::unix::fs::symlink(outside.path(), root.path().join("link")).unwrap();

        sweep(root.path(), &["Home"]).unwrap();
        let left = [abandoned, in_use, skipped, linked].map(|path| path.exists());
        assert_eq!(left, [false, true, true, true]);
    }
}
