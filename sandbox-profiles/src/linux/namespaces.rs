//! The full tier's own users, mounts, processes, IPC and network.

use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsRawFd;
use std::process::exit;
use std::{fs, io, mem};

use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::{ForkResult, Gid, Uid, getegid, geteuid};

use crate::error::During;
use crate::launcher::process;
use crate::{Failure, Step};

/// Returns as pid 1 of new namespaces. The calling process stays outside to pass on its status.
pub(super) fn enter() -> Result<(), Failure> {
    let (user, group) = (geteuid(), getegid());
    let namespaces = CloneFlags::CLONE_NEWUSER
        | CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWNET;
    unshare(namespaces).during(Step::CreateNamespaces)?;
    map_to_self(user, group).during(Step::MapUser)?;

    match process::fork_handing_over_streams()? {
        // The kernel lets pid 1 be reaped only when its namespace is empty.
        ForkResult::Parent { child } => exit(process::wait_for(child)),
        ForkResult::Child => prctl::set_pdeathsig(Signal::SIGKILL).during(Step::Fork),
    }
}

fn map_to_self(user: Uid, group: Gid) -> io::Result<()> {
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

/// In a user namespace this counts only the namespace's own tasks. The machine's root is exempt.
pub(super) fn limit_tasks(most: u64) -> nix::Result<()> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NPROC)?;
    setrlimit(Resource::RLIMIT_NPROC, soft.min(most), hard.min(most))
}

/// A socket stays in the namespace where it was made, so these work wherever they are sent.
pub(super) fn listen_on_loopback(ports: &[u16]) -> Result<Vec<TcpListener>, Failure> {
    raise_loopback().during(Step::RaiseLoopback)?;
    ports
        .iter()
        .map(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).during(Step::Listen(port)))
        .collect()
}

fn raise_loopback() -> nix::Result<()> {
    let flags = SockFlag::SOCK_CLOEXEC;
    let handle = socket(AddressFamily::Inet, SockType::Datagram, flags, None)?;
    // SAFETY: `ifreq` is plain data, for which zeros are valid.
    let mut interface: libc::ifreq = unsafe { mem::zeroed() };
    interface.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    interface.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: this request reads one `ifreq`, whose name ends in a zero.
    let result = unsafe { libc::ioctl(handle.as_raw_fd(), libc::SIOCSIFFLAGS as _, &interface) };
    Errno::result(result).map(drop)
}
