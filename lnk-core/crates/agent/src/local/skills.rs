//! The copy of `Skills/` that harnesses use, so that a skill can write beside itself.
//!
//! A file is copied again when its original changes, and a `SKILL.md` whenever the two differ.
//! What a skill has added stays, but a `SKILL.md` that has no original is renamed.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, OpenOptions};
use fs_err as fs;
use link_plugin::files;
use link_plugin::skills::INDEX;

use super::{make_folder, warn_of};
use crate::untrusted::remove_in;
use crate::{Agent, untrusted};

pub(super) const NAME: &str = "Skills";
/// Too many files to look at before each turn, so the copy has a link to each.
const NOT_COPIED: [&str; 3] = [".git", ".venv", "node_modules"];
/// Besides those, where the packages that a skill has installed lie.
const PYTHON_PACKAGES: &str = "site-packages";
/// Deeper than any harness looks for a skill.
const MAX_DEPTH: usize = 16;

/// What each original was like when it was copied, by its path in `Skills/`.
type Stamps = BTreeMap<String, String>;

pub fn skills_folder(agent: &Agent) -> PathBuf {
    agent.local().join(NAME)
}

pub fn copy_skills(agent: &Agent) -> io::Result<()> {
    // A working copy of the agent has skills of its own, which are not to reach the real `Local/`.
    if !agent.local().starts_with(agent.folder()) {
        return Ok(());
    }
    let (local, _lock) = super::open(agent)?;
    let record = agent.private().join("skill-copies.json");
    let mut copier = Copier {
        agent,
        before: files::read_json(&record).unwrap_or_default(),
        now: Stamps::new(),
    };
    let copies = make_folder(&local, NAME.as_ref());
    let copied = copies.and_then(|copies| {
        copier.copy_folder(Path::new(""), &copies)?;
        copier.remove_outdated(&copies);
        let disabled = copier.disable_unknown(Path::new(""), &copies, MAX_DEPTH);
        warn_of(disabled, NAME.as_ref());
        Ok(())
    });
    if copied.is_ok() && copier.now != copier.before {
        agent.write(&record, serde_json::to_vec(&copier.now)?)?;
    }
    warn_of(copied, NAME.as_ref());
    Ok(())
}

struct Copier<'a> {
    agent: &'a Agent,
    before: Stamps,
    now: Stamps,
}

impl Copier<'_> {
    fn copy_folder(&mut self, path: &Path, copies: &Dir) -> io::Result<()> {
        for entry in fs::read_dir(self.agent.skills().join(path))? {
            let path = path.join(entry?.file_name());
            warn_of(self.copy(&path, copies), path.as_ref());
        }
        Ok(())
    }

    /// `copies` is the folder that is to hold it.
    fn copy(&mut self, path: &Path, copies: &Dir) -> io::Result<()> {
        let (original, name) = (self.agent.skills().join(path), path.file_name());
        let (about, name) = (fs::symlink_metadata(&original)?, name.unwrap_or_default());
        let key = path.to_string_lossy().into_owned();
        if about.is_dir() && !NOT_COPIED.iter().any(|it| name == *it) {
            self.now.insert(key, String::new());
            return self.copy_folder(path, &make_folder(copies, name)?);
        }
        if !about.is_file() {
            let descends =
                |it: &PathBuf| it.components().all(|it| matches!(it, Component::Normal(_)));
            let target = original.read_link().ok().filter(descends);
            let target = target.unwrap_or(original);
            self.now.insert(key, String::new());
            if copies.read_link_contents(name).is_ok_and(|it| it == target) {
                return Ok(());
            }
            remove_in(copies, name)?;
            return copies.symlink_contents(target, name);
        }

        let (seconds, nanoseconds) = (about.mtime(), about.mtime_nsec());
        let stamp = format!("{} {:o} {seconds}.{nanoseconds}", about.len(), about.mode());
        let is_current = if name == INDEX {
            let text = fs::read(&original)?;
            let copy = untrusted::read_beneath(
                &self.agent.local(),
                &Path::new(NAME).join(path),
                text.len(),
            );
            copy.is_ok_and(|copy| copy == text)
        } else {
            self.before.get(&key) == Some(&stamp) && copies.symlink_metadata(name).is_ok()
        };
        if !is_current {
            let mut original = fs::File::open(&original)?;
            remove_in(copies, name)?;
            let copy = copies.open_with(name, OpenOptions::new().write(true).create_new(true))?;
            let mut copy = copy.into_std();
            io::copy(&mut original, &mut copy)?;
            copy.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(
                about.mode() & 0o777 | 0o600,
            ))?;
        }
        self.now.insert(key, stamp);
        Ok(())
    }

    /// Renames each `SKILL.md` that is no copy, since the owner could neither list nor remove it.
    fn disable_unknown(&self, at: &Path, folder: &Dir, depth: usize) -> io::Result<()> {
        for entry in folder.entries()?.collect::<io::Result<Vec<_>>>()? {
            let name = entry.file_name();
            let path = at.join(&name);
            if entry.file_type().is_ok_and(|it| it.is_dir()) {
                if depth > 0 {
                    let is_large =
                        name == PYTHON_PACKAGES || NOT_COPIED.iter().any(|it| name == *it);
                    let depth = if is_large { 0 } else { depth - 1 };
                    let inner = folder.open_dir_nofollow(&name);
                    let disabled = inner.and_then(|it| self.disable_unknown(&path, &it, depth));
                    warn_of(disabled, path.as_ref());
                }
            } else if name.eq_ignore_ascii_case(INDEX)
                && !self.now.contains_key(&*path.to_string_lossy())
            {
                let mut free = (1_u64..).map(|number| format!("{INDEX}.disabled-{number}"));
                let new = free.find(|it| folder.symlink_metadata(it).is_err());
                folder.rename(&name, folder, new.unwrap_or_default())?;
            }
        }
        Ok(())
    }

    /// A folder goes after what it holds, and only if the skill has left nothing of its own there.
    fn remove_outdated(&self, copies: &Dir) {
        for path in self.before.keys().rev() {
            // `Dir` keeps each of these beneath `copies`, whatever links lie on the way.
            if !self.now.contains_key(path) && copies.remove_file(path).is_err() {
                copies.remove_dir(path).ok();
            }
        }
    }
}
