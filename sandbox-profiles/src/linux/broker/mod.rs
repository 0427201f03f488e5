//! The broker: the launcher makes, for the command, calls that Landlock and seccomp cannot judge.
//!
//! A call is never let through after a look at it, since another thread could then change what was
//! looked at. The broker copies the arguments, opens the file, checks that, and acts on it itself.
//! Once the launcher is gone, every such call fails. Only [`access`] and [`forward`] let calls
//! through, as they guard nothing.

mod access;
mod caller;
mod calls;
mod change;
mod filter;
mod forward;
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
use self::forward::Forwarder;
use self::listener::{Listener, Notification};
use self::worker::Worker;
use self::writable::Writable;
use super::capabilities;
use crate::error::During;
use crate::launcher::LAUNCH_FAILED;
use crate::wire::{self, Request};
use crate::{Failure, Step};

/// The command's side: hands its calls to the broker, and waits until that can serve them.
/// Returns the id of the launcher's second thread.
pub(super) fn submit(broker: &UnixStream, request: &Request) -> io::Result<Pid> {
    // As it will be after `exec`. The broker cannot read a process that is not.
    prctl::set_dumpable(true)?;
    let listener = filter::install(request.mode.tier, request.proxy.is_some())?;
    wire::send_descriptor(broker, listener)?;
    match wire::receive(broker) {
        Ok(thread) => Ok(Pid::from_raw(thread)),
        // The launcher reports why.
        Err(_) => exit(LAUNCH_FAILED),
    }
}

pub(crate) struct Broker {
    listener: Arc<Listener>,
    worker: Worker,
    forwarder: Option<Arc<Forwarder>>,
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
        let dns = request.proxy.as_ref().map(|_| Forwarder::bind());
        let dns = dns.transpose().during(Step::Listen(53))?;
        // The kernel then refuses the broker whatever it would have refused the command.
        capabilities::drop_all().during(Step::DropCapabilities)?;
        let writable = Writable::open(request)?;
        let listener = wire::receive_descriptor(&handover).during(Step::Seccomp)?;
        let listener = Arc::new(Listener::new(listener));
        Caller(command).check_readable().during(Step::ReadCommand)?;
        let worker = Worker::start(Arc::clone(&listener), writable).during(Step::Fork)?;
        let start = |(proxy, dns)| Forwarder::start(Arc::clone(&listener), proxy, dns);
        let forwarder = request.proxy.clone().zip(dns).map(start);
        let forwarder = forwarder.transpose().during(Step::Fork)?;
        wire::send(&handover, &worker.thread.as_raw()).during(Step::Seccomp)?;
        Ok(Some(Self {
            listener,
            worker,
            forwarder,
        }))
    }

    /// Takes one call, if one is waiting. It never blocks.
    pub fn serve(&self) {
        let Some(call) = self.listener.receive() else {
            return;
        };
        let taken = match (call.number, &self.forwarder) {
            (libc::SYS_connect, Some(forwarder)) => return forwarder.take(call),
            (libc::SYS_socket, _) => self.make_socket(&call),
            _ => self.worker.take(call),
        };
        if let Err(errno) = taken {
            self.listener.answer(&call, Err(errno));
        }
    }

    /// Passes on what the command sent just before it ended, as the kernel would.
    pub fn drain(&self) {
        self.forwarder.iter().for_each(Forwarder::drain);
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
