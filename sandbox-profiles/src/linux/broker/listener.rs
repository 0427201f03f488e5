//! The kernel's interface for seccomp notifications.

use std::mem;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::Pid;

/// A call that a thread is waiting in.
#[derive(Clone, Copy)]
pub(super) struct Notification {
    id: u64,
    pub thread: Pid,
    pub number: libc::c_long,
    pub arguments: [u64; 6],
}

pub(super) struct Listener(OwnedFd);

impl Listener {
    pub fn new(descriptor: OwnedFd) -> Self {
        Self(descriptor)
    }

    /// Never blocks. A call that a signal has interrupted in the meantime is not received.
    pub fn receive(&self) -> Option<Notification> {
        // The descriptor also wakes its reader when the last process has gone.
        let mut waiting = [PollFd::new(self.as_fd(), PollFlags::POLLIN)];
        poll(&mut waiting, PollTimeout::ZERO).ok()?;
        if !waiting[0].revents()?.contains(PollFlags::POLLIN) {
            return None;
        }
        // SAFETY: it is plain data, and the kernel wants it zeroed.
        let mut raw: libc::seccomp_notif = unsafe { mem::zeroed() };
        // SAFETY: this request fills in a `seccomp_notif`.
        unsafe { self.ask(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut raw) }.ok()?;
        Some(Notification {
            id: raw.id,
            thread: Pid::from_raw(raw.pid.cast_signed()),
            number: raw.data.nr.into(),
            arguments: raw.data.args,
        })
    }

    pub fn check_waiting(&self, call: &Notification) -> nix::Result<()> {
        // SAFETY: this request reads an id.
        unsafe { self.ask(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { call.id }) }
    }

    pub fn answer(&self, call: &Notification, result: nix::Result<()>) {
        self.respond(call, result.err().map_or(0, |errno| -(errno as i32)), 0);
    }

    /// Has the kernel make the call, with whatever arguments it has by then.
    pub fn let_through(&self, call: &Notification) {
        self.respond(call, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    fn respond(&self, call: &Notification, error: i32, flags: u32) {
        let mut response = libc::seccomp_notif_resp {
            id: call.id,
            val: 0,
            error,
            flags,
        };
        // SAFETY: this request reads a `seccomp_notif_resp`. It fails only if the caller has died.
        let _ = unsafe { self.ask(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    /// Gives the caller a descriptor and returns its number from the call, in one step.
    pub fn answer_with(
        &self,
        call: &Notification,
        descriptor: OwnedFd,
        close_on_exec: bool,
    ) -> nix::Result<()> {
        let flags = if close_on_exec { libc::O_CLOEXEC } else { 0 };
        let mut addition = libc::seccomp_notif_addfd {
            id: call.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: descriptor.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: flags.cast_unsigned(),
        };
        // SAFETY: this request reads a `seccomp_notif_addfd`.
        unsafe { self.ask(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition) }
    }

    /// # Safety
    ///
    /// `T` is the type that `request` reads or writes.
    unsafe fn ask<T>(&self, request: libc::Ioctl, argument: &mut T) -> nix::Result<()> {
        // SAFETY: the pointer is valid for a `T`, and the caller vouches for the rest.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw mut *argument) };
        Errno::result(result).map(drop)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
