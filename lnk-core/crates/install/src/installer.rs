//! The steps of installing a release, and of locking its packages.

use std::error::Error;
use std::path::{Path, PathBuf};

use link_plugin::manifest::{HarnessManifest, Packages, Runtime};
use lnk_agent::ui::Ui;

use crate::download::Downloader;
use crate::pins::Pins;
use crate::progress::Progress;
use crate::staging::{InstallLock, Staging};
use crate::user_env::UserEnv;
use crate::{InstallError, Store, archive, conda, executable, glibc, npm, python};

/// Adds releases to a Store.
pub struct Installer<'a> {
    pub store: &'a Store,
    pub ui: &'a dyn Ui,
    /// Called only when there is something to download. The client must give up on a stalled
    /// download, and must not decompress, since a hash is of the compressed bytes.
    pub client: fn() -> reqwest::Result<reqwest::Client>,
}

impl Installer<'_> {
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
        // A Store may have been filled on another machine.
        glibc::require_loader(&pins)?;
        let release_dir = self.store.root.join(pins.folder_name());
        if !fs_err::exists(&release_dir)? {
            self.build(pins.name, &pins, &release_dir, finish)
                .await
                .map_err(|error| error.name_full_disk(&self.store.root))?;
        }
        Ok(release_dir)
    }

    /// Chooses versions and hashes for what the harness's `packages` only ask for. Nothing of a
    /// package is built or run, but its runtime's package manager is, so Link must trust that.
    pub async fn lock(&self, harness: &HarnessManifest) -> Result<Option<Packages>, InstallError> {
        let pins = Pins::of(harness)?;
        self.lock_pins(pins.name, &pins).await
    }

    /// `lock_name` is as for [`Self::build`].
    pub(crate) async fn lock_pins(
        &self,
        lock_name: &str,
        pins: &Pins<'_>,
    ) -> Result<Option<Packages>, InstallError> {
        let Some((runtime, wanted)) = pins.runtime.zip(pins.packages) else {
            return Ok(None);
        };
        let (lock, progress) = self.begin(lock_name, pins).await?;
        // It is never committed.
        let staging = Staging::create(lock, &self.store.root.join(pins.folder_name())).await?;
        let user = UserEnv::of_this_process();
        self.install_runtime(runtime, &staging, &user, &progress)
            .await?;
        progress.step("locking its packages");
        let locked = match wanted {
            Packages::Npm { package_json, .. } => npm::lock(package_json, &staging, &user).await,
            Packages::Python { requirements } => python::lock(requirements, &staging, &user).await,
        };
        locked.map(Some)
    }

    async fn begin(
        &self,
        lock_name: &str,
        pins: &Pins<'_>,
    ) -> Result<(InstallLock, Progress<'_>), InstallError> {
        glibc::require(pins).await?;
        let progress = Progress::new(self.ui, format!("{} {}", pins.name, pins.release));
        let lock = InstallLock::acquire(&self.store.root, lock_name, &progress).await?;
        Ok((lock, progress))
    }

    /// Installs with the same `lock_name` take turns.
    pub(crate) async fn build<E: Error + Send + Sync + 'static>(
        &self,
        lock_name: &str,
        pins: &Pins<'_>,
        release_dir: &Path,
        finish: impl AsyncFnOnce(&Path) -> Result<(), E>,
    ) -> Result<(), InstallError> {
        let (lock, progress) = self.begin(lock_name, pins).await?;
        // The install that held the lock may have been of this very release.
        if fs_err::exists(release_dir)? {
            return Ok(());
        }

        let staging = Staging::create(lock, release_dir).await?;
        let user = UserEnv::of_this_process();
        if let Some(runtime) = pins.runtime {
            self.install_runtime(runtime, &staging, &user, &progress)
                .await?;
        }
        if let Some(packages) = pins.packages {
            progress.step("installing its packages");
            match packages {
                Packages::Npm { package_json, lock } => {
                    npm::install(package_json, lock, &staging, &user).await?
                }
                Packages::Python { requirements } => {
                    python::install(requirements, &staging, &user).await?
                }
            }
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

    async fn install_runtime(
        &self,
        runtime: &Runtime,
        staging: &Staging,
        user: &UserEnv,
        progress: &Progress<'_>,
    ) -> Result<(), InstallError> {
        let downloader = || {
            progress.step("downloading");
            let client = (self.client)().map_err(InstallError::Tls);
            client.map(|client| Downloader { client, progress })
        };
        match runtime {
            Runtime::Conda(packages) => {
                conda::install(packages, staging, user, &downloader()?).await
            }
            Runtime::Archive { url, sha256 } => {
                archive::install(url, sha256, staging, &downloader()?).await
            }
            Runtime::Executable { name, path, sha256 } => {
                progress.step("copying");
                executable::install(name, path, sha256, staging).await
            }
        }
    }
}
