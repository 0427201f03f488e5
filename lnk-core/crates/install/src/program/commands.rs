//! Which commands a program's own package has. Those of its dependencies are not the agent's.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use link_plugin::files;

use crate::conda;
use crate::npm::Lock;
use crate::pins::plain_name;
use crate::{InstallError, python};

/// A package that only gathers others, as `go` does, has those of the packages named after it.
pub(super) fn of_conda(folder: &Path, name: &str) -> io::Result<Vec<String>> {
    let mut provided: BTreeMap<String, Vec<String>> =
        files::read_json(&folder.join(conda::COMMANDS))?;
    let own = provided.remove(name).unwrap_or_default();
    if !own.is_empty() {
        return Ok(plain(own));
    }
    provided.retain(|other, _| other.starts_with(name));
    Ok(plain(provided.into_values().flatten()))
}

/// Goes by the lock, since the package's install script may have changed anything in its folder.
pub(super) fn of_npm(lock: &str, name: &str) -> Result<Vec<String>, InstallError> {
    Ok(plain(Lock::parse(lock)?.commands_of(name)))
}

pub(super) fn of_wheel(folder: &Path, name: &str) -> io::Result<Vec<String>> {
    for entry in fs_err::read_dir(folder.join("app"))? {
        let entry = entry?;
        let file_name = entry.file_name().to_string_lossy().into_owned();
        if let Some((package, _)) = file_name
            .strip_suffix(".dist-info")
            .and_then(|stem| stem.split_once('-'))
            && python::is_same_name(package, name)
        {
            let record = files::read_text(&entry.path().join("RECORD"))?.unwrap_or_default();
            let paths = record.lines().filter_map(|line| line.split(',').next());
            let commands = paths.filter_map(|it| it.trim_start_matches("../").strip_prefix("bin/"));
            return Ok(plain(commands.map(String::from)));
        }
    }
    Ok(Vec::new())
}

/// Each becomes a file's name.
fn plain(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut names = Vec::from_iter(names.into_iter().filter(|it| plain_name(it).is_ok()));
    names.sort();
    names.dedup();
    names
}
