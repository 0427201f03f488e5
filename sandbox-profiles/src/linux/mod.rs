//! Confinement on Linux, in the order in which it happens.

mod broker;
mod capabilities;
mod choice;
mod landlock;
mod mount;
mod namespaces;
mod orphans;
mod root;
pub(crate) mod seccomp;
mod system;

use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use std::process::Command;

use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::getppid;

pub(crate) use self::broker::Broker;
pub(crate) use self::choice::best_mode;
pub(crate) use self::orphans::end_descendants;
pub(crate) use self::system::system_paths;
use crate::error::During;
use crate::wire::{Invocation, Request};
use crate::{Failure, Step, Tier};

/// Prepares the process that will keep the command, and returns the listeners for the caller.
///
/// In the full tier that is a new process, pid 1 of the sandbox; the one that calls never returns.
pub(crate) fn isolate(request: &Request) -> Result<Vec<TcpListener>, Failure> {
    let listeners = if request.mode.tier == Tier::Full {
        namespaces::enter()?;
        root::switch_to(&request.grants)?;
        namespaces::listen_on_loopback(&request.service_ports)?
    } else {
        prctl::set_child_subreaper(true).during(Step::AdoptOrphans)?;
        Vec::new()
    };
    // Landlock also keeps the command out of this process's memory and descriptors.
    prctl::set_dumpable(false).during(Step::ShieldLauncher)?;
    Ok(listeners)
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
        launcher.push(broker::submit(broker, request.mode.tier).during(Step::Seccomp)?);
    }
    seccomp::restrict(request.mode, &launcher).during(Step::Seccomp)
}
