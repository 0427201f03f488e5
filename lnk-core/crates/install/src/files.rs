//! Single files that are pinned by hash, such as a model's weights.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};

use url::Url;

use crate::download::Downloader;
use crate::pins::plain_name;
use crate::progress::Progress;
use crate::staging::{InstallLock, Staging};
use crate::{InstallError, Installer, Store};

/// The files of one folder on a server.
pub struct PinnedFiles<'a> {
    pub name: &'a str,
    /// Ends in a slash.
    pub base: Url,
    /// Each file's name, and its SHA-256.
    pub files: &'a BTreeMap<String, String>,
}

impl PinnedFiles<'_> {
    /// Named as a release is, so that whatever clears the Store clears this.
    pub fn folder(&self, store: &Store) -> Result<PathBuf, InstallError> {
        let digest = link_plugin::digest(serde_json::json!(self.files).to_string());
        let name = plain_name(self.name)?;
        Ok(store.root.join(format!("{name}-{}", &digest[..12])))
    }
}

impl Installer<'_> {
    /// As [`install`](Self::install), for files that need no unpacking.
    pub async fn install_files<E: Error + Send + Sync + 'static>(
        &self,
        pinned: &PinnedFiles<'_>,
        finish: impl AsyncFnOnce(&Path) -> Result<(), E>,
    ) -> Result<PathBuf, InstallError> {
        let folder = pinned.folder(self.store)?;
        if !fs_err::exists(&folder)? {
            let built = self.build_files(pinned, &folder, finish).await;
            built.map_err(|error| error.name_full_disk(&self.store.root))?;
        }
        Ok(folder)
    }

    async fn build_files<E: Error + Send + Sync + 'static>(
        &self,
        pinned: &PinnedFiles<'_>,
        folder: &Path,
        finish: impl AsyncFnOnce(&Path) -> Result<(), E>,
    ) -> Result<(), InstallError> {
        let progress = Progress::new(self.ui, pinned.name.into());
        let lock = InstallLock::acquire(&self.store.root, pinned.name, &progress).await?;
        if fs_err::exists(folder)? {
            return Ok(());
        }
        let staging = Staging::create(lock, folder).await?;
        progress.step("downloading");
        let downloader = Downloader {
            client: (self.client)().map_err(InstallError::Tls)?,
            progress: &progress,
        };
        for (name, sha256) in pinned.files {
            let url = pinned.base.join(plain_name(name)?);
            let url = url.map_err(|error| InstallError::InvalidPins(error.to_string()))?;
            let path = staging.release().join(name);
            downloader.fetch(&url, sha256, &path).await?;
        }
        progress.step("finishing");
        let finished = finish(&staging.release()).await;
        finished.map_err(|error| InstallError::Finish(error.into()))?;
        staging.commit().await?;
        progress.done();
        Ok(())
    }
}
