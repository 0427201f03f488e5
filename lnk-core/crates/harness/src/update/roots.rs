//! Which releases in the Store are still wanted.
//!
//! Agents under several `LNK_HOME`s may share a Store, so each leaves a link to its harness's
//! folder in the Store's `.users/`.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use link_plugin::files;
use lnk_agent::Layout;

const USERS: &str = ".users";
/// Where a harness's folder names the releases that it needs.
const LINKS: [&str; 3] = ["release", "previous/release", "trial/release"];

/// A Store that this user cannot write is one that this user cannot clear either, so failure is fine.
pub fn register(release: &Path, harness_folder: &Path) {
    let name = &link_plugin::digest(harness_folder.as_os_str().as_encoded_bytes())[..16];
    super::replace_link(&release.with_file_name(USERS).join(name), harness_folder).ok();
}

/// Removes the other releases of `pinned`'s harness that no agent runs or could go back to.
pub fn remove_unused(harness: &str, pinned: &Path) -> io::Result<()> {
    let mut wanted: HashSet<_> = HashSet::from_iter(pinned.file_name().map(ToOwned::to_owned));
    for user in entries(&pinned.with_file_name(USERS))? {
        match fs::metadata(&user) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => files::remove(&user)?,
            // Another user's agent, perhaps: there is no telling what it needs.
            Err(_) => return Ok(()),
            Ok(_) => wanted.extend(LINKS.iter().filter_map(|link| {
                Some(fs::read_link(user.join(link)).ok()?.file_name()?.to_owned())
            })),
        }
    }
    for release in entries(pinned.parent().unwrap_or(pinned))? {
        // A release begins with a digit, which tells `name-1` from `name-longer-1`.
        let is_ours = is_release(&release)
            && super::release_name(harness, &release).starts_with(|c: char| c.is_ascii_digit());
        if is_ours
            && release
                .file_name()
                .is_some_and(|name| !wanted.contains(name))
        {
            remove_release(&release)?;
        }
    }
    Ok(())
}

/// The releases that a harness's folder needs.
pub fn needed_by(harness_folder: &Path) -> Vec<PathBuf> {
    let resolve = |link| harness_folder.join(link).canonicalize().ok();
    LINKS.into_iter().filter_map(resolve).collect()
}

/// Whether any harness's folder but `own` needs `release`, or may.
pub fn is_needed_elsewhere(release: &Path, own: &Path) -> io::Result<bool> {
    let needs = |user: &PathBuf| match user.canonicalize() {
        Ok(folder) => folder != own && needed_by(&folder).iter().any(|needed| needed == release),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    };
    Ok(entries(&release.with_file_name(USERS))?.iter().any(needs))
}

/// Removes what Link put in the Store, but for what agents under another `LNK_HOME` need.
pub fn clear_store(layout: &Layout) -> io::Result<()> {
    let store = &layout.store;
    let programs = lnk_install::Store::new(store.clone());
    programs.clear_programs(&layout.root)?;
    for user in entries(&store.join(USERS))? {
        if !user.exists() || fs::read_link(&user)?.starts_with(&layout.root) {
            files::remove(&user)?;
        }
    }
    fs::remove_dir(store.join(USERS)).ok();
    // Another agent's running sandbox holds on to the folder, even while that is empty.
    if !store.join(USERS).exists() {
        fs::remove_dir(programs.programs()).ok();
    }
    for path in entries(store)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if is_release(&path) && !is_needed_elsewhere(&path, &layout.root)? {
            remove_release(&path)?;
        } else if name.starts_with('.')
            && [".lock", ".staging", ".removed"]
                .iter()
                .any(|end| name.ends_with(end))
        {
            files::remove(&path)?;
        }
    }
    fs::remove_dir(store).ok();
    Ok(())
}

fn is_release(path: &Path) -> bool {
    let digest = path
        .file_name()
        .and_then(|name| name.to_str()?.rsplit_once('-'))
        .map(|(_, digest)| digest);
    path.is_dir() && digest.is_some_and(|digest| digest.len() == 12 && hex::decode(digest).is_ok())
}

/// Renamed first, so that a kill leaves nothing that looks installed.
pub fn remove_release(release: &Path) -> io::Result<()> {
    let doomed = release.with_file_name(".release.removed");
    files::remove(&doomed)?;
    fs::rename(release, &doomed)?;
    files::remove(&doomed)
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = folder.is_dir().then(|| fs::read_dir(folder)).transpose()?;
    entries
        .into_iter()
        .flatten()
        .map(|entry| Ok(entry?.path()))
        .collect()
}
