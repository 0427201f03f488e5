//! Choosing the versions and hashes of a user's packages. Only metadata is read: nothing of a
//! package is built or run.

use link_plugin::manifest::{HarnessManifest, Packages};

use super::pins::Pins;
use super::progress::Progress;
use super::staging::{InstallLock, Staging};
use super::user_env::UserEnv;
use super::{InstallError, Store, install_runtime, npm, python};

impl Store {
    /// Locks what the harness's `packages` only ask for. That runs its runtime's package manager,
    /// so the runtime must be one that Link trusts.
    pub async fn lock(&self, harness: &HarnessManifest) -> Result<Option<Packages>, InstallError> {
        let pins = Pins::of(harness)?;
        let Some((runtime, wanted)) = pins.runtime.zip(pins.packages) else {
            return Ok(None);
        };
        let progress = Progress::new(format!("{} {}", pins.name, pins.release));
        let lock = InstallLock::acquire(&self.root, pins.name, &progress).await?;
        // It is never committed.
        let staging = Staging::create(lock, &self.root.join(pins.folder_name())).await?;
        let user = UserEnv::of_this_process();
        install_runtime(runtime, &staging, &user, &progress).await?;
        progress.step("locking its packages");
        let locked = match wanted {
            Packages::Npm { package_json, .. } => npm::lock(package_json, &staging, &user).await,
            Packages::Python { requirements } => python::lock(requirements, &staging, &user).await,
        };
        locked.map(Some)
    }
}
