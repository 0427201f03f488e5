//! Changes the metadata of a file that has been admitted.

use std::ffi::{CStr, CString};
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, open};
use nix::sys::stat::{Mode, UtimensatFlags, stat, utimensat};
use nix::sys::time::TimeSpec;

use super::writable::Admitted;
use crate::linux::mount::is_folder;
use crate::linux::seccomp::SET_ID;

pub(super) enum Change {
    Mode(libc::mode_t),
    Owner(libc::uid_t, libc::gid_t),
    Times([TimeSpec; 2]),
    Xattr {
        name: CString,
        value: Vec<u8>,
        flags: libc::c_int,
    },
    NoXattr(CString),
    /// An `ioctl` request, and all that it reads.
    Flags(u32, Vec<u8>),
}

impl Change {
    pub fn apply(&self, file: &Admitted) -> nix::Result<()> {
        let path = file.path();
        let result = match self {
            // On a folder these bits give nobody any rights, and shared projects rely on set-gid.
            Self::Mode(mode) if mode & SET_ID != 0 && !is_folder(file)? => {
                return Err(Errno::EPERM);
            }
            // SAFETY: the path is a C string.
            Self::Mode(mode) => unsafe { libc::chmod(path.as_ptr(), *mode) },
            // SAFETY: the path is a C string.
            Self::Owner(user, group) => unsafe { libc::chown(path.as_ptr(), *user, *group) },
            // SAFETY: the path and the name are C strings, and the value has the given length.
            Self::Xattr { name, value, flags } => unsafe {
                let (bytes, length) = (value.as_ptr().cast(), value.len());
                libc::setxattr(path.as_ptr(), name.as_ptr(), bytes, length, *flags)
            },
            // SAFETY: the path and the name are C strings.
            Self::NoXattr(name) => unsafe { libc::removexattr(path.as_ptr(), name.as_ptr()) },
            Self::Times([accessed, modified]) => {
                let follow = UtimensatFlags::FollowSymlink;
                return utimensat(AT_FDCWD, path, accessed, modified, follow);
            }
            Self::Flags(request, argument) => return set_flags(path, *request, argument),
        };
        Errno::result(result).map(drop)
    }
}

fn set_flags(path: &CStr, request: u32, argument: &[u8]) -> nix::Result<()> {
    // The file must be opened for this, which would disturb a device or a pipe.
    let kind = stat(path)?.st_mode & libc::S_IFMT;
    if ![libc::S_IFREG, libc::S_IFDIR].contains(&kind) {
        return Err(Errno::ENOTTY);
    }
    let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    let file = open(path, flags, Mode::empty())?;
    // A FUSE file system may read as much as the request's number claims, which can be more.
    let padded = [argument, &[0; size_of::<libc::c_long>()]].concat();
    // SAFETY: the request only reads, and no more than `padded` holds.
    let result = unsafe { libc::ioctl(file.as_raw_fd(), request as _, padded.as_ptr()) };
    Errno::result(result).map(drop)
}
