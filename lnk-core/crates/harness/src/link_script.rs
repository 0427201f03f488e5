//! The `link` command on a sandbox's `PATH`: a script that runs `lnk`.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use lnk_agent::Agent;

/// The hidden first argument that makes `lnk` this command.
pub const COMMAND: &str = "__link";

/// Writes the script that a sandbox finds on its `PATH`, and returns its folder.
pub(crate) fn install(agent: &Agent, executable: &Path) -> io::Result<PathBuf> {
    // A sandbox may read only its own `lnk`, and `exec` may be another than the supervisor's.
    let digest = link_plugin::digest(executable.as_os_str().as_encoded_bytes());
    let folder = agent.private().join("bin").join(&digest[..8]);
    let script = folder.join("link");
    let quoted = executable.to_string_lossy().replace('\'', r"'\''");
    agent.write(
        &script,
        format!("#!/bin/sh\nexec '{quoted}' {COMMAND} \"$@\"\n"),
    )?;
    fs::set_permissions(&script, PermissionsExt::from_mode(0o700))?;
    Ok(folder)
}
