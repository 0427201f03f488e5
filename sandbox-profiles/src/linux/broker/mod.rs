//! The basic tier's broker: the launcher makes, for the command, calls that Landlock cannot judge.
//!
//! A call is never let through after a look at it, since another thread could then change what was
//! looked at. The broker copies the arguments, opens the file, checks that, and acts on it itself.
//! Once the launcher is gone, every such call fails.

mod caller;
mod calls;
mod change;
mod filter;
mod listener;
mod writable;

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::exit;

use nix::sys::prctl;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, setsockopt, socket, sockopt};
use nix::unistd::Pid;

use self::caller::Caller;
use self::calls::Call;
use self::listener::{Listener, Notification};
use self::writable::Writable;
use super::capabilities;
use crate::error::During;
use crate::launcher::LAUNCH_FAILED;
use crate::wire::{self, Request};
use crate::{Failure, Step, Tier};

/// The command's side: hands its calls to the broker, and waits until that can serve them.
pub(super) fn submit(mut broker: &UnixStream) -> io::Result<()> {
    // As it will be after `exec`. The broker cannot read a process that is not.
    prctl::set_dumpable(true)?;
    wire::send_descriptor(broker, filter::install()?)?;
    if broker.read_exact(&mut [0]).is_err() {
        // The launcher reports why.
        exit(LAUNCH_FAILED);
    }
    Ok(())
}

pub(crate) struct Broker {
    listener: Listener,
    writable: Writable,
}

impl Broker {
    /// The launcher's side of [`submit`]. The full tier needs no broker.
    pub fn attend(
        request: &Request,
        command: Pid,
        mut handover: UnixStream,
    ) -> Result<Option<Self>, Failure> {
        if request.mode.tier == Tier::Full {
            return Ok(None);
        }
        // The kernel then refuses the broker whatever it would have refused the command.
        capabilities::drop_all().during(Step::DropCapabilities)?;
        let writable = Writable::open(&request.grants)?;
        let listener = Listener::new(wire::receive_descriptor(&handover).during(Step::Seccomp)?);
        Caller(command).check_readable().during(Step::ReadCommand)?;
        handover.write_all(&[0]).during(Step::Seccomp)?;
        Ok(Some(Self { listener, writable }))
    }

    /// Answers one call, if one is waiting.
    pub fn serve(&self) {
        let Some(notification) = self.listener.receive() else {
            return;
        };
        if let Err(errno) = self.carry_out(&notification) {
            self.listener.answer(&notification, Err(errno));
        }
    }

    fn carry_out(&self, notification: &Notification) -> nix::Result<()> {
        let caller = Caller(notification.thread);
        match calls::decode(caller, notification.number, notification.arguments)? {
            Call::Socket(flags) => {
                let socket = loopback_socket(flags)?;
                let close_on_exec = flags.contains(SockFlag::SOCK_CLOEXEC);
                self.listener
                    .answer_with(notification, socket, close_on_exec)
            }
            Call::Change(file, change) => {
                // Had the caller died, its id could have led to another process.
                self.listener.check_waiting(notification)?;
                change.apply(&self.writable.admit(file)?)?;
                self.listener.answer(notification, Ok(()));
                Ok(())
            }
        }
    }
}

impl AsFd for Broker {
    /// Readable when a call is waiting.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

/// It sends and receives on `lo` alone, whatever address it is given. To undo that takes a
/// capability, and the sockets that it accepts inherit it.
fn loopback_socket(flags: SockFlag) -> nix::Result<OwnedFd> {
    let socket = socket(AddressFamily::Inet, SockType::Stream, flags, None)?;
    setsockopt(&socket, sockopt::BindToDevice, &OsString::from("lo"))?;
    Ok(socket)
}
