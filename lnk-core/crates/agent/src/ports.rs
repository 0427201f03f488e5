//! Keeping the dashboard's ports apart from the agents'.
//!
//! A browser trusts a page by its address. An agent's page can leave a service worker there, and an
//! old tab of the dashboard still sends there what is typed, so a port never changes sides.

use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;

use fs_err as fs;

use crate::Layout;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Side {
    Dashboard,
    Agent,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum PortError {
    #[error("an agent's page has been at port {0}, and may have left code in your browser")]
    #[diagnostic(
        code(denied),
        help("choose another with --port PORT, or leave that out")
    )]
    IsAgents(u16),
    #[error("your browser knows port {0} as that of `lnk web`")]
    #[diagnostic(code(denied), help("choose another with --as PORT"))]
    IsDashboards(u16),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

/// An empty file for each port that a side has used.
#[derive(Debug, Clone)]
pub struct PortRegistry {
    folder: PathBuf,
}

/// No sandbox can reach the port until this is dropped.
pub struct DashboardPort {
    _lock: File,
}

impl PortRegistry {
    pub fn of(layout: &Layout) -> Self {
        Self {
            folder: layout.ports(),
        }
    }

    pub fn claim_for_dashboard(&self, port: u16) -> Result<DashboardPort, PortError> {
        if self.path(Side::Agent, port).exists() {
            return Err(PortError::IsAgents(port));
        }
        let lock = self.mark(Side::Dashboard, port)?;
        lock.lock()?;
        Ok(DashboardPort { _lock: lock })
    }

    pub fn claim_for_agent(&self, port: u16) -> Result<(), PortError> {
        if self.path(Side::Dashboard, port).exists() {
            return Err(PortError::IsDashboards(port));
        }
        self.mark(Side::Agent, port)?;
        Ok(())
    }

    /// Whether a dashboard listens on the port now.
    pub fn has_dashboard(&self, port: u16) -> io::Result<bool> {
        let lock = match File::open(self.path(Side::Dashboard, port)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            opened => opened?,
        };
        match lock.try_lock_shared() {
            Ok(()) => Ok(false),
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn mark(&self, side: Side, port: u16) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        fs::File::create(self.path(side, port)).map(File::from)
    }

    fn path(&self, side: Side, port: u16) -> PathBuf {
        self.folder.join(format!("{side}-{port}"))
    }
}
