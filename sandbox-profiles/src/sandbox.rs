//! The caller's side: probing the machine and starting launchers.

use std::ffi::OsString;
use std::io;
use std::net::TcpListener;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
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
    /// Descriptor 0.
    pub stdin: Stdio,
    /// Descriptor 1.
    pub stdout: Stdio,
    /// Descriptor 2.
    pub stderr: Stdio,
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

/// A way of confining commands that has been seen to work on this machine.
#[derive(Debug, Clone)]
pub struct Sandbox {
    launcher: Launcher,
    mode: Mode,
    why_not_full: Option<String>,
}

impl Sandbox {
    /// Picks the best tier by going through its whole setup in a throwaway process.
    ///
    /// Running `launcher` with `args` must end in a call of [`launcher_main`](crate::launcher_main).
    pub fn probe(launcher: PathBuf, args: Vec<OsString>) -> Result<Sandbox, Error> {
        let launcher = Launcher {
            program: launcher,
            args,
        };
        let (mode, why_not_full) = platform::best_mode(|mode| launcher.rehearse(mode))?;
        Ok(Self {
            launcher,
            mode,
            why_not_full: why_not_full.map(|failure| failure.to_string()),
        })
    }

    /// The best tier that the kernel could have, untried. If a command then fails with an error
    /// that [is about the tier](Error::is_about_tier), [`probe`](Self::probe) says what does work.
    pub fn presume(launcher: PathBuf, args: Vec<OsString>) -> Result<Sandbox, Error> {
        let (mode, _) = platform::best_mode(|_| Ok(()))?;
        Ok(Self {
            launcher: Launcher {
                program: launcher,
                args,
            },
            mode,
            why_not_full: None,
        })
    }

    /// The tier that every command gets. A later failure is an error, never a weaker tier.
    pub fn tier(&self) -> Tier {
        self.mode.tier
    }

    /// In the basic tier, the step of the full tier that failed.
    pub fn why_not_full(&self) -> Option<&str> {
        self.why_not_full.as_deref()
    }

    /// Whether a program that knows nothing of proxies reaches other hosts by [`Policy::proxy`].
    pub fn forwards(&self) -> bool {
        self.mode.forwards()
    }

    /// One sentence for each thing that stays open on this machine.
    pub fn gaps(&self) -> Vec<&'static str> {
        self.mode.gaps()
    }

    /// Starts `command` under `policy`, and blocks until it has been executed.
    pub fn spawn(&self, policy: &Policy, command: Command) -> Result<Confined, Error> {
        let service_ports = command
            .services
            .iter()
            .map(|listener| Ok(listener.local_addr()?.port()))
            .collect::<io::Result<_>>()
            .map_err(Error::ServicePort)?;
        let request = Request {
            mode: self.mode,
            grants: Grants::resolve(platform::system_paths(self.tier()), policy, self.tier())?,
            own_ports: policy.own_ports.clone(),
            service_ports,
            proxy: policy.proxy.clone().filter(|_| self.forwards()),
            ceilings: policy.limits.as_ref().map(Limits::ceilings),
            invocation: Some(Invocation {
                program: command.program,
                args: command.args,
                env: command.env,
                cwd: command.cwd,
            }),
        };
        let streams = [command.stdin, command.stdout, command.stderr];
        let limits = policy.limits.clone();
        self.launcher
            .launch(&request, limits, streams, command.services)
    }
}

#[derive(Debug, Clone)]
struct Launcher {
    program: PathBuf,
    args: Vec<OsString>,
}

impl Launcher {
    fn rehearse(&self, mode: Mode) -> Result<(), Error> {
        let system = platform::system_paths(mode.tier);
        let request = Request {
            mode,
            grants: Grants::resolve(system, &Policy::default(), mode.tier)?,
            own_ports: Vec::new(),
            service_ports: Vec::new(),
            proxy: None,
            ceilings: None,
            invocation: None,
        };
        let streams = [Stdio::null(), Stdio::null(), Stdio::null()];
        let mut trial = self.launch(&request, None, streams, Vec::new())?;
        let status = trial.child.wait().map_err(Error::LostLauncher)?;
        if !status.success() {
            let ending = io::Error::other(status.to_string());
            return Err(Step::Rehearse.failed(ending).into());
        }
        Ok(())
    }

    fn launch(
        &self,
        request: &Request,
        limits: Option<Limits>,
        streams: [Stdio; 3],
        services: Vec<TcpListener>,
    ) -> Result<Confined, Error> {
        let (mut child, control) = self.start(streams).map_err(|source| Error::StartLauncher {
            path: self.program.clone(),
            source,
        })?;
        let (id, tier) = (child.id(), request.mode.tier);
        let ceilings = request.ceilings;
        let cgroup = ceilings.and_then(|ceilings| platform::Cgroup::holding(id, ceilings));
        match negotiate(control, request, services) {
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

    fn start(&self, [stdin, stdout, stderr]: [Stdio; 3]) -> io::Result<(Child, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = process::Command::new(&self.program);
        command
            .args(&self.args)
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
