//! Who runs an agent: whoever holds the kernel's lock on a file. A kill leaves nothing to clean up.

use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::agent::Agent;

const POLL: Duration = Duration::from_millis(10);

pub struct Lock {
    _file: File,
}

impl Lock {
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
        for _ in 0..200 {
            if !Self::is_held(agent)? {
                break;
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(())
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
