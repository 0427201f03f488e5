//! What the agent's commands are given on every harness: `Local/`, and what it takes to use it.

pub(crate) mod advice;
mod runtimes;
mod ssh;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use lnk_agent::{Agent, local};
use sandbox_profiles::Policy;

pub use self::ssh::{CONNECT, connect};
use crate::plugin::Harness;
use crate::sandbox::SYSTEM_PATH;

/// Scripts that stand in for programs, and the files that they read, by name.
type Wrappers = BTreeMap<&'static str, String>;

/// Makes what the agent has set up on this harness the agent's, for any other to use.
pub fn share_dotfiles(agent: &Agent, harness: &Harness) -> io::Result<()> {
    // A user's own harness may keep its state under any hidden name, such as `.config`.
    if harness.description.is_some() {
        return Ok(());
    }
    let state = harness.manifest.state_folder.as_deref();
    local::share_dotfiles(agent, harness.name(), state)
}

/// Brings `Local/` up to date, and adds it to a sandbox's `policy` and `path`.
pub(crate) fn add_local(
    agent: &Agent,
    harness: &Harness,
    policy: &mut Policy,
    path: &mut Vec<PathBuf>,
) -> io::Result<()> {
    share_dotfiles(agent, harness)?;
    local::copy_skills(agent)?;
    policy.write.push(agent.local());
    path.push(agent.local().join("bin"));
    Ok(())
}

/// Puts wrappers before the programs on `path`, which must by now be whole. `executable` is `lnk`.
pub(crate) fn add_wrappers(
    agent: &Agent,
    executable: &Path,
    policy: &mut Policy,
    path: &mut Vec<PathBuf>,
) -> io::Result<()> {
    // Link does not look into what the agent can write.
    let trusted = path.iter().filter(|it| !it.starts_with(agent.local()));
    let system = std::env::split_paths(SYSTEM_PATH);
    let search = Search(trusted.cloned().chain(system).collect());
    let runtimes = runtimes::of(agent)?;
    let mut wrappers = ssh::wrappers(agent, executable, &search);
    wrappers.extend(runtimes::wrappers(agent, &runtimes, &search));
    policy.read.extend(runtimes);

    // Named by its contents, since another sandbox of the agent's may be using other wrappers.
    let digest = link_plugin::digest(format!("{wrappers:?}").as_bytes());
    let folder = agent.private().join("bin").join(&digest[..12]);
    for (name, text) in wrappers {
        agent.write(&folder.join(name), text)?;
        fs::set_permissions(folder.join(name), PermissionsExt::from_mode(0o700))?;
    }
    policy.read.push(folder.clone());
    path.insert(path.len().min(1), folder);
    Ok(())
}

/// `path` as the value of a variable.
pub(crate) fn joined(path: &[PathBuf]) -> OsString {
    Vec::from_iter(path.iter().map(|folder| folder.as_os_str())).join(":".as_ref())
}

/// The folders of a `PATH`.
struct Search(Vec<PathBuf>);

impl Search {
    fn find(&self, program: &str) -> Option<PathBuf> {
        let mut candidates = self.0.iter().map(|folder| folder.join(program));
        candidates.find(|candidate| candidate.is_file())
    }
}

/// A script that runs `program` with `args`, which are shell words, and then its own.
fn script(program: &Path, args: &str) -> String {
    let quoted = program.to_string_lossy().replace('\'', r"'\''");
    format!("#!/bin/sh\nexec '{quoted}' {args} \"$@\"\n")
}
