//! Ends the processes that a command leaves behind.

use std::time::Duration;
use std::{fs, thread};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid, getpid};

use crate::launcher::process::{self, Reaped};

const TIME_TO_DIE: Duration = Duration::from_millis(1);

/// As a subreaper this process inherits each generation in turn, until none is left.
pub(crate) fn end_descendants(_command: Pid) {
    // When pid 1 exits, the kernel does the same for its whole namespace at once.
    if getpid().as_raw() == 1 {
        return;
    }
    loop {
        match process::reap() {
            Reaped::NoChildren => return,
            Reaped::Child { .. } => {}
            Reaped::StillRunning => {
                children().into_iter().for_each(kill_with_group);
                thread::sleep(TIME_TO_DIE);
            }
        }
    }
}

/// Forking cannot outrun a signal to a group. The group holds no outsider, since groups do not span
/// sessions and the command began its own; the pid is not reused, since only we can reap it.
fn kill_with_group(child: Pid) {
    if let Ok(group) = getpgid(Some(child)) {
        let _ = killpg(group, Signal::SIGKILL);
    }
    let _ = kill(child, Signal::SIGKILL);
}

fn children() -> Vec<Pid> {
    match fs::read_to_string("/proc/thread-self/children") {
        Ok(list) => list.split_whitespace().filter_map(parse_pid).collect(),
        // Not every kernel is built with that list.
        Err(_) => children_by_search(),
    }
}

fn children_by_search() -> Vec<Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| parse_pid(entry.file_name().to_str()?))
        .filter(|pid| {
            let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
            parent_in(&String::from_utf8_lossy(&stat)) == Some(getpid())
        })
        .collect()
}

/// The line reads `pid (name) state parent …`, and a process can put anything in its name.
fn parent_in(stat: &str) -> Option<Pid> {
    let (_, after_name) = stat.rsplit_once(')')?;
    parse_pid(after_name.split_whitespace().nth(1)?)
}

fn parse_pid(number: &str) -> Option<Pid> {
    number.parse().ok().map(Pid::from_raw)
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_name_cannot_forge_the_parent() {
        assert_eq!(parent_in("7 (a) S 1) S 42 7 7"), Some(Pid::from_raw(42)));
    }

    #[test]
    fn a_search_finds_only_our_own_child() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let found = children_by_search();
        child.wait().unwrap();
        assert_eq!(found, [Pid::from_raw(child.id().cast_signed())]);
    }
}
