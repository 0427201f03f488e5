//! The Node and the Python that harnesses run on.

use std::collections::BTreeMap;
use std::path::Path;

use tokio::process::Command;

use crate::manifest::Runtime;
use crate::process::{self, RunError};

/// The interpreter, in a release's folder.
pub const PYTHON: &str = "runtime/bin/python3";
/// The script that [`compile_python_library`] runs.
pub const COMPILE_PYTHON_LIBRARY: &str = include_str!("../python/compile_library.py");

pub fn node() -> BTreeMap<String, Runtime> {
    pins(include_str!("../pins/node.json"))
}

pub fn python() -> BTreeMap<String, Runtime> {
    pins(include_str!("../pins/python.json"))
}

/// A release's Python, deaf to the working folder and to what the agent has installed for itself.
pub fn python_command(release: &Path) -> Command {
    let mut command = Command::new(release.join(PYTHON));
    command.args(["-P", "-s", "-X", "utf8"]).kill_on_drop(true);
    command
}

/// For `finish`: the installer compiles the packages, but not Python's own library.
pub async fn compile_python_library(release: &Path) -> Result<(), RunError> {
    let mut compile = python_command(release);
    compile.args(["-c", COMPILE_PYTHON_LIBRARY]);
    process::run("Python", &mut compile).await
}

fn pins(json: &str) -> BTreeMap<String, Runtime> {
    serde_json::from_str(json).expect("the committed pins are valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_are_pinned_for_the_same_platforms() {
        assert_eq!(node().len(), 4);
        assert!(node().keys().eq(python().keys()));
    }
}
