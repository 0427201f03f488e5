//! Confinement on macOS, by `sandbox-exec`. This is type-checked, but has never been run.

mod processes;

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use nix::errno::Errno;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{AccessFlags, Pid, access};

pub use self::processes::processes_under;
pub(crate) use self::processes::{bytes_written, make_expendable, proportional_memory};
use crate::grants::Access;
use crate::limits::Ceilings;
use crate::tier::Mode;
use crate::wire::{Invocation, Request};
use crate::{Error, Failure, Step, Tier, seatbelt};

/// By absolute path, so that no `PATH` can put another program in its place.
const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// Not all of `/System`, under which the user's data is mounted a second time.
const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/System/Library",
    "/System/Cryptexes",
    "/System/Volumes/Preboot/Cryptexes",
    "/Library/Apple",
    "/Library/Developer/CommandLineTools",
    "/Library/Preferences/com.apple.dt.Xcode.plist",
    "/Applications/Xcode.app",
    // `git`, `make` and `python3` in `/usr/bin` lead to the selected Xcode, whatever its name.
    // Older systems keep the selection in the first link, newer ones in the second.
    "/var/db/xcode_select_link",
    "/var/db/xcode_select_link/../Frameworks",
    "/var/db/xcode_select_link/../Info.plist",
    "/var/db/xcode_select_link/../SharedFrameworks",
    "/var/select/developer_dir",
    "/var/select/developer_dir/../Frameworks",
    "/var/select/developer_dir/../Info.plist",
    "/var/select/developer_dir/../SharedFrameworks",
    // Homebrew's programs, but not the databases in its `var` or the servers' settings in its `etc`.
    "/opt/homebrew/Cellar",
    "/opt/homebrew/Frameworks",
    "/opt/homebrew/bin",
    "/opt/homebrew/etc/ca-certificates",
    "/opt/homebrew/etc/gitconfig",
    "/opt/homebrew/etc/openssl@3/cert.pem",
    "/opt/homebrew/etc/openssl@3/openssl.cnf",
    "/opt/homebrew/include",
    "/opt/homebrew/lib",
    "/opt/homebrew/opt",
    "/opt/homebrew/sbin",
    "/opt/homebrew/share",
    "/etc/bashrc",
    "/etc/gitconfig",
    "/etc/group",
    "/etc/hosts",
    "/etc/localtime",
    "/etc/passwd",
    "/etc/paths",
    "/etc/paths.d",
    "/etc/profile",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/cert.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/zprofile",
    "/etc/zshrc",
    "/var/db/dyld",
    "/var/db/timezone",
    "/var/select",
];

pub(crate) fn system_paths(_: Tier) -> impl Iterator<Item = (&'static str, Access)> {
    SYSTEM.iter().map(|&path| (path, Access::Read))
}

pub(crate) fn best_mode(
    rehearse: impl Fn(Mode) -> Result<(), Error>,
) -> Result<(Mode, Option<Failure>), Error> {
    let mode = Mode {
        tier: Tier::Seatbelt,
        abi: 0,
        brokered: false,
    };
    match rehearse(mode) {
        Ok(()) => Ok((mode, None)),
        Err(Error::Setup(failure)) => Err(Error::CannotConfine(failure)),
        Err(other) => Err(other),
    }
}

/// There are no namespaces to enter, so the caller keeps its own listeners.
pub(crate) fn isolate(_: &Request) -> Result<Vec<OwnedFd>, Failure> {
    Ok(Vec::new())
}

/// macOS has none.
#[derive(Debug)]
pub(crate) enum Cgroup {}

impl Cgroup {
    pub fn holding(_: u32, _: Ceilings) -> Option<Self> {
        None
    }

    pub fn kills(&self) -> u64 {
        match *self {}
    }
}

/// macOS cannot make a file without a name.
pub(crate) fn set_aside(_: &Path, _: u64) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The profile judges every call itself, so there is never a broker.
pub(crate) enum Broker {}

impl Broker {
    pub fn attend(_: &Request, _: Pid, _: UnixStream) -> Result<Option<Self>, Failure> {
        Ok(None)
    }

    pub fn serve(&self) {
        match *self {}
    }

    pub fn drain(&self) {
        match *self {}
    }
}

impl AsFd for Broker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match *self {}
    }
}

/// Returns the command that confines itself and then executes the program.
pub(crate) fn confine(
    request: &Request,
    invocation: &Invocation,
    _broker: &UnixStream,
) -> Result<Command, Failure> {
    let program = find_program(invocation)
        .map_err(|errno| Step::Execute(invocation.program.display().to_string()).failed(errno))?;
    Ok(sandbox_exec(request, &program))
}

pub(crate) fn rehearse(request: &Request, _broker: &UnixStream) -> Result<(), Failure> {
    let mut trial = sandbox_exec(request, Path::new("/usr/bin/true"));
    let error = trial.current_dir("/").exec();
    Err(Step::Execute(SANDBOX_EXEC.to_owned()).failed(error))
}

/// macOS has no subreaper, so a process that has left the group is out of reach.
pub(crate) fn end_descendants(command: Pid) {
    let _ = killpg(command, Signal::SIGKILL);
}

fn sandbox_exec(request: &Request, program: &Path) -> Command {
    let mut command = Command::new(SANDBOX_EXEC);
    command.args(seatbelt::arguments(request));
    command.arg("--").arg(program);
    command
}

/// Fails as `execvp` would, since `sandbox-exec` has an exit status of its own for that.
fn find_program(invocation: &Invocation) -> Result<PathBuf, Errno> {
    let program = Path::new(&invocation.program);
    let candidates = if invocation.program.as_encoded_bytes().contains(&b'/') {
        vec![program.to_owned()]
    } else {
        let path = invocation.env.iter().rfind(|(name, _)| name == "PATH");
        let path = path.map_or("/usr/bin:/bin".as_ref(), |(_, value)| value.as_os_str());
        Vec::from_iter(env::split_paths(path).map(|folder| folder.join(program)))
    };
    let mut failure = Errno::ENOENT;
    for candidate in candidates.into_iter().filter(|it| it.exists()) {
        if candidate.is_file() && access(&candidate, AccessFlags::X_OK).is_ok() {
            return Ok(candidate);
        }
        failure = Errno::EACCES;
    }
    Err(failure)
}
