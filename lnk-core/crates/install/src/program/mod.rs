//! The programs that agents are given. Each has a folder like a release's, in `<root>/programs/`.
//!
//! Every sandbox may read that folder, so that a new program needs no restart. They are therefore
//! staged outside it: a staging folder can hold a mirror's credentials.

mod commands;
mod lock;
mod solver;
mod users;

use std::error::Error;
use std::path::Path;

use link_plugin::manifest::Packages;
use lnk_agent::config::Program;

pub use self::lock::ProgramLock;
use self::lock::folder_label;
use self::solver::INSTALL_LOCK;
pub use self::users::{InstalledProgram, ProgramRecord};
use crate::pins::{Pins, plain_name};
use crate::{InstallError, Installer};

impl Installer<'_> {
    /// Installs what `lock` lists, unless it is there. `finish` is as for [`Self::install`].
    ///
    /// The lock may be a stranger's, so the Node or Python that installs it is always Link's own.
    pub async fn install_program<E: Error + Send + Sync + 'static>(
        &self,
        program: &Program,
        lock: &ProgramLock,
        finish: impl AsyncFnOnce(&Path) -> Result<(), E>,
    ) -> Result<InstalledProgram, InstallError> {
        let install = async {
            let (runtime, packages) = lock.contents(program)?;
            let (name, release) = (folder_label(program), lock.version.replace('!', "_"));
            let pins = Pins {
                name: plain_name(&name)?,
                release: plain_name(&release)?,
                runtime: Some(&runtime),
                packages,
            };
            let folder = self.store.programs().join(pins.folder_name());
            if !fs_err::exists(&folder)? {
                fs_err::create_dir_all(self.store.programs())?;
                self.build(INSTALL_LOCK, &pins, &folder, finish).await?;
            }
            let commands = match packages {
                None => commands::of_conda(&folder, &program.name)?,
                Some(Packages::Npm { lock, .. }) => commands::of_npm(lock, &program.name)?,
                Some(Packages::Python { .. }) => commands::of_wheel(&folder, &program.name)?,
            };
            Ok(InstalledProgram {
                version: lock.version.clone(),
                folder,
                commands,
            })
        };
        install.await.map_err(|error| match error {
            InstallError::InvalidPins(reason) => InstallError::InvalidLock(reason),
            error => error.name_full_disk(&self.store.root),
        })
    }
}
