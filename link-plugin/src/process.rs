//! The processes that a plugin starts.

use std::io;
use std::process::{ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::process::{Child, Command};
use tokio::sync::watch;

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("cannot run {what}")]
    Spawn {
        what: &'static str,
        source: io::Error,
    },
    #[error("{what} failed ({status})")]
    Failed {
        what: &'static str,
        status: ExitStatus,
    },
}

/// Runs a command to its end. Its output goes to the log, since stdout carries ACP.
pub async fn run(what: &'static str, command: &mut Command) -> Result<(), RunError> {
    let status = command
        .stdin(Stdio::null())
        .stdout(io::stderr())
        .kill_on_drop(true)
        .status()
        .await;
    match status.map_err(|source| RunError::Spawn { what, source })? {
        status if status.success() => Ok(()),
        status => Err(RunError::Failed { what, status }),
    }
}

#[derive(Default)]
enum Life {
    #[default]
    NotStarted,
    Running(Pid),
    Ended(Result<ExitStatus, io::ErrorKind>),
}

/// A long-lived child that several tasks can wait for, even before it exists.
#[derive(Default)]
pub struct Watched(watch::Sender<Life>);

impl Watched {
    pub fn watch(&self, mut child: Child) {
        if let Some(pid) = child.id() {
            self.0
                .send_replace(Life::Running(Pid::from_raw(pid.cast_signed())));
        }
        let life = self.0.clone();
        tokio::spawn(async move {
            let status = child.wait().await;
            life.send_replace(Life::Ended(status.map_err(|error| error.kind())));
        });
    }

    pub fn is_running(&self) -> bool {
        self.pid().is_some()
    }

    pub async fn exited(&self) -> io::Result<ExitStatus> {
        let mut life = self.0.subscribe();
        loop {
            if let Life::Ended(status) = *life.borrow_and_update() {
                return Ok(status?);
            }
            life.changed().await.map_err(io::Error::other)?;
        }
    }

    /// Asks the child to end, and waits until it has.
    pub async fn terminate(&self) {
        if self
            .pid()
            .is_some_and(|pid| kill(pid, Signal::SIGTERM).is_ok())
        {
            self.exited().await.ok();
        }
    }

    fn pid(&self) -> Option<Pid> {
        match *self.0.borrow() {
            Life::Running(pid) => Some(pid),
            Life::NotStarted | Life::Ended(_) => None,
        }
    }
}
