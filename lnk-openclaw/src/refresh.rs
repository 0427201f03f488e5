//! Having OpenClaw look again at which skills it can offer.
//!
//! It hides a skill whose program is missing, and a chat keeps its list of skills until a `SKILL.md`
//! changes. So the plugin keeps a skill that is never offered, and changes that when the commands
//! on the `PATH` or the agent's skills have changed.

use std::path::Path;
use std::time::Duration;
use std::{env, io};

use link_plugin::{files, skills};

/// In the home, and among the folders that OpenClaw watches for skills.
pub const FOLDER: &str = ".lnk/skill-refresh";
/// OpenClaw notices a change about 600 ms after it, and has no way to be asked whether it has.
pub const NOTICE_TIME: Duration = Duration::from_millis(1500);

const FRONT_MATTER: &str = "---\nname: lnk-skill-refresh\n\
    description: Link changes this file so that OpenClaw reads its skills again.\n\
    disable-model-invocation: true\nuser-invocable: false\n---\n";

/// Returns whether anything has changed since the last call.
pub fn note_changes(home: &Path, skills_folder: Option<&Path>) -> io::Result<bool> {
    let mut seen = Vec::new();
    for folder in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
        let commands = skills::children(&folder).unwrap_or_default();
        seen.extend(commands.keys().flat_map(|name| name.as_encoded_bytes()));
    }
    let offered = skills_folder.map(skills::children).transpose()?;
    for skill in offered.unwrap_or_default().values() {
        let index = files::read(&skill.join(skills::INDEX));
        seen.extend(index.unwrap_or_default().unwrap_or_default());
    }
    let index = home
        .join(FOLDER)
        .join("lnk-skill-refresh")
        .join(skills::INDEX);
    files::write(
        &index,
        format!("{FRONT_MATTER}{}\n", link_plugin::digest(seen)),
    )
}
