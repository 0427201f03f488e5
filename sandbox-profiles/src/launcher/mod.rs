//! The launcher: a process that confines one command and stays to clean up. It has one thread for
//! as long as it forks.

mod inheritance;
mod keeper;
pub(crate) mod process;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::exit;

use nix::sys::signal::SigSet;
use nix::unistd::{ForkResult, setsid};

use self::keeper::Running;
use crate::error::During;
use crate::platform::Broker;
use crate::wire::{self, Reply, Request};
use crate::{Failure, Step, platform};

/// The status when no command ran, as `env` and `timeout` use it.
pub(crate) const LAUNCH_FAILED: i32 = 125;

/// Serves the [`Sandbox`](crate::Sandbox) that started this process, then exits.
///
/// Call it first thing in a fresh, single-threaded process: it closes descriptors and forks.
pub fn launcher_main() -> ! {
    let control = inheritance::keep_only_control().unwrap_or_else(|error| {
        eprintln!("error: this is the sandbox's launcher, which cannot be run by hand: {error}");
        exit(LAUNCH_FAILED)
    });
    // A send fails only if the caller has gone. The keeper notices that, so it is ignored here.
    match launch(&control) {
        Ok((command, descriptors)) => {
            let _ = announce(&control, descriptors);
            exit(keeper::keep(&command, &control))
        }
        Err(failure) => {
            let _ = wire::send(&control, &Reply::Err(failure));
            exit(LAUNCH_FAILED)
        }
    }
}

fn launch(control: &UnixStream) -> Result<(Running, Vec<OwnedFd>), Failure> {
    let request = wire::receive(control).during(Step::ReadRequest)?;
    inheritance::reset_signals();
    keeper::prepare_signals().during(Step::ResetSignals)?;
    let descriptors = platform::isolate(&request)?;
    Ok((start_command(&request)?, descriptors))
}

fn announce(control: &UnixStream, descriptors: Vec<OwnedFd>) -> io::Result<()> {
    wire::send(control, &Reply::Ok(()))?;
    descriptors
        .into_iter()
        .try_for_each(|descriptor| wire::send_descriptor(control, descriptor))
}

/// Forks the command, which reports a failure over a socket that a successful `exec` closes.
fn start_command(request: &Request) -> Result<Running, Failure> {
    let (handover, to_broker) = UnixStream::pair().during(Step::Fork)?;
    let (outcome, report) = UnixStream::pair().during(Step::Fork)?;
    let ForkResult::Parent { child } = process::fork_handing_over_streams()? else {
        drop(handover);
        let Err(failure) = become_command(request, &to_broker) else {
            exit(0)
        };
        let _ = wire::send(&report, &failure);
        exit(LAUNCH_FAILED)
    };
    drop((report, to_broker));
    let broker = Broker::attend(request, child, handover);
    match (wire::receive(&outcome), broker) {
        (Ok(failure), _) | (_, Err(failure)) => {
            process::wait_for(child);
            Err(failure)
        }
        (Err(_closed), Ok(broker)) => Ok(Running { pid: child, broker }),
    }
}

/// Returns only on failure, or from a probe that had nothing to execute.
fn become_command(request: &Request, broker: &UnixStream) -> Result<(), Failure> {
    setsid().during(Step::NewSession)?;
    let unblocked = SigSet::empty().thread_set_mask();
    unblocked.during(Step::ResetSignals)?;
    let Some(invocation) = &request.invocation else {
        return platform::rehearse(request, broker);
    };

    let cwd = &invocation.cwd;
    std::env::set_current_dir(cwd).during(Step::EnterFolder(cwd.display().to_string()))?;
    let error = platform::confine(request, invocation, broker)?
        .args(&invocation.args)
        .env_clear()
        .envs(invocation.env.iter().cloned())
        .exec();
    Err(Step::Execute(invocation.program.display().to_string()).failed(error))
}
