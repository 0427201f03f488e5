//! A plugin on its way in: checked and staged, and waiting for the user's yes.

use std::io;
use std::path::PathBuf;

use link_plugin::manifest::{HarnessManifest, Manifest, Runtime};
use link_plugin::runtime;
use lnk_agent::text::excerpt;
use lnk_agent::{Layout, Name, unpack};
use lnk_install::Store;
use semver::Version;

use super::added::{Added, Record, Staging, program_name};
use super::catalog::{Plugin, check_suits};
use super::packages::keep_to_registry;
use super::signature::{Key, SignatureError};
use super::source::{Source, SourceError};
use super::{PluginError, core_version, platform, printed};
use crate::sandbox::Sandboxer;

const MAX_UNPACKED_BYTES: u64 = 512 << 20;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum AddError {
    #[error("{name} {offered} is older than the installed {installed}")]
    #[diagnostic(
        code(conflict),
        help("to go back on purpose, remove the installed one first")
    )]
    Older {
        name: Name,
        offered: Version,
        installed: Version,
    },
    #[error("the installed plugin {0} was not signed with this key")]
    #[diagnostic(
        code(denied),
        help("to change whom you trust, run `lnk plugin remove {0}` first")
    )]
    OtherSigner(Name),
    #[error("the plugin {0} lies beside lnk, and only the release key can update it")]
    #[diagnostic(code(denied))]
    Bundled(Name),
    #[error("cannot unpack the plugin's archive")]
    #[diagnostic(code(damaged))]
    Unpack(#[source] io::Error),
    #[error("the plugin is signed as version {signed}, and says that it is {stated}")]
    #[diagnostic(code(invalid))]
    Mislabelled { signed: Version, stated: Version },
    #[error("the plugin offers no harness")]
    #[diagnostic(code(invalid))]
    Empty,
    #[error("the harness {harness} is offered by the plugin {plugin} already")]
    #[diagnostic(
        code(already_exists),
        help("`lnk plugin list` shows where that one is")
    )]
    Taken { harness: String, plugin: Name },
    #[error("{0} would install its packages with a runtime that Link does not know")]
    #[diagnostic(
        code(denied),
        help(
            "a package manager runs outside the sandbox, so its maker must pin the very runtime \
         that Link pins, or bring the packages inside its own runtime archive"
        )
    )]
    UnknownRuntime(String),
    #[error("{0} asks for a copy of a file on this machine")]
    #[diagnostic(
        code(denied),
        help("only a manifest of your own may name a program that you have")
    )]
    LocalRuntime(String),
    #[error("{harness} could install packages from outside their registry, by {part:?}")]
    #[diagnostic(code(denied), help("its maker must lock registry packages only"))]
    OffRegistry { harness: String, part: String },
    #[error("{}: {reason}", file.display())]
    #[diagnostic(code(invalid))]
    BadDescription { file: PathBuf, reason: String },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Source(#[from] SourceError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Signature(#[from] SignatureError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Plugin(#[from] PluginError),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

pub struct Candidate {
    pub name: Name,
    pub record: Record,
    staging: Staging,
}

impl Candidate {
    /// Nothing is unpacked or run until the signature, and all that it says, has passed.
    pub async fn from_archive(
        layout: &Layout,
        sandboxer: &Sandboxer,
        source: &Source,
        key: Key,
    ) -> Result<Self, AddError> {
        let (archive, signature) = source.fetch().await?;
        let claim = key.verify(&archive, &signature)?;
        claim.check_file_name(&source.file_name())?;
        check_suits(&claim.name, &claim.version)?;
        let staging = Staging::create(layout)?;
        check_succession(layout, &claim.name, &claim.version, Some(&key))?;

        let program = staging.folder().join(program_name(&claim.name));
        unpack::program(&archive[..], &program, MAX_UNPACKED_BYTES).map_err(AddError::Unpack)?;
        let manifest = printed::ask(&program, sandboxer).await?;
        if manifest.version != claim.version {
            return Err(AddError::Mislabelled {
                signed: claim.version,
                stated: manifest.version,
            });
        }
        if let Some(harness) = manifest.harnesses.iter().find(|it| has_local_runtime(it)) {
            return Err(AddError::LocalRuntime(excerpt(&harness.name, 100)));
        }
        let record = Record {
            key: Some(key),
            manifest,
            described: None,
        };
        Self::vet(layout, sandboxer, claim.name, record, staging).await
    }

    /// What any plugin must pass, wherever it came from.
    pub(super) async fn vet(
        layout: &Layout,
        sandboxer: &Sandboxer,
        name: Name,
        mut record: Record,
        staging: Staging,
    ) -> Result<Self, AddError> {
        if record.manifest.harnesses.is_empty() {
            return Err(AddError::Empty);
        }
        check_names_are_free(layout, sandboxer, &name, &record.manifest).await?;
        for harness in &mut record.manifest.harnesses {
            let store = Store::new(layout.store.clone());
            store.release_dir(harness).map_err(PluginError::from)?;
            // The record holds only what was checked, and that is this machine's runtime.
            harness.install.runtime.retain(|key, _| *key == platform());
        }
        if !record.is_official() {
            let known = known_runtimes(layout, sandboxer).await?;
            for harness in &mut record.manifest.harnesses {
                vet_install(harness, &known)?;
            }
        }
        Ok(Self {
            name,
            record,
            staging,
        })
    }

    pub fn install(self, layout: &Layout) -> io::Result<Added> {
        self.staging.commit(layout, &self.name, &self.record)
    }
}

/// A plugin gives way only to one from the same signer, and never to an older one.
pub(super) fn check_succession(
    layout: &Layout,
    name: &Name,
    offered: &Version,
    key: Option<&Key>,
) -> Result<(), AddError> {
    let mut installed = None;
    let beside = Plugin::beside(layout)?;
    if beside.iter().any(|plugin| plugin.name == *name) {
        if !key.is_some_and(Key::is_release) {
            return Err(AddError::Bundled(name.clone()));
        }
        installed = Some(core_version());
    }
    if let Some(added) = Added::find(layout, name) {
        let record = added.record()?;
        if record.key.as_ref() != key {
            return Err(AddError::OtherSigner(name.clone()));
        }
        installed = installed.max(Some(record.manifest.version));
    }
    match installed {
        Some(installed) if *offered < installed => Err(AddError::Older {
            name: name.clone(),
            offered: offered.clone(),
            installed,
        }),
        _ => Ok(()),
    }
}

/// A harness's name is the way to its home in each agent, and to its releases in the Store.
async fn check_names_are_free(
    layout: &Layout,
    sandboxer: &Sandboxer,
    name: &Name,
    manifest: &Manifest,
) -> Result<(), AddError> {
    let others = Plugin::all(layout)?;
    for plugin in others.into_iter().filter(|plugin| plugin.name != *name) {
        // A plugin that is broken for now still holds its own name.
        let theirs = plugin.harnesses(sandboxer).await.unwrap_or_default();
        let names = theirs.iter().map(|harness| harness.name());
        // Some file systems ignore case.
        let is_wanted = |taken: &&str| {
            let mut wanted = manifest.harnesses.iter();
            wanted.any(|harness| harness.name.eq_ignore_ascii_case(taken))
        };
        let taken = names.chain([plugin.name.as_str()]).find(is_wanted);
        if let Some(harness) = taken {
            return Err(AddError::Taken {
                harness: harness.into(),
                plugin: plugin.name.clone(),
            });
        }
    }
    Ok(())
}

pub(super) fn has_local_runtime(harness: &HarnessManifest) -> bool {
    let mut runtimes = harness.install.runtime.values();
    runtimes.any(|runtime| matches!(runtime, Runtime::Executable { .. }))
}

/// Link's own Node and Python for this machine, and what the plugins beside `lnk` pin.
async fn known_runtimes(layout: &Layout, sandboxer: &Sandboxer) -> io::Result<Vec<Runtime>> {
    let own = [runtime::node(), runtime::python()].into_iter();
    let mut known = Vec::from_iter(own.filter_map(|mut pins| pins.remove(&platform())));
    for plugin in Plugin::beside(layout)? {
        for mut harness in plugin.harnesses(sandboxer).await.unwrap_or_default() {
            known.extend(harness.manifest.install.runtime.remove(&platform()));
        }
    }
    Ok(known)
}

/// Packages are installed by the runtime's own npm or uv, outside the sandbox. Being from
/// conda-forge is not enough for that: anyone can publish there, and any package can bring a
/// `bin/node`. Without packages a runtime is only unpacked, and so may be anything.
fn vet_install(harness: &mut HarnessManifest, known: &[Runtime]) -> Result<(), AddError> {
    let Some(packages) = &mut harness.install.packages else {
        return Ok(());
    };
    let mut runtimes = harness.install.runtime.values();
    if !runtimes.all(|runtime| known.contains(runtime)) {
        return Err(AddError::UnknownRuntime(harness.name.clone()));
    }
    keep_to_registry(packages).map_err(|part| off_registry(&harness.name, &part))
}

pub(super) fn off_registry(harness: &str, part: &str) -> AddError {
    AddError::OffRegistry {
        harness: harness.into(),
        part: excerpt(part, 200),
    }
}
