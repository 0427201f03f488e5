//! The processes in a sandbox, which show whether one of the agent's commands is still running.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirEntry};

/// The ids of `root` and its descendants. `None` where there is no `/proc` to tell by.
pub fn under(root: u32) -> Option<HashSet<u32>> {
    let mut children = HashMap::<u32, Vec<u32>>::new();
    for (pid, parent) in fs::read_dir("/proc")
        .ok()?
        .flatten()
        .filter_map(with_parent)
    {
        children.entry(parent).or_default().push(pid);
    }
    let (mut found, mut unvisited) = (HashSet::new(), vec![root]);
    while let Some(pid) = unvisited.pop() {
        found.insert(pid);
        unvisited.extend(children.remove(&pid).unwrap_or_default());
    }
    Some(found)
}

/// `None` for a zombie.
fn with_parent(entry: DirEntry) -> Option<(u32, u32)> {
    let pid = entry.file_name().to_str()?.parse().ok()?;
    let stat = fs::read(entry.path().join("stat")).ok()?;
    // The name before the last bracket is the process's own to choose.
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    Some((pid, fields.next()?.parse().ok()?))
}
