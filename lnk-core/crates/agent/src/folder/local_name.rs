//! Keeping a user's own folder named `Local`, which release 0.1.0 allowed, from becoming the agent's.

use std::io;
use std::path::Path;

use fs_err as fs;

use super::JOURNAL;
use crate::notices;

/// Its name in the agent's folder.
pub const NAME: &str = "Local";
/// In the agent's private folder, from the time that `Local/` is the agent's.
const MARK: &str = "local.claimed";
/// In the same folder. It too shows that the agent has used `Local/`.
pub(crate) const LOCK: &str = "local.lock";

/// Makes the name the agent's, once. `records` is the private folder in the agent's `folder`.
pub(super) fn claim(folder: &Path, records: &Path) -> io::Result<()> {
    let has = |record| records.join(record).exists();
    if has(MARK) {
        return Ok(());
    }
    fs::create_dir_all(records)?;
    let turn = fs::File::open(records)?;
    turn.lock()?;
    // A copy that was made without Link's records has no journal, and its `Local/` is the agent's.
    let is_from_release = has(JOURNAL) && !has(MARK) && !has(LOCK);
    let is_used = || fs::read_dir(folder.join(NAME)).is_ok_and(|mut it| it.next().is_some());
    if is_from_release && (is_used() || folder.join(NAME).is_file()) {
        let new = rename(folder, NAME, "yours")?;
        let news = format!("Your folder {NAME} is now {new}, since the agent can write in {NAME}.");
        notices::leave(records, &news)?;
    }
    fs::File::create(records.join(MARK)).map(drop)
}

/// Renames what has that name in `folder`, and returns the old and new names. Some file systems
/// ignore case.
pub(crate) fn set_aside(folder: &Path, suffix: &str) -> io::Result<Vec<[String; 2]>> {
    let mut renamed = Vec::new();
    for entry in fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()? {
        let old = entry.file_name().to_string_lossy().into_owned();
        if old.eq_ignore_ascii_case(NAME) {
            let new = rename(folder, &old, suffix)?;
            renamed.push([old, new]);
        }
    }
    Ok(renamed)
}

/// Returns the new name.
fn rename(folder: &Path, old: &str, suffix: &str) -> io::Result<String> {
    let mut new = format!("{old}-{suffix}");
    while folder.join(&new).symlink_metadata().is_ok() {
        new.push('_');
    }
    fs::rename(folder.join(old), folder.join(&new))?;
    Ok(new)
}
