//! Makes the hidden files in each harness's home links into `Local/`, which itself is `~/.local`.
//!
//! Links need no variable, which a harness might keep from its commands or a program might ignore.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::ambient_authority;
use cap_std::fs::Dir;

use super::{NAME, warn_of};
use crate::untrusted::remove_in;
use crate::{Agent, saved, untrusted};

const ITSELF: &str = ".local";
/// In the home: the names that were linked at the last start, one on a line.
const LINKED: &str = ".lnk-linked";
const MAX_RECORD_BYTES: usize = 1 << 20;
/// Ends the name of a file that has been replaced or removed, and is no longer linked.
const OLD: &str = "~";
const MAX_DEPTH: usize = 32;

/// The settings without which these programs would try to write outside the sandbox, or give up.
pub(super) fn seeds(agent: &Agent) -> [(&'static str, String); 3] {
    let name = agent.name();
    [
        (
            ".config/git/config",
            format!("[user]\n\tname = {name}\n\temail = {name}@link.invalid\n"),
        ),
        (
            ".config/pip/pip.conf",
            "[global]\nbreak-system-packages = true\n".into(),
        ),
        (".npmrc", "prefix=${HOME}/.local\n".into()),
    ]
}

/// Moves the hidden files that programs have made in a harness's home to `Local/`, and links that
/// home to all that is there. The harness's own stay: its `state_folder`, and what is named after it.
pub fn share_dotfiles(agent: &Agent, harness: &str, state_folder: Option<&str>) -> io::Result<()> {
    let (local, _lock) = super::open(agent)?;
    let path = agent.harness_home(harness);
    fs_err::create_dir_all(&path)?;
    let home = Dir::open_ambient_dir(&path, ambient_authority())?;
    let shared_in = |folder: &Dir| {
        let names = folder.entries()?.flatten();
        let names = names.filter_map(|entry| entry.file_name().into_string().ok());
        let shared = names.filter(|name| is_shared(name, harness, state_folder));
        io::Result::Ok(BTreeSet::from_iter(shared))
    };

    let record = untrusted::read_beneath(&path, LINKED.as_ref(), MAX_RECORD_BYTES);
    let record = String::from_utf8(record.unwrap_or_default()).unwrap_or_default();
    let (present, known) = (shared_in(&home)?, shared_in(&local)?);
    // To delete `~/.name`, as a logout does, removes only the link.
    for name in record.lines() {
        if known.contains(name) && !present.contains(name) {
            warn_of(set_aside(&local, name.as_ref()), name.as_ref());
        }
    }
    for name in &present {
        warn_of(take(&home, name, &local), name.as_ref());
    }
    seed(agent, &local);

    let mut wanted = shared_in(&local)?;
    wanted.extend(is_shared(ITSELF, harness, state_folder).then(|| ITSELF.into()));
    for name in present
        .difference(&wanted)
        .filter(|it| is_linked(&home, it))
    {
        warn_of(home.remove_file(name), name.as_ref());
    }
    wanted.retain(|name| is_linked(&home, name) || home.symlink(target(name), name).is_ok());
    let linked = Vec::from_iter(wanted).join("\n");
    if linked != record {
        let saved = remove_in(&home, LINKED)
            .and_then(|()| untrusted::create_beneath(&path, LINKED.as_ref(), linked.as_bytes()));
        warn_of(saved.map(drop), LINKED.as_ref());
    }
    Ok(())
}

fn is_shared(name: &str, harness: &str, state_folder: Option<&str>) -> bool {
    // Claude Code has `.claude` and `.claude.json`.
    let first_word = harness.split('-').next().unwrap_or(harness);
    let state = state_folder.and_then(|folder| folder.split('/').next());
    let is_harnesss = |rest: &str| rest.split(['.', '-', '_']).next() == Some(first_word);
    name.strip_prefix('.')
        .is_some_and(|rest| !is_harnesss(rest))
        && state != Some(name)
        && !(name.starts_with(".lnk") || name == ".profile" || name.ends_with(OLD))
        && !saved::CACHES.contains(&name)
}

/// From `Harnesses/<harness>/home/`. It is relative, so that the agent's folder can be moved.
fn target(name: &str) -> PathBuf {
    let local = Path::new("../../..").join(NAME);
    match name {
        ITSELF => local,
        _ => local.join(name),
    }
}

fn is_linked(home: &Dir, name: &str) -> bool {
    let found = home.read_link_contents(name);
    found.is_ok_and(|found| found == target(name))
}

/// A link stays, since it would lead elsewhere from `Local/`.
fn take(home: &Dir, name: &str, local: &Dir) -> io::Result<()> {
    let found = home.symlink_metadata(name)?;
    if found.is_symlink() {
        Ok(())
    } else if name == ITSELF {
        empty_into(home, name.as_ref(), local, MAX_DEPTH)
    } else {
        merge(home, name.as_ref(), local, MAX_DEPTH)
    }
}

/// Moves `name` from one folder to another. What it displaces is set aside.
fn merge(from: &Dir, name: &OsStr, to: &Dir, depth: usize) -> io::Result<()> {
    if let Ok(there) = to.symlink_metadata(name) {
        if depth > 0 && there.is_dir() && from.symlink_metadata(name)?.is_dir() {
            return empty_into(from, name, &to.open_dir_nofollow(name)?, depth - 1);
        }
        set_aside(to, name)?;
    }
    from.rename(name, to, name)
}

fn empty_into(parent: &Dir, name: &OsStr, to: &Dir, depth: usize) -> io::Result<()> {
    let folder = parent.open_dir_nofollow(name)?;
    for entry in folder.entries()?.collect::<io::Result<Vec<_>>>()? {
        merge(&folder, &entry.file_name(), to, depth)?;
    }
    parent.remove_dir(name)
}

fn set_aside(folder: &Dir, name: &OsStr) -> io::Result<()> {
    let old = OsString::from_iter([name, OLD.as_ref()]);
    remove_in(folder, &old)?;
    folder.rename(name, folder, old)
}

/// Whatever is there already stays.
fn seed(agent: &Agent, local: &Dir) {
    for folder in ["bin", ".ssh"] {
        local.create_dir(folder).ok();
    }
    for (name, text) in seeds(agent) {
        untrusted::create_beneath(&agent.local(), name.as_ref(), text.as_bytes()).ok();
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn nothing_is_lost_when_two_homes_meet_and_a_deleted_file_stays_deleted() {
        let scratch = tempfile::tempdir().unwrap();
        let agent = crate::tests::agent_in(scratch.path());
        let at = |harness: &str, name: &str| agent.harness_home(harness).join(name);
        let read = |harness, name| fs::read_to_string(at(harness, name)).ok();
        let share = |harness| share_dotfiles(&agent, harness, None).unwrap();
        for (harness, own) in [("one-code", ".one.json"), ("two", ".two/state")] {
            let only_here = format!(".config/{harness}");
            for name in [own, &only_here, ".token", ".local/bin/tool"] {
                link_plugin::files::write(&at(harness, name), harness).unwrap();
            }
            share(harness);
        }
        share("one-code");

        assert_eq!(read("one-code", ".config/two").unwrap(), "two");
        assert_eq!(read("two", ".config/one-code").unwrap(), "one-code");
        assert_eq!(read("one-code", ".token").unwrap(), "two");
        assert_eq!(read("two", ".local/.token~").unwrap(), "one-code");
        assert_eq!(read("one-code", ".local/bin/tool").unwrap(), "two");
        assert_eq!(read("two", ".one.json"), None);
        assert_eq!(read("one-code", ".two/state"), None);

        fs::remove_file(at("two", ".token")).unwrap();
        for harness in ["two", "one-code"] {
            share(harness);
            assert!(at(harness, ".token").symlink_metadata().is_err());
        }
    }
}
