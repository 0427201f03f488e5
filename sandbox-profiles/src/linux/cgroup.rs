//! A cgroup v2 for one sandbox, where a service manager has delegated one to this process.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, fs, io, process};

use nix::NixPath;

use super::processes_under;
use crate::limits::{Ceilings, DELEGATION_VARIABLE};

const MOUNT: &str = "/sys/fs/cgroup";
/// A cgroup whose children have limits may hold no process itself, so ours move here.
const OWN_LEAF: &str = "caller";

static DELEGATED: LazyLock<Option<PathBuf>> = LazyLock::new(|| claim().ok());
static MADE: AtomicU64 = AtomicU64::new(0);

/// It is removed when dropped, if it is empty by then.
#[derive(Debug)]
pub(crate) struct Cgroup(PathBuf);

impl Cgroup {
    /// Moves `launcher`, which has started nothing yet, into a new one.
    pub fn holding(launcher: u32, ceilings: Ceilings) -> Option<Self> {
        let name = format!("sandbox-{}", MADE.fetch_add(1, Ordering::Relaxed));
        let cgroup = Self(DELEGATED.as_ref()?.join(name));
        fs::create_dir_all(&cgroup.0).ok()?;
        let set = |file, value: u64| fs::write(cgroup.0.join(file), value.to_string()).ok();
        set("memory.max", ceilings.memory)?;
        set("pids.max", ceilings.tasks)?;
        // A kernel without swap has no such file.
        set("memory.swap.max", 0);
        set("cgroup.procs", launcher.into())?;
        Some(cgroup)
    }

    /// How many of its processes the kernel has ended for lack of memory.
    pub fn kills(&self) -> u64 {
        let events = fs::read_to_string(self.0.join("memory.events")).unwrap_or_default();
        let count = events.lines().find_map(|it| it.strip_prefix("oom_kill "));
        count.and_then(|count| count.parse().ok()).unwrap_or(0)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // Otherwise it goes with the service.
        let _ = fs::remove_dir(&self.0);
    }
}

/// Prepares this process's cgroup for children, if it is delegated and holds nobody else.
fn claim() -> io::Result<PathBuf> {
    let memberships = fs::read_to_string("/proc/self/cgroup")?;
    let own = memberships.lines().find_map(|it| it.strip_prefix("0::/"));
    let own = Some(Path::new(MOUNT).join(own.ok_or(io::ErrorKind::Unsupported)?));
    let is_declared = env::var_os(DELEGATION_VARIABLE).is_some_and(|it| it == "1");
    let own = own.filter(|own| is_declared || is_marked_delegated(own));
    let own = own.ok_or(io::ErrorKind::PermissionDenied)?;

    let members = fs::read_to_string(own.join("cgroup.procs"))?;
    let ours = processes_under(process::id());
    let is_ours = |member: &str| ours.iter().any(|it| member.parse() == Ok(it.id));
    if !members.lines().all(is_ours) {
        return Err(io::ErrorKind::ResourceBusy.into());
    }
    let leaf = own.join(OWN_LEAF);
    fs::create_dir_all(&leaf)?;
    for member in members.lines() {
        // It may have ended. If it has not, the next step fails.
        let _ = fs::write(leaf.join("cgroup.procs"), member);
    }
    fs::write(own.join("cgroup.subtree_control"), "+memory +pids")?;
    Ok(own)
}

/// The system's systemd marks a unit's cgroup so when the unit has `Delegate=yes`.
fn is_marked_delegated(cgroup: &Path) -> bool {
    let mut value = [0_u8];
    let length = cgroup.with_nix_path(|path| {
        let (name, buffer) = (c"user.delegate".as_ptr(), value.as_mut_ptr().cast());
        // SAFETY: both names are C strings, and `value` has room for one byte.
        unsafe { libc::getxattr(path.as_ptr(), name, buffer, 1) }
    });
    length == Ok(1) && value == *b"1"
}
