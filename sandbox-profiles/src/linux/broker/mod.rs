//! The broker: the launcher makes, for the command, calls that Landlock and seccomp cannot judge.
//!
//! A call is never let through after a look at it, since another thread could then change what was
//! looked at. The broker copies the arguments, opens the file, checks that, and acts on it itself.
//! Once the launcher is gone, every such call fails.

mod caller;
mod calls;
mod change;
mod filter;
mod listener;
mod open;
mod worker;
mod writable;

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::process::exit;
use std::sync::Arc;

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, setsockopt, socket, sockopt};
use nix::unistd::Pid;

use self::caller::Caller;
pub(super) use self::calls::mode_changes;
use self::listener::{Listener, Notification};
use self::worker::Worker;
use self::writable::Writable;
use super::capabilities;
use crate::error::During;
use crate::launcher::LAUNCH_FAILED;
use crate::wire::{self, Request};
use crate::{Failure, Step, Tier};

/// The command's side: hands its calls to the broker, and waits until that can serve them.
/// Returns the id of the launcher's second thread.
pub(super) fn submit(broker: &UnixStream, tier: Tier) -> io::Result<Pid> {
    // As it will be after `exec`. The broker cannot read a process that is not.
    prctl::set_dumpable(true)?;
    wire::send_descriptor(broker, filter::install(tier)?)?;
    match wire::receive(broker) {
        Ok(thread) => Ok(Pid::from_raw(thread)),
        // The launcher reports why.
        Err(_) => exit(LAUNCH_FAILED),
    }
}

pub(crate) struct Broker {
    listener: Arc<Listener>,
    worker: Worker,
}

impl Broker {
    /// The launcher's side of [`submit`]. The launcher may not fork after this.
    pub fn attend(
        request: &Request,
        command: Pid,
        handover: UnixStream,
    ) -> Result<Option<Self>, Failure> {
        if !request.mode.brokered {
            return Ok(None);
        }
        // The kernel then refuses the broker whatever it would have refused the command.
        capabilities::drop_all().during(Step::DropCapabilities)?;
        let writable = Writable::open(request)?;
        let listener = wire::receive_descriptor(&handover).during(Step::Seccomp)?;
        let listener = Arc::new(Listener::new(listener));
        Caller(command).check_readable().during(Step::ReadCommand)?;
        let worker = Worker::start(Arc::clone(&listener), writable).during(Step::Fork)?;
        wire::send(&handover, &worker.thread.as_raw()).during(Step::Seccomp)?;
        Ok(Some(Self { listener, worker }))
    }

    /// Takes one call, if one is waiting. It never blocks.
    pub fn serve(&self) {
        let Some(call) = self.listener.receive() else {
            return;
        };
        let taken = match call.number {
            libc::SYS_socket => self.make_socket(&call),
            _ => self.worker.take(call),
        };
        if let Err(errno) = taken {
            self.listener.answer(&call, Err(errno));
        }
    }

    /// For TCP over IPv4: the filters let no other kind get here.
    ///
    /// It sends and receives on `lo` alone, whatever address it is given. To undo that takes a
    /// capability, and the sockets that it accepts inherit it.
    fn make_socket(&self, call: &Notification) -> nix::Result<()> {
        let flags = call.arguments[1] as libc::c_int & !libc::SOCK_STREAM;
        let flags = SockFlag::from_bits(flags).ok_or(Errno::EINVAL)?;
        let socket = socket(AddressFamily::Inet, SockType::Stream, flags, None)?;
        setsockopt(&socket, sockopt::BindToDevice, &OsString::from("lo"))?;
        let close_on_exec = flags.contains(SockFlag::SOCK_CLOEXEC);
        self.listener.answer_with(call, socket, close_on_exec)
    }
}

impl AsFd for Broker {
    /// Readable when a call is waiting.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}
