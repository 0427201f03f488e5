//! Who runs an agent: whoever holds the kernel's lock on a file. A kill leaves nothing to clean up.

use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use lnk_agent::{Agent, Report};

const POLL: Duration = Duration::from_millis(10);

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("the agent is already running")]
#[diagnostic(code(conflict), help("stop it first with `lnk agent stop`"))]
struct AlreadyRunning;

pub struct Lock {
    _file: File,
}

impl Lock {
    /// For a process that is to be the agent's supervisor.
    pub async fn claim(agent: &Agent) -> Result<Self, Report> {
        let lock = Self::take(agent).await.map_err(Report::io)?;
        Ok(lock.ok_or(AlreadyRunning)?)
    }

    /// `None` if a supervisor holds it.
    pub async fn take(agent: &Agent) -> io::Result<Option<Self>> {
        fs_err::create_dir_all(agent.private())?;
        let file = File::create(path(agent))?;
        loop {
            if acquired(file.try_lock())? {
                return Ok(Some(Self { _file: file }));
            }
            // Someone who only looks holds it too, but shared and for a moment.
            if Self::is_held(agent)? {
                return Ok(None);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    pub fn is_held(agent: &Agent) -> io::Result<bool> {
        match File::open(path(agent)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            file => Ok(!acquired(file?.try_lock_shared())?),
        }
    }

    /// For a holder that is known to be exiting. Gives up in case another has taken its place.
    pub async fn wait_until_free(agent: &Agent) -> io::Result<()> {
        Self::wait_until(agent, false, Duration::from_secs(2))
            .await
            .map(drop)
    }

    /// For a supervisor that something else is starting. Returns whether it came.
    pub async fn wait_until_held(agent: &Agent) -> io::Result<bool> {
        Self::wait_until(agent, true, Duration::from_secs(30)).await
    }

    async fn wait_until(agent: &Agent, held: bool, patience: Duration) -> io::Result<bool> {
        let began = std::time::Instant::now();
        while Self::is_held(agent)? != held {
            if began.elapsed() > patience {
                return Ok(false);
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(true)
    }
}

fn path(agent: &Agent) -> PathBuf {
    agent.private().join("lock")
}

fn acquired(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
