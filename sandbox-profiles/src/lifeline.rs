//! The caller's hold on a running sandbox.

use std::io::{self, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::Signal;

use crate::wire;

const ANSWER_MILLISECONDS: u16 = 5000;

/// Keeps a sandbox alive. When it is dropped, or its owner dies, everything inside is killed.
///
/// Prefer that to killing the launcher, which is the process that does the cleaning up.
#[derive(Debug)]
#[must_use = "dropping the lifeline kills the command"]
pub struct Lifeline(UnixStream);

impl Lifeline {
    pub(crate) fn new(control: UnixStream) -> io::Result<Self> {
        control.set_nonblocking(true)?;
        Ok(Self(control))
    }

    /// Forwards a signal without blocking. `SIGTERM` goes to the command alone, so that it can stop
    /// its children in order; any other goes to its process group, as from a terminal.
    pub fn signal(&self, signal: Signal) {
        // This fails when the command has gone, which its exit status reports.
        let _ = (&self.0).write_all(&[signal as u8]);
    }

    /// A TCP socket, not yet connected, whose 127.0.0.1 is the sandbox's. It waits for the launcher.
    pub fn socket(&mut self) -> io::Result<TcpStream> {
        self.0.write_all(&[wire::NEW_SOCKET])?;
        let mut answer = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
        poll(&mut answer, ANSWER_MILLISECONDS)?;
        wire::receive_descriptor(&self.0).map(TcpStream::from)
    }
}
