//! What a sandbox needs in order to run the agent's programs.

use std::env;
use std::path::{Path, PathBuf};

use lnk_agent::config::{ProgramFolder, Share, in_home};
use lnk_agent::{Agent, Layout};
use lnk_install::Store;

use crate::sandbox::{SYSTEM_PATH, SandboxError};

/// Holds a script for each command of the agent's programs.
pub fn launchers(agent: &Agent) -> PathBuf {
    agent.private().join("programs/bin")
}

/// The commands that the agent's programs give it now.
pub fn commands(agent: &Agent) -> Vec<String> {
    let launchers = link_plugin::skills::children(&launchers(agent)).unwrap_or_default();
    let names = launchers.into_keys().filter_map(|it| it.into_string().ok());
    names.filter(|name| !name.starts_with('.')).collect()
}

/// The folders for the `PATH`.
pub(crate) fn search_path(
    layout: &Layout,
    agent: &Agent,
    folders: &[ProgramFolder],
) -> Vec<PathBuf> {
    let owners = folders.iter().map(|folder| in_home(layout, &folder.path));
    let owners = owners.filter_map(|path| path.canonicalize().ok());
    [launchers(agent)].into_iter().chain(owners).collect()
}

/// Every folder in which the agent's shell finds commands, on a harness of this `release`.
pub fn whole_search_path(
    layout: &Layout,
    agent: &Agent,
    folders: &[ProgramFolder],
    release: Option<&Path>,
) -> Vec<PathBuf> {
    let mut path = vec![agent.local().join("bin")];
    path.extend(search_path(layout, agent, folders));
    path.extend(release.map(|release| release.join("runtime/bin")));
    path.extend(env::split_paths(SYSTEM_PATH));
    path
}

/// The folders to read. Link's two are granted while still empty, since a grant cannot be added to
/// a sandbox that is running.
pub(crate) fn readable(
    layout: &Layout,
    agent: &Agent,
    folders: &[ProgramFolder],
) -> Result<Vec<PathBuf>, SandboxError> {
    fs_err::create_dir_all(launchers(agent))?;
    let mut read = vec![launchers(agent)];
    // A Store may be read-only, and then has no programs to come.
    let programs = Store::new(layout.store.clone()).programs();
    read.extend(fs_err::create_dir_all(&programs).ok().map(|()| programs));
    let shares = Vec::from_iter(folders.iter().flat_map(|it| it.shares(layout)));
    read.extend(
        Share::granted(layout, &shares)?
            .into_iter()
            .map(|it| it.path),
    );
    Ok(read)
}
