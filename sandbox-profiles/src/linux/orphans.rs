//! Ends the processes that a command leaves behind.

use std::thread;
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid, getpid};

use super::processes::Family;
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
                children().for_each(kill_with_group);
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

fn children() -> impl Iterator<Item = Pid> {
    let children = Family::read().children(std::process::id());
    children
        .into_iter()
        .map(|id| Pid::from_raw(id.cast_signed()))
}
