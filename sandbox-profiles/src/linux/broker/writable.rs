//! Decides whether a file lies in a writable grant.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::readlink;

use crate::error::During;
use crate::grants::Access;
use crate::linux::mount::open_real;
use crate::linux::root::OWN_MOUNTS;
use crate::wire::Request;
use crate::{Failure, Step, Tier};

/// The grants are held open because Landlock's rules, too, follow a folder that is moved.
pub(super) struct Writable(Vec<OwnedFd>);

/// A file in a writable grant. The command can move no file into or out of those.
pub(super) struct Admitted {
    path: CString,
    file: OwnedFd,
}

impl Writable {
    pub fn open(request: &Request) -> Result<Self, Failure> {
        let granted = request.grants.paths.iter();
        let own_mounts = OWN_MOUNTS
            .iter()
            .filter(|_| request.mode.tier == Tier::Full);
        granted
            .map(|grant| (grant.path.as_path(), grant.access))
            .chain(own_mounts.map(|&(path, access)| (Path::new(path), access)))
            .filter(|&(_, access)| access == Access::Write)
            .map(|(path, _)| open_real(path).during(Step::Grant(path.display().to_string())))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub fn admit(&self, file: OwnedFd) -> nix::Result<Admitted> {
        let place = place_of(&file)?;
        let holds_it = |grant| place_of(grant).is_ok_and(|grant| place.starts_with(grant));
        if !self.0.iter().any(holds_it) {
            return Err(Errno::EPERM);
        }
        let path = CString::new(link_to(&file)).map_err(|_| Errno::EINVAL)?;
        Ok(Admitted { path, file })
    }
}

impl Admitted {
    /// Leads to this very file and no further, even if it is a link or has since been replaced.
    pub fn path(&self) -> &CStr {
        &self.path
    }
}

impl AsFd for Admitted {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// Where the kernel says that the file is now, or was when it was deleted.
fn place_of(file: &OwnedFd) -> nix::Result<PathBuf> {
    readlink(link_to(file).as_str()).map(PathBuf::from)
}

fn link_to(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}
