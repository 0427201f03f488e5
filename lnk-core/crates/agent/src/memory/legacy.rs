//! Withheld notes as lnk 0.1 kept them: among the others in `Memory/<harness>/`, with their names
//! listed in a file there. Agents, archives and histories from that time still have them so.

use std::io;

use link_plugin::asp::RelativeName;
use link_plugin::files;

use super::change::Snapshot;
use super::listing::{MEMORY, WITHHELD};
use crate::Agent;

const LIST: &str = ".withheld";

/// Moves them to where no harness can read them. Returns whether there were any.
pub(super) fn migrate_folder(agent: &Agent) -> io::Result<bool> {
    let mut has_moved = false;
    for harness in agent.names_in(&agent.memory())? {
        let folder = agent.memory().join(harness.as_str());
        if !folder.join(LIST).exists() {
            continue;
        }
        let list = files::read_text(&folder.join(LIST))?.unwrap_or_default();
        for name in list.lines().filter_map(|line| RelativeName::new(line).ok()) {
            if let Some(contents) = files::read(&folder.join(&name))? {
                let moved = format!("{WITHHELD}/{harness}/{name}");
                files::write(&agent.folder().join(moved), contents)?;
                files::remove(&folder.join(name))?;
            }
        }
        files::remove(&folder.join(LIST))?;
        has_moved = true;
    }
    Ok(has_moved)
}

pub(super) fn migrate_snapshot(snapshot: &mut Snapshot) {
    let lists = Vec::from_iter(snapshot.extract_if(.., |name, _| name.ends_with(LIST)));
    for (path, list) in lists {
        let Some(folder) = path.trim_end_matches(LIST).strip_prefix(MEMORY) else {
            continue;
        };
        for name in list.lines() {
            if let Some(text) = snapshot.remove(&format!("{MEMORY}{folder}{name}")) {
                snapshot.insert(format!("{WITHHELD}{folder}{name}"), text);
            }
        }
    }
}
