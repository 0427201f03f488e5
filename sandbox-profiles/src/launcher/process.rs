//! Forking and reaping.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::errno::Errno;
use nix::unistd::{ForkResult, Pid, dup2_stderr, dup2_stdin, dup2_stdout, fork};

use super::LAUNCH_FAILED;
use crate::error::During;
use crate::{Failure, Step};

/// Forks, leaving the standard streams to the child: a pipe then closes when the command closes it.
pub(crate) fn fork_handing_over_streams() -> Result<ForkResult, Failure> {
    let null = File::options().read(true).write(true).open("/dev/null");
    let null = null.during(Step::Fork)?;
    // SAFETY: the launcher still has one thread, so the child inherits no lock that is held.
    let side = unsafe { fork() }.during(Step::Fork)?;
    if side.is_parent() {
        // The child is running and must be kept; at worst its pipes close later.
        let _ = (dup2_stdin(&null), dup2_stdout(&null), dup2_stderr(&null));
    }
    Ok(side)
}

pub(crate) enum Reaped {
    Child { pid: Pid, status: i32 },
    StillRunning,
    NoChildren,
}

/// Collects one child that has ended, without blocking.
pub(crate) fn reap() -> Reaped {
    wait(Pid::from_raw(-1), libc::WNOHANG)
}

pub(crate) fn wait_for(child: Pid) -> i32 {
    match wait(child, 0) {
        Reaped::Child { status, .. } => status,
        Reaped::StillRunning | Reaped::NoChildren => LAUNCH_FAILED,
    }
}

/// Not nix's `waitpid`, which loses the status of a child that a real-time signal ended.
fn wait(target: Pid, options: libc::c_int) -> Reaped {
    let mut status = 0;
    loop {
        // SAFETY: `status` is a valid place for the call to write.
        let waited = unsafe { libc::waitpid(target.as_raw(), &raw mut status, options) };
        return match Errno::result(waited) {
            Err(Errno::EINTR) => continue,
            Err(_) => Reaped::NoChildren,
            Ok(0) => Reaped::StillRunning,
            Ok(pid) => Reaped::Child {
                pid: Pid::from_raw(pid),
                status: as_a_shell_reports(ExitStatus::from_raw(status)),
            },
        };
    }
}

fn as_a_shell_reports(status: ExitStatus) -> i32 {
    let by_signal = status.signal().map(|signal| 128 + signal);
    status.code().or(by_signal).unwrap_or(LAUNCH_FAILED)
}
