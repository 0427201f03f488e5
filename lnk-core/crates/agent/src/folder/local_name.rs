//! Keeping a user's own folder named `Local`, which release 0.1.0 allowed, from becoming the agent's.

use std::io;
use std::path::Path;

use fs_err as fs;

use crate::notices;

/// Its name in the agent's folder.
pub const NAME: &str = "Local";
/// In the agent's private folder, from the time that `Local/` is the agent's.
pub(crate) const LOCK: &str = "local.lock";

/// Makes the name the agent's, once. `records` is the private folder in the agent's `folder`.
pub(super) fn claim(folder: &Path, records: &Path) -> io::Result<()> {
    let mark = records.join(LOCK);
    if mark.exists() {
        return Ok(());
    }
    fs::create_dir_all(records)?;
    let turn = fs::File::open(records)?;
    turn.lock()?;
    if mark.exists() {
        return Ok(());
    }
    // An empty one is no loss.
    fs::remove_dir(folder.join(NAME)).ok();
    for [old, new] in set_aside(folder, "yours")? {
        let news = format!("Your folder {old} is now {new}, since the agent can write in {NAME}.");
        notices::leave(records, &news)?;
    }
    fs::File::create(mark).map(drop)
}

/// Renames what has that name in `folder`, and returns the old and new names. Some file systems
/// ignore case.
pub(crate) fn set_aside(folder: &Path, suffix: &str) -> io::Result<Vec<[String; 2]>> {
    let mut renamed = Vec::new();
    for entry in fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()? {
        let old = entry.file_name().to_string_lossy().into_owned();
        if old.eq_ignore_ascii_case(NAME) {
            let mut new = format!("{old}-{suffix}");
            while folder.join(&new).symlink_metadata().is_ok() {
                new.push('_');
            }
            fs::rename(entry.path(), folder.join(&new))?;
            renamed.push([old, new]);
        }
    }
    Ok(renamed)
}
