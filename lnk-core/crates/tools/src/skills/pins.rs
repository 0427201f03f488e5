//! `skills.lock`: where each added skill came from, and the hash of what came.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use link_plugin::files;
use lnk_agent::Agent;
use serde::{Deserialize, Serialize};

use super::source::Source;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    pub source: Source,
    /// ClawHub's version, or git's commit.
    pub version: Option<String>,
    pub sha256: String,
}

/// By the skill's name.
pub(super) fn read(agent: &Agent) -> io::Result<BTreeMap<String, Pin>> {
    files::read_json(&path(agent))
}

/// The caller holds [`lock`].
pub(super) fn set(agent: &Agent, name: &str, pin: Option<Pin>) -> io::Result<()> {
    let mut pins = read(agent)?;
    match pin {
        Some(pin) => pins.insert(name.into(), pin),
        None => pins.remove(name),
    };
    if pins.is_empty() {
        return files::remove(&path(agent));
    }
    agent.write(&path(agent), format!("{:#}\n", serde_json::json!(pins)))
}

/// The sole right to change a skill and its pin, for as long as the result is open.
pub(super) fn lock(agent: &Agent) -> io::Result<fs_err::File> {
    agent.make_folders()?;
    let turn = fs_err::File::create(agent.private().join("skills.turn"))?;
    turn.file().lock()?;
    Ok(turn)
}

fn path(agent: &Agent) -> PathBuf {
    agent.folder().join("skills.lock")
}
