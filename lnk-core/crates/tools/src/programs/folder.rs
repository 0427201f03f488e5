//! A folder of the owner's own programs, and what those need to read in order to run.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use link_plugin::skills::children;
use lnk_agent::config::{ProgramFolder, Share, in_home};
use lnk_agent::ui::Ui;
use lnk_agent::{Agent, Layout};

use super::{Listed, ProgramError};
use crate::add::SYSTEM;

/// Folders that hold nothing but installed programs, and that are of use only as a whole.
const PACKAGE_ROOTS: [&str; 3] = ["nix/store", "uv/python", "node_modules"];
/// Beside a `bin`. Not `etc`, `share` or `var`, which can hold the owner's settings and data.
const LIBRARIES: [&str; 3] = ["lib", "lib64", "libexec"];
/// Beside Homebrew's `Cellar`.
const HOMEBREW: [&str; 6] = ["Cellar", "bin", "lib", "libexec", "opt", "share"];

/// Replaces an entry for the same folder, which takes in what has been installed there since.
pub fn add(
    layout: &Layout,
    agent: &Agent,
    ui: &dyn Ui,
    given: &Path,
) -> Result<ProgramFolder, ProgramError> {
    let config = agent.config()?;
    let mut path = path::absolute(in_home(layout, given))?;
    if programs_in(&path).is_empty() && path.join("bin").is_dir() {
        path.push("bin");
    }
    let real = Share::resolve(layout, &path, true)?;
    // In a folder that the agent can write, its own links would choose what it may read.
    Share::granted(
        layout,
        &[&config.shares[..], std::slice::from_ref(&real)].concat(),
    )?;
    let programs = programs_in(&real.path);
    if programs.is_empty() {
        return Err(ProgramError::NoPrograms(path));
    }

    let mut wanted = BTreeSet::from_iter(installation(layout, &real.path.join("any")));
    for program in &programs {
        for file in [Some(program.clone()), interpreter(program)] {
            let real = file.and_then(|file| file.canonicalize().ok());
            wanted.extend(real.iter().flat_map(|real| installation(layout, real)));
        }
    }
    wanted.retain(|it| it.exists() && !SYSTEM.iter().any(|system| it.starts_with(system)));
    let mut read = Vec::new();
    for wanted in wanted {
        match Share::resolve(layout, &wanted, true) {
            Ok(share) => read.push(share.path),
            Err(error) => ui.warn(&format!("some of the programs may not run: {error}")),
        }
    }
    read.push(real.path);
    read.sort();
    read.dedup_by(|inner, outer| inner.starts_with(outer));
    read.retain(|it| !it.starts_with(&path));

    let (folder, mut folders) = (ProgramFolder { path, read }, config.program_folders.clone());
    folders.retain(|other| in_home(layout, &other.path) != folder.path);
    folders.push(folder.clone());
    let file = agent.config_file();
    file.set_list("program_folders", &config.program_folders, &folders)?;
    Ok(folder)
}

/// Returns the folder, or `None` if the agent has none by that name.
pub fn remove(
    layout: &Layout,
    agent: &Agent,
    given: &Path,
) -> Result<Option<PathBuf>, ProgramError> {
    let given = path::absolute(in_home(layout, given))?;
    let before = agent.config()?.program_folders;
    let is_named =
        |it: &ProgramFolder| [&given, &given.join("bin")].contains(&&in_home(layout, &it.path));
    let (removed, kept): (Vec<_>, Vec<_>) = before.iter().cloned().partition(is_named);
    if !removed.is_empty() {
        let file = agent.config_file();
        file.set_list("program_folders", &before, &kept)?;
    }
    Ok(removed.into_iter().next().map(|folder| folder.path))
}

pub fn listed(layout: &Layout, folder: &ProgramFolder) -> Listed {
    let path = in_home(layout, &folder.path);
    let name = |program: &PathBuf| Some(program.file_name()?.to_string_lossy().into_owned());
    Listed {
        name: folder.path.display().to_string(),
        version: None,
        installed: path.is_dir(),
        commands: programs_in(&path).iter().filter_map(name).collect(),
    }
}

fn programs_in(folder: &Path) -> Vec<PathBuf> {
    let entries = children(folder).unwrap_or_default().into_values();
    entries.filter(|path| is_program(path)).collect()
}

pub(crate) fn is_program(path: &Path) -> bool {
    (path.metadata()).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

/// What the program at this real path reads as it runs, going by how package managers lay them out.
fn installation(layout: &Layout, program: &Path) -> Vec<PathBuf> {
    let mut outermost_first = Vec::from_iter(program.ancestors().skip(1));
    outermost_first.reverse();
    for folder in outermost_first {
        if folder.ends_with("Cellar") {
            return HOMEBREW.map(|name| folder.with_file_name(name)).into();
        } else if PACKAGE_ROOTS.iter().any(|root| folder.ends_with(root)) {
            return vec![folder.into()];
        } else if folder.join("pyvenv.cfg").is_file() && program.starts_with(folder.join("bin")) {
            return ["pyvenv.cfg", "bin", "lib"]
                .map(|name| folder.join(name))
                .into();
        }
    }
    let bin = program.parent().filter(|folder| folder.ends_with("bin"));
    let prefix = (bin.and_then(Path::parent)).filter(|prefix| *prefix != layout.user_home);
    match prefix {
        Some(prefix) => Vec::from_iter(["bin"].iter().chain(&LIBRARIES).map(|it| prefix.join(it))),
        None => vec![program.into()],
    }
}

/// What a script's first line names. For a path with a space, pip names it on the second.
fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut opening = Vec::new();
    let file = File::open(script).ok()?;
    file.take(1024).read_to_end(&mut opening).ok()?;
    let opening = String::from_utf8_lossy(&opening);
    let mut lines = opening.strip_prefix("#!")?.lines();
    let first = lines.next()?.split_whitespace().next();
    let second = lines.next().and_then(|it| it.strip_prefix("'''exec' "));
    let quoted = second.and_then(|rest| rest.split(['"', '\'']).nth(1));
    Some(PathBuf::from(quoted.or(first)?)).filter(|path| path.is_absolute())
}
