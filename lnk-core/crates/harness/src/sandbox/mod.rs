//! Running things in the sandbox, from async code.

mod launch;
mod ports;
mod process;
mod variables;
mod watch;

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use lnk_agent::Layout;
use lnk_agent::text::excerpt;
use sandbox_profiles::{Command, Launcher, Policy, Proxy, Sandbox};
use tokio::io::{AsyncRead, AsyncReadExt};

pub(crate) use self::launch::TMP;
pub use self::launch::{Launch, SandboxedProcess, Servers};
pub use self::ports::{Ports, listen_for_relay};
pub(crate) use self::ports::{listen, port};
pub use self::process::Process;
pub use self::variables::Variables;
use self::watch::{Terms, Told};

/// The hidden first argument that makes `lnk` a sandbox's launcher.
pub const LAUNCHER: &str = "__sandbox";
pub(crate) const SYSTEM_PATH: &str = if cfg!(target_os = "macos") {
    "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin"
} else {
    "/usr/local/bin:/usr/bin:/bin"
};
const MAX_OUTPUT_BYTES: u64 = 16 << 20;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum SandboxError {
    #[error("Link runs nothing unconfined")]
    #[diagnostic(
        code(unsupported),
        help("Link needs Landlock: Linux 5.19 with user namespaces, or Linux 6.7 without")
    )]
    Unavailable(#[source] sandbox_profiles::Error),
    #[error(transparent)]
    #[diagnostic(code(failed))]
    Sandbox(#[from] sandbox_profiles::Error),
    #[error("{} failed ({status}): {stderr}", program.display())]
    #[diagnostic(code(failed))]
    Failed {
        program: PathBuf,
        status: ExitStatus,
        stderr: String,
    },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Share(#[from] lnk_agent::config::ShareError),
    #[error("{} did not finish in time", .0.display())]
    #[diagnostic(code(timed_out))]
    TimedOut(PathBuf),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

/// This machine's sandbox.
#[derive(Debug, Clone)]
pub struct Sandboxer {
    pub sandbox: Sandbox,
    pub layout: Layout,
    terms: Option<Terms>,
    told: Told,
}

impl Sandboxer {
    pub fn probe(layout: &Layout) -> Result<Self, SandboxError> {
        Self::with(layout, Sandbox::probe)
    }

    /// See [`Sandbox::presume`].
    pub fn presume(layout: &Layout) -> Result<Self, SandboxError> {
        Self::with(layout, Sandbox::presume)
    }

    fn with(
        layout: &Layout,
        choose: fn(PathBuf, Vec<OsString>) -> Result<Sandbox, sandbox_profiles::Error>,
    ) -> Result<Self, SandboxError> {
        let sandbox = choose(layout.executable.clone(), vec![LAUNCHER.into()]);
        Ok(Self {
            sandbox: sandbox.map_err(SandboxError::Unavailable)?,
            layout: layout.clone(),
            terms: None,
            told: Told::default(),
        })
    }

    /// For a command whose stdin, stdout and stderr are each a `stream`.
    pub fn launcher(&self, stream: fn() -> Stdio) -> Result<Launcher, SandboxError> {
        Ok(self.sandbox.launcher([stream(), stream(), stream()])?)
    }

    pub(crate) fn spawn(
        &self,
        launcher: Launcher,
        policy: Policy,
        command: Command,
    ) -> Result<(Process, Vec<tokio::net::TcpListener>), SandboxError> {
        let Layout {
            user_home,
            root,
            secrets,
            ..
        } = &self.layout;
        let policy = Policy {
            private: vec![user_home.clone(), root.clone(), secrets.clone()],
            limits: self.terms.as_ref().map(Terms::limits),
            ..policy
        };
        let confined = launcher.spawn(&policy, command)?;
        Ok(Process::adopt(confined, self.terms.clone())?)
    }

    /// Runs a short command with no network, and returns what it printed.
    pub async fn output(
        &self,
        policy: Policy,
        program: &Path,
        args: &[&OsStr],
        home: &Path,
        time_limit: Duration,
    ) -> Result<Vec<u8>, SandboxError> {
        let command = Command {
            program: program.into(),
            args: args.iter().map(OsString::from).collect(),
            env: vec![
                ("PATH".into(), SYSTEM_PATH.into()),
                ("HOME".into(), home.into()),
                ("TMPDIR".into(), home.into()),
            ],
            cwd: home.into(),
            services: Vec::new(),
        };
        let streams = [Stdio::null(), Stdio::piped(), Stdio::piped()];
        let (mut process, _) = self.spawn(self.sandbox.launcher(streams)?, policy, command)?;
        let (stdout, stderr) = (
            read_capped(process.stdout.take()),
            read_capped(process.stderr.take()),
        );
        let ended = tokio::time::timeout(time_limit, async {
            tokio::try_join!(stdout, stderr, process.exited())
        });
        let (stdout, stderr, status) = ended
            .await
            .map_err(|_| SandboxError::TimedOut(program.into()))??;
        if status.success() {
            return Ok(stdout);
        }
        let stderr = excerpt(&String::from_utf8_lossy(&stderr), 1000);
        Err(SandboxError::Failed {
            program: program.into(),
            status,
            stderr,
        })
    }
}

/// The proxy that a sandbox knows by `url`.
pub(crate) fn proxy_at(url: &str) -> Option<Proxy> {
    lnk_net::login::to_proxy(url).map(|(port, authorization)| Proxy {
        port,
        authorization,
    })
}

async fn read_capped(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}
