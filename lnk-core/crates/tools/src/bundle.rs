//! The programs behind Link's own abilities, which are installed into the Store at first use.

use std::path::{Path, PathBuf};
use std::time::Duration;

use link_plugin::manifest::{HarnessManifest, Install, ModelNeeds, Packages};
use link_plugin::runtime;
use lnk_agent::Layout;
use lnk_agent::ui::Ui;
use lnk_harness::sandbox::{SandboxError, Sandboxer};
use lnk_install::{InstallError, Installer, Store};
use sandbox_profiles::Policy;

const FINISH_TIME: Duration = Duration::from_secs(300);

/// A runtime and hash-locked packages. Its folder has `runtime/` and `app/`, as a release's does.
pub struct Bundle(HarnessManifest);

impl Bundle {
    pub fn python(name: &str, requirements: &str) -> Self {
        let requirements = requirements.into();
        Self::new(
            name,
            Install {
                runtime: runtime::python(),
                packages: Some(Packages::Python { requirements }),
            },
        )
    }

    pub fn node(name: &str, package_json: &str, lock: &str) -> Self {
        let (package_json, lock) = (package_json.into(), lock.into());
        Self::new(
            name,
            Install {
                runtime: runtime::node(),
                packages: Some(Packages::Npm { package_json, lock }),
            },
        )
    }

    fn new(name: &str, install: Install) -> Self {
        Self(HarnessManifest {
            name: format!("link-{name}"),
            title: name.into(),
            release: env!("CARGO_PKG_VERSION").into(),
            install,
            grants: Default::default(),
            model: ModelNeeds {
                dialects: Vec::new(),
                min_window: 0,
            },
            state_folder: None,
            bundled_skills: None,
            disposable: Vec::new(),
            footprint: Default::default(),
        })
    }

    pub fn is_installed(&self, layout: &Layout) -> Result<bool, InstallError> {
        Store::new(layout.store.clone()).is_installed(&self.0)
    }

    /// Returns its folder, at once if it is there.
    pub async fn install(
        &self,
        sandboxer: &Sandboxer,
        ui: &dyn Ui,
    ) -> Result<PathBuf, InstallError> {
        let store = Store::new(sandboxer.layout.store.clone());
        let finish = async |staged: &Path| -> Result<(), SandboxError> {
            if let Some(Packages::Python { .. }) = self.0.install.packages {
                compile_python_library(sandboxer, staged).await?;
            }
            Ok(())
        };
        installer(&store, ui).install(&self.0, finish).await
    }
}

pub(crate) async fn compile_python_library(
    sandboxer: &Sandboxer,
    staged: &Path,
) -> Result<(), SandboxError> {
    let policy = Policy {
        write: vec![staged.into()],
        ..Policy::default()
    };
    let args = ["-I", "-c", runtime::COMPILE_PYTHON_LIBRARY].map(AsRef::as_ref);
    let python = staged.join(runtime::PYTHON);
    let compile = sandboxer.output(policy, &python, &args, staged, FINISH_TIME);
    compile.await.map(drop)
}

pub(crate) fn installer<'a>(store: &'a Store, ui: &'a dyn Ui) -> Installer<'a> {
    let client = lnk_net::client::downloader;
    Installer { store, ui, client }
}
