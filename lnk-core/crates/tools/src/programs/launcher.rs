//! The scripts through which the agent runs its programs' commands.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use link_plugin::files;
use link_plugin::skills::children;
use lnk_agent::Agent;
use lnk_agent::config::{Program, Registry};
use lnk_harness::programs::launchers;
use lnk_install::ProgramRecord;

/// Makes the launchers be those of the `listed` programs that are installed.
pub(super) fn write_all(
    agent: &Agent,
    listed: &[Program],
    record: &ProgramRecord,
) -> io::Result<()> {
    let mut scripts = BTreeMap::new();
    for (program, found) in listed.iter().filter_map(|it| record.get_key_value(it)) {
        for command in &found.commands {
            let script = script(program.registry, &found.folder, command);
            scripts.insert(command.as_str(), script);
        }
    }
    // Changed in place, since a running sandbox holds on to the folder itself.
    let folder = launchers(agent);
    for (name, path) in children(&folder)? {
        if name.to_str().is_none_or(|name| !scripts.contains_key(name)) {
            files::remove(&path)?;
        }
    }
    for (command, script) in scripts {
        let path = folder.join(command);
        agent.write(&path, script)?;
        fs_err::set_permissions(path, PermissionsExt::from_mode(0o700))?;
    }
    Ok(())
}

/// The program's own runtime goes first on its `PATH`, where its scripts look for their interpreter.
fn script(registry: Registry, folder: &Path, command: &str) -> String {
    let (commands, variables) = match registry {
        Registry::Conda => ("runtime/bin", ""),
        Registry::Npm => ("app/node_modules/.bin", ""),
        // What the agent has installed with pip must not take the place of a locked package.
        Registry::Pypi => ("app/bin", "PYTHONNOUSERSITE=1 "),
    };
    let [runtime, program] = [
        folder.join("runtime/bin"),
        folder.join(commands).join(command),
    ]
    .map(|path| format!("'{}'", path.to_string_lossy().replace('\'', r"'\''")));
    format!("#!/bin/sh\nexport {variables}PATH={runtime}:\"$PATH\"\nexec {program} \"$@\"\n")
}
