//! Decides whether a file lies in a writable grant.

use std::ffi::{CStr, CString};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;

use nix::errno::Errno;
use nix::fcntl::readlink;

use crate::error::During;
use crate::grants::{Access, Grants};
use crate::linux::mount::open_real;
use crate::{Failure, Step};

/// The grants are held open because Landlock's rules, too, follow a folder that is moved.
pub(super) struct Writable(Vec<OwnedFd>);

/// A file in a writable grant. The command can move no file into or out of those.
pub(super) struct Admitted {
    path: CString,
    _held: OwnedFd,
}

impl Writable {
    pub fn open(grants: &Grants) -> Result<Self, Failure> {
        let grants = grants.paths.iter();
        grants
            .filter(|grant| grant.access == Access::Write)
            .map(|grant| {
                open_real(&grant.path).during(Step::Grant(grant.path.display().to_string()))
            })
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
        Ok(Admitted { path, _held: file })
    }
}

impl Admitted {
    /// Leads to this very file and no further, even if it is a link or has since been replaced.
    pub fn path(&self) -> &CStr {
        &self.path
    }
}

/// Where the kernel says that the file is now, or was when it was deleted.
fn place_of(file: &OwnedFd) -> nix::Result<PathBuf> {
    readlink(link_to(file).as_str()).map(PathBuf::from)
}

fn link_to(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}
