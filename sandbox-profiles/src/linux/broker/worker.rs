//! The thread that makes the calls which name a file.
//!
//! A path of the command's choosing may lead into a mount that never answers. The launcher's first
//! thread must then still be free to make sockets, and to end the sandbox.

use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::{io, thread};

use nix::errno::Errno;
use nix::unistd::{Pid, gettid};

use super::caller::Caller;
use super::listener::{Listener, Notification};
use super::open::{NOT_SERVED, Open};
use super::writable::Writable;
use super::{access, calls};

/// Each is a waiting thread, or one that was killed while it waited.
const MOST_WAITING: usize = 1024;

pub(super) struct Worker {
    pub thread: Pid,
    calls: SyncSender<Notification>,
}

impl Worker {
    /// The thread inherits this one's blocked signals, and its lack of capabilities.
    pub fn start(listener: Arc<Listener>, writable: Writable) -> io::Result<Self> {
        let (calls, waiting) = mpsc::sync_channel(MOST_WAITING);
        let (started, thread) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let _ = started.send(gettid());
            for call in waiting {
                if let Err(errno) = carry_out(&listener, &writable, &call) {
                    listener.answer(&call, Err(errno));
                }
            }
        })?;
        let thread = thread.recv().map_err(io::Error::other)?;
        Ok(Self { thread, calls })
    }

    pub fn take(&self, call: Notification) -> nix::Result<()> {
        self.calls.try_send(call).map_err(|_| Errno::EAGAIN)
    }
}

/// Had the caller died, its id could have led to another process. So the broker acts only if the
/// caller still waits after everything has been read.
fn carry_out(listener: &Listener, writable: &Writable, call: &Notification) -> nix::Result<()> {
    if let Some(is_refused) = access::is_refused(writable, call) {
        match is_refused {
            true => listener.answer(call, Err(Errno::EACCES)),
            false => listener.let_through(call),
        }
        return Ok(());
    }
    let caller = Caller(call.thread);
    if call.number == libc::SYS_openat2 {
        let open = Open::read(caller, call.arguments)?;
        let folder = caller.folder(call.arguments[0] as libc::c_int)?;
        listener.check_waiting(call)?;
        let folder = writable.admit(folder).map_err(|_| NOT_SERVED)?;
        return listener.answer_with(call, open.beneath(&folder)?, open.closes_on_exec());
    }
    let (file, change) = calls::decode(caller, call.number, call.arguments)?;
    listener.check_waiting(call)?;
    change.apply(&writable.admit(file)?)?;
    listener.answer(call, Ok(()));
    Ok(())
}
