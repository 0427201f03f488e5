//! Why a command could not be confined.

use std::path::PathBuf;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// Why a machine cannot confine, or a command did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error(
        "this machine cannot confine programs: Landlock is unavailable \
         (it takes Linux 5.19 or later with Landlock enabled)"
    )]
    NoLandlock(#[source] io::Error),
    #[error(
        "this machine cannot confine programs: its Landlock is too old (it takes Linux 5.19 or later)"
    )]
    OldLandlock,
    #[error(
        "this machine cannot confine programs: namespaces do not work ({why_not_full}), \
         and doing without them takes Linux 6.7 or later (Landlock ABI 4; this is {abi})"
    )]
    NoTier { why_not_full: Failure, abi: u8 },
    #[error("this machine cannot confine programs: {0}")]
    CannotConfine(Failure),
    #[error("cannot grant {}: it must be an absolute path that ends in a name", .0.display())]
    MalformedGrant(PathBuf),
    #[error("cannot grant {}", path.display())]
    UnreachableGrant { path: PathBuf, source: io::Error },
    #[error("cannot grant {}: it is a symbolic link", .0.display())]
    GrantIsLink(PathBuf),
    #[error(
        "cannot grant {}: it leads through {}, a link that the sandbox could redirect",
        path.display(), link.display()
    )]
    GrantThroughWritableLink { path: PathBuf, link: PathBuf },
    #[error(
        "cannot keep {} private: it lies in {}, which every program needs to read",
        private.display(), system.display()
    )]
    PrivateInSystemFolder { private: PathBuf, system: PathBuf },
    #[error("{0:?} is not a single name for a folder under /tmp")]
    MalformedTmpFolder(String),
    #[error("cannot grant {}: it is not a folder of this user's own", .0.display())]
    ForeignTmpFolder(PathBuf),
    #[error("cannot find the port of a service")]
    ServicePort(#[source] io::Error),
    #[error("cannot start the sandbox's launcher, {}", path.display())]
    StartLauncher { path: PathBuf, source: io::Error },
    #[error("the sandbox's launcher did not answer")]
    LostLauncher(#[source] io::Error),
    #[error(transparent)]
    Setup(#[from] Failure),
}

impl Error {
    /// Whether the sandbox itself could not be set up, so that no command was tried.
    pub fn is_about_tier(&self) -> bool {
        matches!(self, Self::Setup(failure) if !matches!(failure.step, Step::Execute(_)))
    }

    /// If the sandbox was set up, why the command's program did not run in it.
    pub fn execution_failure(&self) -> Option<io::ErrorKind> {
        match self {
            Self::Setup(Failure {
                step: Step::Execute(_),
                errno: Some(errno),
                ..
            }) => Some(io::Error::from_raw_os_error(*errno).kind()),
            _ => None,
        }
    }
}

/// A step that failed in the launcher, in a form that can travel back to the caller.
#[derive(Debug, Clone, thiserror::Error, Serialize, Deserialize)]
#[error("cannot {step}: {reason}")]
pub struct Failure {
    /// What the launcher was doing.
    pub step: Step,
    errno: Option<i32>,
    reason: String,
}

/// A step on the way into the sandbox. Paths are for display only.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`Display` documents each variant")]
pub enum Step {
    ReadRequest,
    ResetSignals,
    CreateNamespaces,
    MapUser,
    Fork,
    ShieldLauncher,
    Mount(String),
    SwitchRoot,
    RaiseLoopback,
    Listen(u16),
    LimitTasks,
    AdoptOrphans,
    NewSession,
    EnterFolder(String),
    DropCapabilities,
    Grant(String),
    Landlock,
    Seccomp,
    ReadCommand,
    Execute(String),
    Rehearse,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ReadRequest => write!(f, "read the launcher's request"),
            Self::ResetSignals => write!(f, "reset signals"),
            Self::CreateNamespaces => write!(f, "create namespaces"),
            Self::MapUser => write!(f, "map the user into its namespace"),
            Self::Fork => write!(f, "start a process"),
            Self::ShieldLauncher => write!(f, "shield the launcher"),
            Self::Mount(path) => write!(f, "mount {path}"),
            Self::SwitchRoot => write!(f, "switch to the sandbox's root"),
            Self::RaiseLoopback => write!(f, "bring up the sandbox's loopback"),
            Self::Listen(port) => write!(f, "listen on port {port} in the sandbox"),
            Self::LimitTasks => write!(f, "limit the number of processes"),
            Self::AdoptOrphans => write!(f, "adopt orphaned processes"),
            Self::NewSession => write!(f, "detach from the terminal"),
            Self::EnterFolder(path) => write!(f, "enter {path}"),
            Self::DropCapabilities => write!(f, "drop capabilities"),
            Self::Grant(path) => write!(f, "grant {path}"),
            Self::Landlock => write!(f, "apply Landlock"),
            Self::Seccomp => write!(f, "apply the seccomp filter"),
            Self::ReadCommand => write!(
                f,
                "read a child's memory (kernel.yama.ptrace_scope must be 0 or 1)"
            ),
            Self::Execute(program) => write!(f, "run {program}"),
            Self::Rehearse => write!(f, "finish a trial run"),
        }
    }
}

impl Step {
    pub(crate) fn failed(self, error: impl Into<io::Error>) -> Failure {
        let error = error.into();
        Failure {
            step: self,
            errno: error.raw_os_error(),
            reason: error.to_string(),
        }
    }
}

/// Names the step that a system call belongs to.
pub(crate) trait During<T> {
    fn during(self, step: Step) -> Result<T, Failure>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, step: Step) -> Result<T, Failure> {
        self.map_err(|error| step.failed(error))
    }
}
