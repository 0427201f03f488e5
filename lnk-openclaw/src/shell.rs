//! The shell that OpenClaw runs the agent's commands in.
//!
//! OpenClaw keeps a list of variables from its commands, `NPM_TOKEN` and `GIT_SSL_CAINFO` among them.
//! Those that Link gave the agent are meant for its commands, so a script sets them again.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{env, fs, io};

use link_plugin::files;
use link_plugin::setup::{Place, var};

const SCRIPT: &str = r#"#!/bin/sh
for LNK_NAME in $LNK_VARIABLES; do
    eval "[ \"\${$LNK_NAME+set}\" ] || export $LNK_NAME=\"\$LNK_COPY_$LNK_NAME\""
    unset "LNK_COPY_$LNK_NAME"
done
export SHELL="$LNK_SHELL"
exec "$SHELL" "$@"
"#;

/// The gateway's variables that make it use the script. None if Link gave the agent no variable.
pub fn install(place: &Place) -> io::Result<Vec<(String, OsString)>> {
    let (Ok(names), Some(shell)) = (env::var(var::VARIABLES), env::var_os("SHELL")) else {
        return Ok(Vec::new());
    };
    // OpenClaw chooses a shell's arguments by its name.
    let shell = PathBuf::from(shell);
    let script = place
        .records()
        .join("shell")
        .join(shell.file_name().unwrap_or_default());
    files::write(&script, SCRIPT)?;
    fs::set_permissions(&script, PermissionsExt::from_mode(0o700))?;
    let copies = names
        .split(' ')
        .filter_map(|name| Some((format!("LNK_COPY_{name}"), env::var_os(name)?)));
    let shells = [
        ("SHELL".into(), script.into()),
        ("LNK_SHELL".into(), shell.into()),
    ];
    Ok(copies.chain(shells).collect())
}
