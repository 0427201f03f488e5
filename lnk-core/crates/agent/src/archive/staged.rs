//! A new agent that is put together out of sight, and then appears whole.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use fs_err as fs;

use crate::scratch::Scratch;
use crate::{Agent, AgentError, Layout, saved};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum StageError {
    #[error("{} already holds files of yours", .0.display())]
    #[diagnostic(
        code(already_exists),
        help("move that folder away, or give the new agent another name")
    )]
    Occupied(PathBuf),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Agent(#[from] AgentError),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

/// Dropping it leaves nothing.
pub struct Staged {
    pub agent: Agent,
    destination: Agent,
    _scratch: Scratch,
}

impl Staged {
    /// An empty folder that can become `destination`.
    pub fn new(layout: &Layout, destination: &Agent) -> Result<Self, StageError> {
        check_vacant(destination)?;
        let scratch = Scratch::new_in(&layout.agents())?;
        let agent = destination.moved_to(&scratch.path().join("agent"));
        fs::create_dir(agent.folder())?;
        fs::set_permissions(agent.folder(), PermissionsExt::from_mode(0o700))?;
        Ok(Self {
            agent,
            destination: destination.clone(),
            _scratch: scratch,
        })
    }

    /// Returns where it saved what an interrupted command had left in the agent's place.
    pub fn put_in_place(self, layout: &Layout) -> Result<Option<PathBuf>, StageError> {
        let Self { destination, .. } = &self;
        check_vacant(destination)?;
        let label = destination.name().as_str();
        let remains = saved::set_aside(layout, destination.folder(), label, &[])?;
        fs::rename(self.agent.folder(), destination.folder())?;
        Ok(remains)
    }
}

/// A folder that Link has never written in is the user's, and may hold a contract.
fn check_vacant(destination: &Agent) -> Result<(), StageError> {
    destination.check_new()?;
    let folder = destination.folder();
    if folder.exists() && !destination.private().exists() && saved::holds_files(folder) {
        return Err(StageError::Occupied(folder.into()));
    }
    Ok(())
}
