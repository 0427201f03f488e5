//! A stray's running processes.
//!
//! A name is not enough: a process must also be this user's, outside every sandbox of Link's, and
//! by its own environment use a state folder that was found.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lnk_agent::text::{excerpt, redact};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::LAUNCHER;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getuid};
use serde::Serialize;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use tokio::time::{Instant, sleep};

use super::{StrayError, path};

const POLL: Duration = Duration::from_millis(100);
/// How long a process has to end after each signal.
const GRACE: Duration = Duration::from_secs(15);
/// How long it is watched for, in case something starts it again.
const SETTLE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Serialize)]
pub struct Process {
    pub pid: i32,
    /// The words that it was known by. The rest may hold a token.
    pub command: String,
    #[serde(skip)]
    started: u64,
}

impl Process {
    fn is(&self, other: &Self) -> bool {
        (self.pid, self.started) == (other.pid, other.started)
    }
}

impl std::fmt::Display for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} (pid {})", self.command, self.pid)
    }
}

/// The harness's processes that use one of `states`.
pub fn using(states: &[&Path], harness: &Harness, home: &Path) -> Result<Vec<Process>, StrayError> {
    if states.is_empty() {
        return Ok(Vec::new());
    }
    let footprint = &harness.manifest.footprint;
    let mut system = System::new()?;
    let wanted = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_cmd(UpdateKind::Always)
        .with_user(UpdateKind::Always)
        .with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);

    let is_confined = |process: &sysinfo::Process| {
        std::iter::successors(Some(process), |process| system.process(process.parent()?))
            .take(system.processes().len())
            .any(|process| process.cmd().get(1).is_some_and(|role| role == LAUNCHER))
    };
    let uses_a_state = |process: &sysinfo::Process| {
        let folder = |name: &str| variable(process.environ(), name);
        match footprint
            .state_variables
            .iter()
            .find_map(|name| folder(name))
        {
            Some(chosen) => {
                chosen == home
                    || states.iter().any(|state| {
                        chosen.starts_with(state)
                            || state.canonicalize().is_ok_and(|state| state == chosen)
                    })
            }
            None => folder("HOME").is_some_and(|its_home| its_home == home),
        }
    };
    let stray = |process: &sysinfo::Process| {
        process
            .user_id()
            .filter(|user| ***user == getuid().as_raw())?;
        let command = footprint
            .commands
            .iter()
            .filter(|pattern| footprint.name_in(harness.name(), pattern).is_some())
            .find_map(|pattern| begins_with(process.cmd(), pattern))?;
        (uses_a_state(process) && !is_confined(process)).then(|| Process {
            pid: process.pid().as_u32().cast_signed(),
            command: excerpt(&redact(&command), 200),
            started: process.start_time(),
        })
    };
    let mut found = Vec::from_iter(system.processes().values().filter_map(stray));
    found.sort_by_key(|process| process.pid);
    Ok(found)
}

/// Ends the processes that `find` gives, and fails unless none is left or comes back.
pub async fn end(find: impl Fn() -> Result<Vec<Process>, StrayError>) -> Result<(), StrayError> {
    let first = find()?;
    if first.is_empty() {
        return Ok(());
    }
    let left = || {
        let mut now = find()?;
        now.retain(|process| first.iter().any(|listed| listed.is(process)));
        Ok::<_, StrayError>(now)
    };
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        for process in left()? {
            // One that has just ended is as good; one that cannot be signalled shows below.
            kill(Pid::from_raw(process.pid), signal).ok();
        }
        let deadline = Instant::now() + GRACE;
        while !left()?.is_empty() && Instant::now() < deadline {
            sleep(POLL).await;
        }
    }
    sleep(SETTLE).await;
    find()?.first().map_or(Ok(()), |process| {
        Err(StrayError::StillRunning(process.to_string()))
    })
}

/// The folder that a variable names.
fn variable(environment: &[OsString], name: &str) -> Option<PathBuf> {
    let value = environment
        .iter()
        .find_map(|pair| pair.to_str()?.strip_prefix(name)?.strip_prefix('='));
    let path = Path::new(value.filter(|value| !value.is_empty())?);
    let resolved = path
        .is_absolute()
        .then(|| path.canonicalize().ok())
        .flatten();
    Some(resolved.unwrap_or_else(|| path.into()))
}

/// The first words of `command`, options aside, if they fit `pattern`.
fn begins_with(command: &[OsString], pattern: &str) -> Option<String> {
    let (program, arguments) = command.split_first()?;
    let program = Path::new(program).file_name()?.to_str()?.trim_end();
    let arguments = arguments.iter().filter_map(|word| word.to_str());
    let mut words = std::iter::once(program).chain(arguments.filter(|word| !word.starts_with('-')));
    let fitting = pattern
        .split(' ')
        .map(|part| words.next().filter(|word| path::matches(part, word)));
    Some(fitting.collect::<Option<Vec<_>>>()?.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_only_mentions_the_program_is_not_it() {
        let known = |line: &str| {
            let words = Vec::from_iter(line.split(' ').map(OsString::from));
            ["example", "node */example.mjs"]
                .iter()
                .find_map(|pattern| begins_with(&words, pattern))
        };
        assert_eq!(known("/bin/example run --token x").unwrap(), "example");
        assert_eq!(
            known("/bin/node --heap=1 /a/example.mjs run").unwrap(),
            "node /a/example.mjs"
        );
        for line in [
            "vim example",
            "less /a/example.mjs",
            "node mine.js /a/example.mjs",
            "node",
            "",
        ] {
            assert_eq!(known(line), None, "{line}");
        }
    }
}
