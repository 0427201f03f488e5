//! Finding the plugin that offers a harness, and installing that harness.

mod added;
mod candidate;
mod catalog;
mod described;
mod packages;
mod printed;
mod reach;
mod signature;
mod source;

use std::env::consts::{ARCH, OS};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use link_plugin::manifest::{HarnessManifest, PROTOCOL};
use lnk_agent::ui::Ui;
use lnk_agent::{Agent, Layout, Name};
use lnk_install::{InstallError, Installer, Store};
use sandbox_profiles::Policy;
use semver::Version;

pub use self::added::Added;
pub use self::candidate::{AddError, Candidate};
pub use self::catalog::Plugin;
pub use self::described::Draft;
pub use self::packages::keep_to_registry;
pub use self::reach::reach;
pub use self::signature::{Key, SignatureError};
pub use self::source::Source;
use crate::sandbox::{SandboxError, Sandboxer};
use crate::update::{self, Releases};

const PREFIX: &str = "lnk-";
const FINISH_TIME: Duration = Duration::from_secs(900);

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum PluginError {
    #[error("no plugin offers a harness named {0}")]
    #[diagnostic(
        code(not_found),
        help("`lnk agent harness list` shows the harnesses, and `lnk plugin add` brings more")
    )]
    NoSuchHarness(Name),
    #[error("{} printed no valid manifest", path.display())]
    #[diagnostic(code(failed))]
    BadManifest {
        path: PathBuf,
        source: serde_json::Error,
    },
    #[error("{} speaks version {protocol} of the plugin contract, and this lnk speaks {PROTOCOL}", path.display())]
    #[diagnostic(
        code(unsupported),
        help("install lnk and its plugins from the same release")
    )]
    OtherProtocol { path: PathBuf, protocol: u32 },
    #[error("{} is version {version}, and the lnk beside it is {}", path.display(), core_version())]
    #[diagnostic(
        code(unsupported),
        help("install lnk and its plugins from the same release")
    )]
    OtherVersion { path: PathBuf, version: Version },
    #[error(
        "version {version} of the plugin {name} does not suit lnk {}",
        core_version()
    )]
    #[diagnostic(
        code(unsupported),
        help(
            "`lnk plugin add` a version that matches {}",
            catalog::suitable_versions()
        )
    )]
    Unsuitable { name: Name, version: Version },
    #[error("cannot read the record of the plugin {name}")]
    #[diagnostic(
        code(damaged),
        help("run `lnk plugin remove {name}`, and add it again")
    )]
    BadRecord { name: Name, source: io::Error },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Install(#[from] InstallError),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

/// A harness, and the plugin that offers it.
#[derive(Debug, Clone)]
pub struct Harness {
    pub plugin: PathBuf,
    pub manifest: HarnessManifest,
    /// The user's file that describes it. The plugin may read that file's folder.
    pub description: Option<PathBuf>,
    /// Whether the plugin has the command `exec`.
    pub executes: bool,
}

impl Harness {
    pub async fn find(
        layout: &Layout,
        sandboxer: &Sandboxer,
        name: &Name,
    ) -> Result<Self, PluginError> {
        let (namesakes, others): (Vec<_>, _) = Plugin::all(layout)?
            .into_iter()
            .partition(|plugin| plugin.name == *name);
        for plugin in namesakes.iter().chain(&others) {
            let offered = match plugin.harnesses(sandboxer).await {
                // Another harness's broken plugin is no reason for this one not to run.
                Err(_) if plugin.name != *name => continue,
                offered => offered?,
            };
            if let Some(harness) = offered
                .into_iter()
                .find(|harness| harness.name() == name.as_str())
            {
                return Ok(harness);
            }
        }
        Err(PluginError::NoSuchHarness(name.clone()))
    }

    /// What each plugin offers.
    pub async fn all(
        layout: &Layout,
        sandboxer: &Sandboxer,
    ) -> io::Result<Vec<Result<Vec<Self>, PluginError>>> {
        let plugins = Plugin::all(layout)?;
        Ok(
            futures::future::join_all(plugins.iter().map(|plugin| plugin.harnesses(sandboxer)))
                .await,
        )
    }

    pub fn name(&self) -> &str {
        &self.manifest.name
    }

    pub fn label(&self) -> String {
        self.manifest.label()
    }

    /// The pinned release's folder: beside `lnk` if it came with that, or else in the Store, whether
    /// or not it is there.
    pub fn pinned(&self, layout: &Layout) -> Result<PathBuf, PluginError> {
        let name = Store::folder_name(&self.manifest)?;
        let bundled = Some(layout.bundled_store().join(&name)).filter(|it| it.exists());
        Ok(bundled.unwrap_or_else(|| layout.store.join(name)))
    }

    /// The same, if it is there.
    pub fn installed(&self, layout: &Layout) -> Result<Option<PathBuf>, PluginError> {
        Ok(Some(self.pinned(layout)?).filter(|release| release.exists()))
    }

    /// The release that an agent runs: the one that it has, until an update has succeeded.
    pub fn in_force(&self, layout: &Layout, agent: &Agent) -> Result<Option<PathBuf>, PluginError> {
        let pinned = self.pinned(layout)?;
        let other = Releases::of(agent, self.name()).other_than(&pinned);
        Ok(other.or(pinned.exists().then_some(pinned)))
    }

    /// The pinned release, if it is installed and the agent has yet to try it.
    pub fn untried_update(
        &self,
        layout: &Layout,
        agent: &Agent,
    ) -> Result<Option<PathBuf>, PluginError> {
        let (releases, pinned) = (Releases::of(agent, self.name()), self.pinned(layout)?);
        let is_due = pinned.exists()
            && releases.other_than(&pinned).is_some()
            && releases.held(&pinned)?.is_none();
        Ok(is_due.then_some(pinned))
    }

    /// Makes this harness go by the name of the release in `folder`, rather than the pinned one's.
    pub fn name_release(&mut self, folder: &Path) {
        self.manifest.release = update::release_name(self.name(), folder);
    }

    /// Returns the pinned release's folder, having installed it if it was not there.
    pub async fn ensure_installed(
        &self,
        sandboxer: &Sandboxer,
        ui: &dyn Ui,
    ) -> Result<PathBuf, PluginError> {
        if let Some(release) = self.installed(&sandboxer.layout)? {
            return Ok(release);
        }
        let finish = async |staged: &Path| {
            // The harness's own code runs here, so it gets a home that goes with the install.
            let home = tempfile::Builder::new()
                .prefix(".home")
                .tempdir_in(staged)?;
            let policy = Policy {
                read: vec![self.plugin.clone()],
                write: vec![staged.into()],
                ..Policy::default()
            };
            let args = ["finish".as_ref(), staged.as_os_str()];
            sandboxer
                .output(policy, &self.plugin, &args, home.path(), FINISH_TIME)
                .await?;
            Ok::<_, SandboxError>(())
        };
        let store = Store::new(sandboxer.layout.store.clone());
        Ok(installer(&store, ui)
            .install(&self.manifest, finish)
            .await?)
    }
}

fn installer<'a>(store: &'a Store, ui: &'a dyn Ui) -> Installer<'a> {
    let client = lnk_net::client::downloader;
    Installer { store, ui, client }
}

fn core_version() -> Version {
    Version::parse(env!("CARGO_PKG_VERSION")).expect("Cargo checked it")
}

/// As manifests and signatures name it.
fn platform() -> String {
    format!("{OS}-{ARCH}")
}
