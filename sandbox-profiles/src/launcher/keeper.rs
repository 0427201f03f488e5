//! Watches over the running command: reaps orphans, forwards signals, lets the broker serve its
//! calls, and ends what is left.

use std::io::Read;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sys::select::{FdSet, pselect};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, killpg, sigaction};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::Pid;

use super::process::{self, Reaped};
use crate::platform::{self, Broker};
use crate::wire;

/// A command that has been executed.
pub(super) struct Running {
    pub pid: Pid,
    pub broker: Option<Broker>,
}

/// Blocks every signal: one that ended the keeper would leave nobody to clean up.
pub(super) fn prepare_signals() -> nix::Result<()> {
    extern "C" fn interrupt(_: libc::c_int) {}

    SigSet::all().thread_set_mask()?;
    let handler = SigHandler::Handler(interrupt);
    let action = SigAction::new(handler, SaFlags::SA_NOCLDSTOP, SigSet::empty());
    // SAFETY: the handler does nothing. It exists so that `SIGCHLD` interrupts `pselect`.
    unsafe { sigaction(Signal::SIGCHLD, &action) }.map(drop)
}

/// Returns the command's status, once it and all of its descendants are gone.
pub(super) fn keep(running: &Running, lifeline: &UnixStream) -> i32 {
    let command = running.pid;
    let status = watch(command, running.broker.as_ref(), lifeline).unwrap_or_else(|| {
        let _ = killpg(command, Signal::SIGKILL);
        process::wait_for(command)
    });
    platform::end_descendants(command);
    status
}

/// Returns the command's status, or nothing if the lifeline breaks first.
fn watch(command: Pid, broker: Option<&Broker>, mut lifeline: &UnixStream) -> Option<i32> {
    loop {
        match process::reap() {
            Reaped::Child { pid, status } if pid == command => {
                broker.into_iter().for_each(Broker::drain);
                return Some(status);
            }
            Reaped::Child { .. } => continue,
            Reaped::StillRunning | Reaped::NoChildren => {}
        }
        let caller_spoke = match await_event(lifeline, broker) {
            Err(Errno::EINTR) => continue,
            readable => readable.ok()?,
        };
        // The caller comes first, so that a flood of calls cannot delay the end.
        if !caller_spoke {
            if let Some(broker) = broker {
                broker.serve();
            }
            continue;
        }
        let mut number = [0];
        lifeline.read_exact(&mut number).ok()?;
        if number == [wire::NEW_SOCKET] {
            // Without an answer, the caller gives up.
            let _ = socket(
                AddressFamily::Inet,
                SockType::Stream,
                SockFlag::empty(),
                None,
            )
            .map(|socket| wire::send_descriptor(lifeline, socket));
            continue;
        }
        // The command is not reaped yet, so its pid is still its own, even if it has just ended.
        let _ = match Signal::try_from(i32::from(number[0])).ok()? {
            Signal::SIGTERM => kill(command, Signal::SIGTERM),
            signal => killpg(command, signal),
        };
    }
}

/// Returns whether the lifeline is readable.
///
/// `SIGCHLD` is let in only during this call, so none can slip between reaping and waiting.
fn await_event(lifeline: &UnixStream, broker: Option<&Broker>) -> nix::Result<bool> {
    let mut blocked = SigSet::all();
    blocked.remove(Signal::SIGCHLD);
    let mut readable = FdSet::new();
    // Left to itself, `pselect` searches the whole set for this, at every call that is brokered.
    let mut end = 0;
    for descriptor in broker
        .map(AsFd::as_fd)
        .into_iter()
        .chain([lifeline.as_fd()])
    {
        readable.insert(descriptor);
        end = end.max(descriptor.as_raw_fd() + 1);
    }
    pselect(end, &mut readable, None, None, None, &blocked)?;
    Ok(readable.contains(lifeline.as_fd()))
}
