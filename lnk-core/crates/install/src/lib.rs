//! The Store: harness releases, installed from their pins and shared by every agent.
//!
//! A release is built in a staging folder and renamed into place, so its folder exists only
//! when it is whole. It holds `runtime/` (its own Node or Python) and `app/` (its packages).
//!
//! It must not know an agent, a sandbox or the terminal, and it builds no HTTP client.

mod archive;
mod conda;
mod download;
mod error;
mod executable;
mod files;
mod glibc;
mod installer;
mod npm;
mod pins;
mod program;
mod progress;
mod python;
mod staging;
#[cfg(test)]
mod tests;
mod tool;
mod user_env;

use std::path::PathBuf;

use link_plugin::manifest::HarnessManifest;

pub use self::error::InstallError;
pub use self::executable::pin_executable;
pub use self::files::PinnedFiles;
pub use self::installer::Installer;
use self::pins::Pins;
pub use self::program::{InstalledProgram, ProgramLock, ProgramRecord};

/// A folder of installed releases.
#[derive(Debug, Clone)]
pub struct Store {
    root: PathBuf,
}

impl Store {
    pub fn new(root: PathBuf) -> Store {
        // A runtime has its own path written into its files, so that path must be absolute.
        let root = std::path::absolute(&root).unwrap_or(root);
        Store { root }
    }

    /// `<harness>-<release>-<short digest of this platform's pins>`
    pub fn folder_name(harness: &HarnessManifest) -> Result<String, InstallError> {
        Ok(Pins::of(harness)?.folder_name())
    }

    pub fn release_dir(&self, harness: &HarnessManifest) -> Result<PathBuf, InstallError> {
        Ok(self.root.join(Self::folder_name(harness)?))
    }

    pub fn is_installed(&self, harness: &HarnessManifest) -> Result<bool, InstallError> {
        Ok(fs_err::exists(self.release_dir(harness)?)?)
    }
}
