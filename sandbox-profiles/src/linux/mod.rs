//! Confinement on Linux, in the order in which it happens.

mod broker;
mod capabilities;
mod cgroup;
mod choice;
mod landlock;
mod mount;
mod namespaces;
mod orphans;
mod processes;
mod root;
pub(crate) mod seccomp;
mod system;

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::getppid;

pub(crate) use self::broker::Broker;
pub(crate) use self::cgroup::Cgroup;
pub(crate) use self::choice::best_mode;
pub(crate) use self::orphans::end_descendants;
pub use self::processes::processes_under;
pub(crate) use self::processes::{bytes_written, make_expendable, proportional_memory};
pub(crate) use self::system::system_paths;
use crate::error::During;
use crate::wire::{Invocation, Request};
use crate::{Failure, Step, Tier};

/// Prepares the process that will keep the command, and returns the descriptors for the caller.
///
/// In the full tier that is a new process, pid 1 of the sandbox; the one that calls never returns.
pub(crate) fn isolate(request: &Request) -> Result<Vec<OwnedFd>, Failure> {
    let descriptors = if request.mode.tier == Tier::Full {
        namespaces::enter()?;
        if let Some(ceilings) = request.ceilings {
            namespaces::limit_tasks(ceilings.tasks).during(Step::LimitTasks)?;
        }
        let scratch = root::switch_to(&request.grants, request.ceilings)?;
        let listeners = namespaces::listen_on_loopback(&request.service_ports)?;
        Vec::from_iter(listeners.into_iter().map(OwnedFd::from).chain(scratch))
    } else {
        prctl::set_child_subreaper(true).during(Step::AdoptOrphans)?;
        Vec::new()
    };
    // Landlock also keeps the command out of this process's memory and descriptors.
    prctl::set_dumpable(false).during(Step::ShieldLauncher)?;
    Ok(descriptors)
}

/// Takes `bytes` of the disk that holds `folder`, for as long as the file is open.
pub(crate) fn set_aside(folder: &Path, bytes: u64) -> io::Result<File> {
    let mut options = File::options();
    options
        .write(true)
        .mode(0o600)
        .custom_flags(libc::O_TMPFILE);
    let file = options.open(folder)?;
    fallocate(&file, FallocateFlags::empty(), 0, bytes.cast_signed())?;
    Ok(file)
}

/// Restricts this process for good, and returns what it should execute.
pub(crate) fn confine(
    request: &Request,
    invocation: &Invocation,
    broker: &UnixStream,
) -> Result<Command, Failure> {
    restrict(request, broker)?;
    Ok(Command::new(&invocation.program))
}

pub(crate) fn rehearse(request: &Request, broker: &UnixStream) -> Result<(), Failure> {
    restrict(request, broker)
}

fn restrict(request: &Request, broker: &UnixStream) -> Result<(), Failure> {
    prctl::set_pdeathsig(Signal::SIGKILL).during(Step::Fork)?;
    capabilities::drop_all().during(Step::DropCapabilities)?;
    landlock::restrict(request)?;
    let mut launcher = vec![getppid()];
    if request.mode.brokered {
        launcher.push(broker::submit(broker, request).during(Step::Seccomp)?);
    }
    seccomp::restrict(request.mode, &launcher).during(Step::Seccomp)
}
