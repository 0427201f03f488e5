//! Reads the memory of a waiting thread, and finds the files that it means.
//!
//! Yama's `ptrace_scope=1` permits this to an ancestor, which a subreaper always is. Descriptors
//! are reached through `/proc`, since Docker forbids `pidfd_getfd`.

use std::ffi::CString;
use std::fs;
use std::io::IoSliceMut;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, OpenHow, ResolveFlag, open, openat2};
use nix::sys::stat::Mode;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use crate::linux::processes::process_of_thread;

const SMALLEST_PAGE: usize = 4096;
const LOCATE: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);

/// A thread, which may have a working folder and descriptors of its own.
#[derive(Clone, Copy)]
pub(super) struct Caller(pub Pid);

impl Caller {
    /// For a fork of this process, which has the same things at the same addresses.
    pub fn check_readable(self) -> nix::Result<()> {
        static LANDMARK: u8 = 1;
        self.bytes((&raw const LANDMARK).addr() as u64, 1)?;
        self.folder(libc::AT_FDCWD).map(drop)
    }

    pub fn bytes(self, address: u64, len: usize) -> nix::Result<Vec<u8>> {
        let mut copy = vec![0; len];
        let base = address as usize;
        let remote = [RemoteIoVec { base, len }];
        let is_whole = match process_vm_readv(self.0, &mut [IoSliceMut::new(&mut copy)], &remote) {
            // containerd 1.6 forbids that call. The kernel asks the same rights for this file.
            Err(Errno::EPERM) => {
                let memory = fs::File::open(format!("/proc/{}/mem", self.0));
                let memory = memory.map_err(|_| Errno::EPERM)?;
                memory.read_exact_at(&mut copy, address).is_ok()
            }
            read => read? == len,
        };
        is_whole.then_some(copy).ok_or(Errno::EFAULT)
    }

    /// Reads page by page, since the one after the string's end may not exist.
    pub fn string(self, address: u64) -> nix::Result<CString> {
        let mut text = Vec::new();
        while text.len() < libc::PATH_MAX as usize {
            let next = address.wrapping_add(text.len() as u64);
            let page = self.bytes(next, SMALLEST_PAGE - next as usize % SMALLEST_PAGE)?;
            text.extend(page.iter().take_while(|&&byte| byte != 0));
            if page.contains(&0) {
                return CString::new(text).map_err(|_| Errno::EINVAL);
            }
        }
        Err(Errno::ENAMETOOLONG)
    }

    pub fn descriptor(self, number: RawFd) -> nix::Result<OwnedFd> {
        match self.follow(&format!("fd/{number}")) {
            Err(Errno::ENOENT) => Err(Errno::EBADF),
            found => found,
        }
    }

    /// A socket cannot be opened through `/proc`. Only the full tier needs one.
    pub fn copy_descriptor(self, number: RawFd) -> nix::Result<OwnedFd> {
        let own = |result: libc::c_long| {
            // SAFETY: the call has just created this descriptor, so nothing else owns it.
            Errno::result(result).map(|new| unsafe { OwnedFd::from_raw_fd(new as RawFd) })
        };
        let process = process_of_thread(self.0.as_raw().cast_unsigned()).ok_or(Errno::ESRCH)?;
        // SAFETY: this call takes only numbers.
        let process = own(unsafe { libc::syscall(libc::SYS_pidfd_open, process, 0) })?;
        // SAFETY: so does this one.
        own(unsafe { libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), number, 0) })
    }

    /// The file that a call of the `*at` family means by these arguments.
    pub fn file_at(self, folder: RawFd, path: u64, flags: AtFlags) -> nix::Result<OwnedFd> {
        let path = self.string(path)?;
        let path = path.as_bytes();
        let follows = !flags.contains(AtFlags::AT_SYMLINK_NOFOLLOW);
        match (path, through_own_descriptor(path)) {
            ([], _) if flags.contains(AtFlags::AT_EMPTY_PATH) => self.folder(folder),
            (_, Some((number, []))) if follows => self.follow(&format!("fd/{number}")),
            (_, Some((number, rest @ [_, ..]))) => {
                locate(self.descriptor(number)?, &[b".", rest].concat(), follows)
            }
            ([b'/', ..], _) => locate(AT_FDCWD, path, follows),
            _ => locate(self.folder(folder)?, path, follows),
        }
    }

    pub fn umask(self) -> nix::Result<Mode> {
        // The thread's name, which is also there, need not be UTF-8.
        let status = fs::read(format!("/proc/{}/status", self.0)).map_err(|_| Errno::ESRCH)?;
        String::from_utf8_lossy(&status)
            .lines()
            .find_map(|line| libc::mode_t::from_str_radix(line.strip_prefix("Umask:\t")?, 8).ok())
            .map(Mode::from_bits_truncate)
            .ok_or(Errno::ESRCH)
    }

    pub fn folder(self, number: RawFd) -> nix::Result<OwnedFd> {
        match number {
            libc::AT_FDCWD => self.follow("cwd"),
            _ => self.descriptor(number),
        }
    }

    fn follow(self, link: &str) -> nix::Result<OwnedFd> {
        open(&*format!("/proc/{}/{link}", self.0), LOCATE, Mode::empty())
    }
}

/// The links in `/proc` are not followed: they would lead to the broker's own files, or into the
/// mounts of a process that the command cannot reach.
fn locate(folder: impl AsFd, path: &[u8], follows: bool) -> nix::Result<OwnedFd> {
    let mut flags = LOCATE;
    flags.set(OFlag::O_NOFOLLOW, !follows);
    let how = OpenHow::new()
        .flags(flags)
        .resolve(ResolveFlag::RESOLVE_NO_MAGICLINKS);
    openat2(folder, path, how)
}

/// Splits `/proc/self/fd/3/rest`, by which C libraries name a file that they hold.
fn through_own_descriptor(path: &[u8]) -> Option<(RawFd, &[u8])> {
    let tail = ["/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/"]
        .iter()
        .find_map(|prefix| path.strip_prefix(prefix.as_bytes()))?;
    let end = tail.iter().position(|&byte| byte == b'/');
    let (number, rest) = tail.split_at(end.unwrap_or(tail.len()));
    Some((str::from_utf8(number).ok()?.parse().ok()?, rest))
}
