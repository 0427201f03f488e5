//! Opens a file in place of `openat2`, whose mode lies in memory, where no filter can see it.
//!
//! Landlock does not judge what the broker opens. So the broker serves only a call that the kernel
//! itself holds beneath a folder in a writable grant. To any other, `openat2` seems not to exist,
//! and programs use `openat`. OpenClaw, which cannot, needs no more than this.

use std::ffi::CString;
use std::os::fd::OwnedFd;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, OpenHow, ResolveFlag, fcntl, openat2};
use nix::sys::stat::{Mode, fstat, umask};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};

use super::caller::Caller;
use super::writable::Admitted;
use crate::linux::seccomp::SET_ID;

pub(super) const NOT_SERVED: Errno = Errno::ENOSYS;
const CONFINING: ResolveFlag = ResolveFlag::RESOLVE_BENEATH.union(ResolveFlag::RESOLVE_IN_ROOT);

/// The broker's own copy of the call's arguments, the folder aside.
pub(super) struct Open {
    path: CString,
    flags: OFlag,
    mode: Mode,
    resolve: ResolveFlag,
    umask: Mode,
}

impl Open {
    pub fn read(caller: Caller, [_, path, how, size, ..]: [u64; 6]) -> nix::Result<Self> {
        const HOW_SIZE: usize = size_of::<[u64; 3]>();
        let how = caller.bytes(how, HOW_SIZE).map_err(|_| NOT_SERVED)?;
        let (words, _) = how.as_chunks();
        let [flags, mode, resolve] = [0, 1, 2].map(|index| u64::from_ne_bytes(words[index]));
        let flags = OFlag::from_bits_retain(flags.try_into().map_err(|_| Errno::EINVAL)?);
        let mode = Mode::from_bits_retain(mode.try_into().map_err(|_| Errno::EINVAL)?);
        let resolve = ResolveFlag::from_bits_retain(resolve);
        // The kernel hands no `O_PATH` descriptor to another process.
        let is_served = resolve.intersects(CONFINING) && !flags.contains(OFlag::O_PATH);
        if !is_served || size != HOW_SIZE as u64 {
            return Err(NOT_SERVED);
        }
        Ok(Self {
            path: caller.string(path)?,
            umask: caller.umask()?,
            flags,
            mode,
            resolve,
        })
    }

    pub fn closes_on_exec(&self) -> bool {
        self.flags.contains(OFlag::O_CLOEXEC)
    }

    pub fn beneath(&self, folder: &Admitted) -> nix::Result<OwnedFd> {
        if self.mode.bits() & SET_ID != 0 {
            return Err(Errno::EPERM);
        }
        // Nothing else in the launcher makes a file.
        umask(self.umask);
        // A pipe must not hold the broker up, nor a terminal become its own.
        let how = OpenHow::new()
            .flags(self.flags | OFlag::O_NONBLOCK | OFlag::O_NOCTTY)
            .mode(self.mode)
            .resolve(self.resolve | ResolveFlag::RESOLVE_NO_MAGICLINKS);
        let file = openat2(folder, self.path.as_c_str(), how)?;
        let is_plain =
            [libc::S_IFREG, libc::S_IFDIR].contains(&(fstat(&file)?.st_mode & libc::S_IFMT));
        // In a `/proc` that is mounted inside a grant, `self` would be the broker.
        if !is_plain || fstatfs(&file)?.filesystem_type() == PROC_SUPER_MAGIC {
            return Err(NOT_SERVED);
        }
        fcntl(&file, FcntlArg::F_SETFL(self.flags))?;
        Ok(file)
    }
}
