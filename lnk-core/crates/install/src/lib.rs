//! The Store: harness releases, installed from their pins and shared by every agent.
//!
//! A release is built in a staging folder and renamed into place, so its folder exists only
//! when it is whole. It holds `runtime/` (its own Node or Python) and `app/` (its packages).

mod archive;
mod conda;
mod download;
mod error;
mod lock;
mod npm;
mod pins;
mod progress;
mod python;
mod staging;
#[cfg(test)]
mod tests;
mod tool;
mod user_env;

use std::error::Error;
use std::path::{Path, PathBuf};

use link_plugin::manifest::{HarnessManifest, Packages, Runtime};

pub use self::error::InstallError;
use self::pins::Pins;
use self::progress::Progress;
use self::staging::{InstallLock, Staging};
use self::user_env::UserEnv;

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

    /// `<root>/<harness>-<release>-<short digest of this platform's pins>`
    pub fn release_dir(&self, harness: &HarnessManifest) -> Result<PathBuf, InstallError> {
        Ok(self.root.join(Pins::of(harness)?.folder_name()))
    }

    pub fn is_installed(&self, harness: &HarnessManifest) -> Result<bool, InstallError> {
        Ok(fs_err::exists(self.release_dir(harness)?)?)
    }

    /// Returns the release's folder: at once, with no network and no write, if it is there.
    ///
    /// `finish` gets the staged folder before it is renamed into place. Nothing is installed if
    /// it fails, or if this future is dropped.
    pub async fn install<E: Error + Send + Sync + 'static>(
        &self,
        harness: &HarnessManifest,
        finish: impl AsyncFnOnce(&Path) -> Result<(), E>,
    ) -> Result<PathBuf, InstallError> {
        let pins = Pins::of(harness)?;
        let release_dir = self.root.join(pins.folder_name());
        if !fs_err::exists(&release_dir)? {
            self.build(&pins, &release_dir, finish)
                .await
                .map_err(|error| error.name_full_disk(&self.root))?;
        }
        Ok(release_dir)
    }

    async fn build<E: Error + Send + Sync + 'static>(
        &self,
        pins: &Pins<'_>,
        release_dir: &Path,
        finish: impl AsyncFnOnce(&Path) -> Result<(), E>,
    ) -> Result<(), InstallError> {
        let progress = Progress::new(format!("{} {}", pins.name, pins.release));
        let lock = InstallLock::acquire(&self.root, pins.name, &progress).await?;
        // The install that held the lock may have been of this very release.
        if fs_err::exists(release_dir)? {
            return Ok(());
        }

        let staging = Staging::create(lock, release_dir).await?;
        let user = UserEnv::of_this_process();
        if let Some(runtime) = pins.runtime {
            install_runtime(runtime, &staging, &user, &progress).await?;
        }
        if let Some(packages) = pins.packages {
            progress.step("installing its packages");
            install_packages(packages, &staging, &user).await?;
        }
        // Scratch can hold a mirror's credentials, so it goes before the harness's code runs.
        staging.clear_scratch().await?;

        progress.step("finishing");
        finish(&staging.release())
            .await
            .map_err(|error| InstallError::Finish(error.into()))?;
        staging.commit().await?;
        progress.done();
        Ok(())
    }
}

async fn install_runtime(
    runtime: &Runtime,
    staging: &Staging,
    user: &UserEnv,
    progress: &Progress,
) -> Result<(), InstallError> {
    progress.step("downloading its runtime");
    match runtime {
        Runtime::Conda(packages) => conda::install(packages, staging, user, progress).await,
        Runtime::Archive { url, sha256 } => archive::install(url, sha256, staging, progress).await,
    }
}

async fn install_packages(
    packages: &Packages,
    staging: &Staging,
    user: &UserEnv,
) -> Result<(), InstallError> {
    match packages {
        Packages::Npm { package_json, lock } => {
            npm::install(package_json, lock, staging, user).await
        }
        Packages::Python { requirements } => python::install(requirements, staging, user).await,
    }
}

/// Runs long file work off the async threads.
async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> std::io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
