//! Which processes belong together, and so are ended together.

use std::collections::{BTreeMap, HashMap, HashSet};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use crate::process::Process;

pub(super) struct Command {
    pub processes: Vec<Process>,
    /// Its process group, if no spared process is in that.
    group: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    /// Most servers give each command a process group, as a shell does.
    Group(u32),
    /// In a server's own group: a child of the server, with its descendants.
    Child(u32),
    /// In a server's own group: whatever has outlived its parent.
    Orphans,
}

impl Command {
    pub fn of(processes: Vec<Process>) -> Self {
        let group = None;
        Self { processes, group }
    }

    /// Sorts what is not `spared` into commands. Each process comes after its parent.
    pub fn all(processes: &[Process], spared: &HashSet<u32>) -> Vec<Self> {
        let (servers, others): (Vec<_>, Vec<_>) =
            processes.iter().partition(|it| spared.contains(&it.id));
        let mut keys = HashMap::new();
        let mut commands = BTreeMap::<_, Vec<_>>::new();
        for process in others {
            let key = if servers.iter().all(|server| server.group != process.group) {
                Key::Group(process.group)
            } else if spared.contains(&process.parent) {
                Key::Child(process.id)
            } else {
                keys.get(&process.parent).copied().unwrap_or(Key::Orphans)
            };
            keys.insert(process.id, key);
            commands.entry(key).or_default().push(process.clone());
        }
        let command = |(key, processes)| match key {
            Key::Group(group) => Self {
                processes,
                group: Some(group),
            },
            Key::Child(_) | Key::Orphans => Self::of(processes),
        };
        commands.into_iter().map(command).collect()
    }

    pub fn name(&self) -> String {
        let largest = self.processes.iter().max_by_key(|it| it.memory.total());
        largest.map(|it| it.name.clone()).unwrap_or_default()
    }

    /// Returns the ids of its processes.
    pub fn end(&self) -> HashSet<u32> {
        // Id 0 would mean the caller's own group.
        let pid = |id: u32| (id > 0).then(|| Pid::from_raw(id.cast_signed()));
        let ids = HashSet::from_iter(self.processes.iter().map(|process| process.id));
        // Forking cannot outrun a signal to a group. Groups do not span sessions, so it holds no
        // outsider. Either call fails only for what has ended already.
        if let Some(group) = self.group.and_then(pid) {
            let _ = killpg(group, Signal::SIGKILL);
        }
        for process in ids.iter().copied().filter_map(pid) {
            let _ = kill(process, Signal::SIGKILL);
        }
        ids
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_a_group_unless_the_server_shares_its_own() {
        let tree = [
            (10, 1, 10),
            (20, 10, 20),
            (21, 20, 20),
            (22, 1, 20),
            (30, 10, 10),
            (31, 30, 10),
            (40, 10, 10),
            (50, 1, 10),
            (51, 1, 10),
        ];
        let processes = tree.map(|(id, parent, group)| Process {
            id,
            parent,
            group,
            ..Process::default()
        });
        let commands = Command::all(&processes, &[10].into());
        let ids = |command: &Command| Vec::from_iter(command.processes.iter().map(|it| it.id));
        assert_eq!(
            Vec::from_iter(commands.iter().map(|command| (command.group, ids(command)))),
            [
                (Some(20), vec![20, 21, 22]),
                (None, vec![30, 31]),
                (None, vec![40]),
                (None, vec![50, 51]),
            ]
        );
    }
}
