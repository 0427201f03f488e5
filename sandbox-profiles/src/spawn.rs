//! The caller's side of a launcher: starting it, and giving it a command.

use std::ffi::OsString;
use std::io;
use std::net::TcpListener;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Stdio};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::unistd::setsid;

use crate::grants::Grants;
use crate::tier::Mode;
use crate::wire::{self, Invocation, Reply, Request};
use crate::{Error, Lifeline, Limits, Policy, Step, Tier, Watchdog, platform};

/// A command to confine. It inherits nothing that is not listed here.
#[derive(Debug)]
pub struct Command {
    /// A bare name is looked up in the `PATH` of `env`.
    pub program: OsString,
    /// The arguments after the program's name.
    pub args: Vec<OsString>,
    /// The whole environment.
    pub env: Vec<(OsString, OsString)>,
    /// The working folder.
    pub cwd: PathBuf,
    /// Listeners on the host's 127.0.0.1. The command may connect to exactly these ports.
    pub services: Vec<TcpListener>,
}

/// A command running in its sandbox.
#[derive(Debug)]
pub struct Confined {
    /// The launcher. It exits once every descendant is gone, with the command's status, or with
    /// 128 plus the number of the signal that ended it. It ignores signals: use `lifeline`.
    pub child: Child,
    /// The listeners to accept on, with the order and ports of [`Command::services`]. In the full
    /// tier they are new sockets, bound inside, so set options such as non-blocking on these.
    pub services: Vec<TcpListener>,
    /// Carries signals to the command, and kills it when dropped.
    pub lifeline: Lifeline,
    /// For the caller to run, if the policy has limits.
    pub watchdog: Option<Watchdog>,
}

/// A process that waits for the one command that it will confine. Dropping it ends it.
#[derive(Debug)]
pub struct Launcher {
    mode: Mode,
    /// Dropped before `process`, which leaves once this is closed.
    control: UnixStream,
    process: Reaped,
}

impl Launcher {
    pub(crate) fn start(
        program: &Path,
        args: &[OsString],
        mode: Mode,
        streams: [Stdio; 3],
    ) -> Result<Self, Error> {
        let (child, control) = execute(program, args, streams).map_err(|source| {
            let path = program.into();
            Error::StartLauncher { path, source }
        })?;
        Ok(Self {
            mode,
            control,
            process: Reaped(Some(child)),
        })
    }

    /// Starts `command` under `policy`, and blocks until it has been executed.
    pub fn spawn(self, policy: &Policy, command: Command) -> Result<Confined, Error> {
        let service_ports = command
            .services
            .iter()
            .map(|listener| Ok(listener.local_addr()?.port()))
            .collect::<io::Result<_>>()
            .map_err(Error::ServicePort)?;
        let request = Request {
            service_ports,
            invocation: Some(Invocation {
                program: command.program,
                args: command.args,
                env: command.env,
                cwd: command.cwd,
            }),
            ..self.request(policy)?
        };
        self.launch(&request, policy.limits.clone(), command.services)
    }

    /// Goes through the whole setup, with no command to execute.
    pub(crate) fn rehearse(self) -> Result<(), Error> {
        let request = self.request(&Policy::default())?;
        let mut trial = self.launch(&request, None, Vec::new())?;
        let status = trial.child.wait().map_err(Error::LostLauncher)?;
        if !status.success() {
            let ending = io::Error::other(status.to_string());
            return Err(Step::Rehearse.failed(ending).into());
        }
        Ok(())
    }

    fn request(&self, policy: &Policy) -> Result<Request, Error> {
        let mode = self.mode;
        Ok(Request {
            mode,
            grants: Grants::resolve(platform::system_paths(mode.tier), policy, mode.tier)?,
            own_ports: policy.own_ports.clone(),
            service_ports: Vec::new(),
            proxy: policy.proxy.clone().filter(|_| mode.forwards()),
            ceilings: policy.limits.as_ref().map(Limits::ceilings),
            invocation: None,
        })
    }

    fn launch(
        self,
        request: &Request,
        limits: Option<Limits>,
        services: Vec<TcpListener>,
    ) -> Result<Confined, Error> {
        let mut child = self.process.keep();
        let (id, tier) = (child.id(), request.mode.tier);
        let ceilings = request.ceilings;
        let cgroup = ceilings.and_then(|ceilings| platform::Cgroup::holding(id, ceilings));
        match negotiate(self.control, request, services) {
            Ok((lifeline, services, scratch)) => Ok(Confined {
                watchdog: limits.map(|limits| Watchdog::new(id, tier, limits, scratch, cgroup)),
                child,
                services,
                lifeline,
            }),
            Err(error) => {
                // Its socket is closed, so it is leaving; the error says more than its status.
                let _ = child.wait();
                Err(error)
            }
        }
    }
}

/// A child that is waited for when it is dropped, so that it leaves no zombie.
#[derive(Debug)]
struct Reaped(Option<Child>);

impl Reaped {
    fn keep(mut self) -> Child {
        self.0.take().expect("only this and `drop` take it")
    }
}

impl Drop for Reaped {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.wait();
        }
    }
}

fn execute(
    program: &Path,
    args: &[OsString],
    [stdin, stdout, stderr]: [Stdio; 3],
) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = process::Command::new(program);
    command
        .args(args)
        .env_clear()
        .env(wire::CONTROL_VARIABLE, theirs.as_raw_fd().to_string())
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr);
    let prepare = move || {
        // Out of reach of a Ctrl-C that is meant for the caller.
        setsid()?;
        fcntl(&theirs, FcntlArg::F_SETFD(FdFlag::empty()))?;
        Ok(())
    };
    // SAFETY: `prepare` makes two async-signal-safe calls and does not allocate.
    unsafe { command.pre_exec(prepare) };
    Ok((command.spawn()?, ours))
}

/// Returns the lifeline, the listeners to accept on, and the scratch folders.
fn negotiate(
    control: UnixStream,
    request: &Request,
    mut services: Vec<TcpListener>,
) -> Result<(Lifeline, Vec<TcpListener>, Vec<OwnedFd>), Error> {
    wire::send(&control, request).map_err(Error::LostLauncher)?;
    wire::receive::<Reply>(&control).map_err(Error::LostLauncher)??;
    let receive = || wire::receive_descriptor(&control).map_err(Error::LostLauncher);
    let mut scratch = Vec::new();
    if request.mode.tier == Tier::Full {
        for service in &mut services {
            *service = receive()?.into();
        }
        for _ in wire::SCRATCH_FOLDERS {
            scratch.push(receive()?);
        }
    }
    let lifeline = Lifeline::new(control).map_err(Error::LostLauncher)?;
    Ok((lifeline, services, scratch))
}

#[cfg(test)]
mod tests {
    use nix::errno::Errno;
    use nix::sys::signal::kill;
    use nix::unistd::Pid;

    use super::*;

    #[test]
    fn a_launcher_that_gets_no_command_leaves_no_process() {
        let mode = Mode {
            tier: Tier::Full,
            abi: 1,
            brokered: false,
        };
        let wait = format!("read -u ${}", wire::CONTROL_VARIABLE);
        let streams = [Stdio::null(), Stdio::null(), Stdio::null()];
        let args = ["-c".into(), wait.into()];
        let launcher = Launcher::start(Path::new("/bin/bash"), &args, mode, streams).unwrap();
        let id = launcher.process.0.as_ref().unwrap().id();

        drop(launcher);

        assert_eq!(
            kill(Pid::from_raw(id.cast_signed()), None),
            Err(Errno::ESRCH)
        );
    }
}
