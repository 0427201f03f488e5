//! The kernel's descriptor-based mount calls, which nix does not wrap.
//!
//! Unlike a bind mount, they can make a whole tree read-only, with whatever is mounted inside it.

use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::fstat;

use crate::grants::Access;

const WHOLE_TREE: libc::c_uint = (libc::AT_EMPTY_PATH | libc::AT_RECURSIVE) as libc::c_uint;

/// Opens a resolved path, and fails if a link has been planted in it since.
pub(super) fn open_real(path: &Path) -> nix::Result<OwnedFd> {
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    openat2(AT_FDCWD, path, how)
}

pub(super) fn is_folder(file: impl AsFd) -> nix::Result<bool> {
    Ok(fstat(file)?.st_mode & libc::S_IFMT == libc::S_IFDIR)
}

/// A view of a file or folder that is not mounted anywhere yet.
pub(super) struct Tree(OwnedFd);

impl Tree {
    pub fn of(path: &Path, access: Access) -> nix::Result<Self> {
        let source = open_real(path)?;
        let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | WHOLE_TREE;
        // SAFETY: the descriptor is open and the path is a C string.
        let copy =
            unsafe { libc::syscall(libc::SYS_open_tree, source.as_raw_fd(), c"".as_ptr(), flags) };
        let copy = Errno::result(copy)? as RawFd;
        // SAFETY: the call has just created this descriptor, so nothing else owns it.
        let tree = Self(unsafe { OwnedFd::from_raw_fd(copy) });
        tree.limit_to(access)?;
        Ok(tree)
    }

    pub fn is_folder(&self) -> nix::Result<bool> {
        is_folder(&self.0)
    }

    pub fn attach(self, path: &Path) -> nix::Result<()> {
        let target = open_real(path)?;
        // SAFETY: both descriptors are open and both paths are C strings.
        let result = unsafe {
            libc::syscall(
                libc::SYS_move_mount,
                self.0.as_raw_fd(),
                c"".as_ptr(),
                target.as_raw_fd(),
                c"".as_ptr(),
                libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_EMPTY_PATH,
            )
        };
        Errno::result(result).map(drop)
    }

    fn limit_to(&self, access: Access) -> nix::Result<()> {
        let limits = match access {
            Access::Read => libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV,
            Access::Write => libc::MOUNT_ATTR_NODEV,
            // A read-only mount stops `chmod` on the node, but not writing to the device.
            Access::Device => libc::MOUNT_ATTR_RDONLY,
        };
        let attributes = libc::mount_attr {
            attr_set: limits | libc::MOUNT_ATTR_NOSUID,
            attr_clr: 0,
            propagation: 0,
            userns_fd: 0,
        };
        // SAFETY: the descriptor is open, the path is a C string, and the size is the struct's own.
        let result = unsafe {
            libc::syscall(
                libc::SYS_mount_setattr,
                self.0.as_raw_fd(),
                c"".as_ptr(),
                WHOLE_TREE,
                &raw const attributes,
                size_of_val(&attributes),
            )
        };
        Errno::result(result).map(drop)
    }
}
