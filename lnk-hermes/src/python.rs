//! Running the plugin's own Python modules, with Hermes's Python and beside its packages.

use std::ffi::OsString;
use std::io;
use std::process::Stdio;

use link_plugin::process::RunError;
use link_plugin::setup::Place;
use link_plugin::{files, runtime};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use crate::{Error, layout};

const WHAT: &str = "Hermes's Python";

macro_rules! sources {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../python/lnk_hermes/", $name)))),*]
    };
}
const SOURCES: [(&str, &str); 10] = sources![
    "__init__.py",
    "background.py",
    "clients.py",
    "compaction.py",
    "corrections.py",
    "given.py",
    "scan.py",
    "server.py",
    "sessions.py",
    "threads.py"
];

pub fn module(place: &Place, name: &str) -> io::Result<Command> {
    let folder = layout::given(place).join("python");
    for (file, source) in SOURCES {
        files::write(&folder.join("lnk_hermes").join(file), source)?;
    }
    let mut command = runtime::python_command(&place.release);
    command
        .args(["-B", "-m", &format!("lnk_hermes.{name}")])
        // Relative, because PYTHONPATH cannot hold a path with a colon.
        .current_dir(folder)
        .env("PYTHONPATH", ".")
        .envs(environment(place));
    Ok(command)
}

/// What Hermes is told by variables. The agent's shell inherits them.
pub fn environment(place: &Place) -> Vec<(String, OsString)> {
    let paths = [
        ("HERMES_HOME", layout::state(place)),
        ("HERMES_MANAGED_DIR", layout::given(place)),
        ("TERMINAL_CWD", place.files.clone()),
    ];
    paths.map(|(name, path)| (name.into(), path.into())).into()
}

pub fn spawn(command: &mut Command) -> Result<Child, RunError> {
    command
        .spawn()
        .map_err(|source| RunError::Spawn { what: WHAT, source })
}

/// Runs a module that reads one JSON value and prints another.
pub async fn ask<T: DeserializeOwned>(
    place: &Place,
    name: &str,
    question: impl Serialize,
) -> Result<T, Error> {
    let mut command = module(place, name)?;
    let mut child = spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
    let question = serde_json::to_vec(&question)?;
    if let Some(mut stdin) = child.stdin.take() {
        // If it does not read, its exit status says more than a broken pipe.
        stdin.write_all(&question).await.ok();
    }
    let output = child.wait_with_output().await?;
    if !output.status.success() {
        let status = output.status;
        return Err(RunError::Failed { what: WHAT, status }.into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}
