//! What the agent installed with one harness's Node or Python needs it on every other harness too.

use std::io;
use std::path::PathBuf;

use lnk_agent::Agent;

use super::{Search, Wrappers, script};
use crate::sandbox::SYSTEM_PATH;

/// The runtime of each harness that the agent has run on.
pub(super) fn of(agent: &Agent) -> io::Result<Vec<PathBuf>> {
    let harnesses = agent.names_in(&agent.harnesses())?;
    let releases = harnesses.iter().filter_map(|harness| {
        let link = agent.harnesses().join(harness.as_str()).join("release");
        link.read_link().ok()
    });
    let runtimes = releases.map(|release| release.join("runtime"));
    Ok(runtimes.filter(|runtime| runtime.is_dir()).collect())
}

pub(super) fn wrappers(agent: &Agent, runtimes: &[PathBuf], search: &Search) -> Wrappers {
    let theirs = Search(runtimes.iter().map(|it| it.join("bin")).collect());
    let mut wrappers = Wrappers::new();
    for name in ["node", "npm", "npx"] {
        if let (None, Some(program)) = (search.find(name), theirs.find(name)) {
            wrappers.insert(name, script(&program, ""));
        }
    }
    if let Some(python) = python_with_packages(agent, &theirs, search) {
        wrappers.extend(["python", "python3"].map(|name| (name, script(&python, ""))));
        wrappers.extend(["pip", "pip3"].map(|name| (name, script(&python, "-m pip"))));
    }
    wrappers
}

/// Each version of Python has packages of its own. If the one on the `PATH` has none in `Local/`,
/// this is one that has.
fn python_with_packages(agent: &Agent, theirs: &Search, search: &Search) -> Option<PathBuf> {
    const MINOR_VERSIONS: std::ops::Range<u8> = 8..30;
    let names = MINOR_VERSIONS.rev().map(|minor| format!("python3.{minor}"));
    let used = names.filter(|name| agent.local().join("lib").join(name).exists());
    let used = Vec::from_iter(used.filter_map(|it| search.find(&it).or_else(|| theirs.find(&it))));
    let usual = search.find("python3");
    let is_owners_choice = |python: &PathBuf| {
        let mut standard = std::env::split_paths(SYSTEM_PATH).chain(theirs.0.clone());
        !standard.any(|folder| python.starts_with(folder))
    };
    if usual.as_ref().is_some_and(is_owners_choice) {
        return None;
    }
    let is_usual = |python: &PathBuf| usual.as_ref().and_then(|it| it.parent()) == python.parent();
    match used.iter().any(is_usual) {
        true => None,
        false => used.into_iter().next(),
    }
}
