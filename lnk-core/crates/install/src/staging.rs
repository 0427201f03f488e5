//! The transaction around an install: lock, build aside, flush, rename.
//!
//! ```text
//! <root>/.<harness>.lock               never removed, so that everyone locks the same file
//! <root>/.<harness>.staging/release/   becomes the release's folder
//! <root>/.<harness>.staging/scratch/   downloads, caches and settings; private
//! ```

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lnk_agent::sync::unblock;
use lnk_agent::untrusted::remove_tree;

use super::progress::Progress;

const LOCK_RETRY: Duration = Duration::from_millis(100);

/// The sole right to install a harness. The kernel takes it back when its holders die.
pub(super) struct InstallLock {
    file: File,
    store: PathBuf,
    staging_dir: PathBuf,
}

impl InstallLock {
    pub async fn acquire(store: &Path, harness: &str, progress: &Progress<'_>) -> io::Result<Self> {
        fs_err::create_dir_all(store)?;
        let file = fs_err::OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .open(store.join(format!(".{harness}.lock")))?
            .into_file();
        if !try_lock(&file)? {
            progress.step("waiting for another install to finish");
            // Polled, because a thread blocked in `lock` could not be cancelled.
            while !try_lock(&file)? {
                tokio::time::sleep(LOCK_RETRY).await;
            }
        }
        Ok(InstallLock {
            file,
            store: store.to_owned(),
            staging_dir: store.join(format!(".{harness}.staging")),
        })
    }
}

fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// A release being built. Dropping it removes whatever was not committed.
pub(super) struct Staging {
    lock: InstallLock,
    destination: PathBuf,
}

impl Staging {
    /// Clears what a killed install left, and makes the folders afresh.
    pub async fn create(lock: InstallLock, destination: &Path) -> io::Result<Self> {
        let destination = destination.to_owned();
        let staging = Staging { lock, destination };
        unblock(move || {
            remove_tree(&staging.lock.staging_dir)?;
            fs_err::create_dir_all(staging.release())?;
            DirBuilder::new().mode(0o700).create(staging.scratch())?;
            Ok(staging)
        })
        .await
    }

    pub fn release(&self) -> PathBuf {
        self.lock.staging_dir.join("release")
    }

    pub fn runtime(&self) -> PathBuf {
        self.release().join("runtime")
    }

    /// Where the runtime will be once committed.
    pub fn final_runtime(&self) -> PathBuf {
        self.destination.join("runtime")
    }

    pub fn app(&self) -> PathBuf {
        self.release().join("app")
    }

    pub fn scratch(&self) -> PathBuf {
        self.lock.staging_dir.join("scratch")
    }

    /// A handle that keeps the lock held for as long as any process has it open.
    pub fn share_lock(&self) -> io::Result<File> {
        self.lock.file.try_clone()
    }

    pub async fn clear_scratch(&self) -> io::Result<()> {
        let scratch = self.scratch();
        unblock(move || remove_tree(&scratch)).await
    }

    /// Flushes first: a power cut must not leave a release's name over empty files.
    pub async fn commit(self) -> io::Result<()> {
        unblock(move || {
            let store = fs_err::File::open(&self.lock.store)?;
            flush_file_system(store.file())?;
            fs_err::rename(self.release(), &self.destination)?;
            store.sync_all()
        })
        .await
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if let Err(error) = remove_tree(&self.lock.staging_dir) {
            tracing::debug!(%error, "staging is left for the next install to clear");
        }
    }
}

/// One call, where syncing each of a release's files would take tens of thousands.
#[cfg(target_os = "linux")]
fn flush_file_system(dir: &File) -> io::Result<()> {
    Ok(nix::unistd::syncfs(dir)?)
}

#[cfg(not(target_os = "linux"))]
fn flush_file_system(dir: &File) -> io::Result<()> {
    nix::unistd::sync();
    // On macOS only this empties the drive's own cache.
    dir.sync_all()
}
