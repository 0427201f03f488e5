//! Which plugins there are, and what each offers.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use link_plugin::manifest::Manifest;
use lnk_agent::{Layout, Name};
use semver::{Comparator, Op, Version};

use super::added::{Added, Record, program_name};
use super::{Harness, PREFIX, PluginError, core_version, printed};
use crate::sandbox::Sandboxer;

#[derive(Debug, Clone)]
pub struct Plugin {
    pub name: Name,
    pub program: PathBuf,
    /// `None` for one that lies beside `lnk`.
    pub added: Option<Added>,
}

impl Plugin {
    /// The plugins in use, those beside `lnk` first.
    pub fn all(layout: &Layout) -> io::Result<Vec<Self>> {
        let mut plugins = Self::beside(layout)?;
        for added in Added::all(layout)? {
            let server = added.description().map(|(by, _)| {
                let server = plugins.iter().find(|plugin| plugin.name == by);
                // If it is missing, that is the error which a start will give.
                server.map_or_else(
                    || layout.executable.with_file_name(program_name(&by)),
                    |server| server.program.clone(),
                )
            });
            let namesake = plugins.iter_mut().find(|plugin| plugin.name == added.name);
            match namesake {
                None => plugins.push(Self {
                    program: server.unwrap_or_else(|| added.program()),
                    ..added.into()
                }),
                Some(beside) if added.updates_namesake() => *beside = added.into(),
                Some(_) => {}
            }
        }
        Ok(plugins)
    }

    /// The plugins that came with `lnk`, and are trusted as it is.
    pub(super) fn beside(layout: &Layout) -> io::Result<Vec<Self>> {
        let mut programs = BTreeMap::new();
        for entry in fs::read_dir(layout.executable.parent().unwrap_or(Path::new("/")))? {
            let entry = entry?;
            let file_name = entry.file_name();
            if let Some(name) = file_name.to_string_lossy().strip_prefix(PREFIX)
                && let Ok(name) = name.parse::<Name>()
                && let Ok(executable) = which::which(entry.path())
            {
                programs.insert(name, fs::canonicalize(executable)?);
            }
        }
        let plugin = |(name, program)| Self {
            name,
            program,
            added: None,
        };
        Ok(programs.into_iter().map(plugin).collect())
    }

    /// An added plugin is not asked again, so it cannot come to want more than the user saw.
    pub async fn manifest(&self, sandboxer: &Sandboxer) -> Result<Manifest, PluginError> {
        if let Some(added) = &self.added {
            let Record {
                manifest,
                described,
                ..
            } = added.record()?;
            // What serves a description is as new as `lnk`.
            if described.is_none() {
                check_suits(&self.name, &manifest.version)?;
                printed::check_protocol(&self.program, &manifest)?;
            }
            return Ok(manifest);
        }
        let manifest = printed::recall(&self.name, &self.program, sandboxer).await?;
        if manifest.version != core_version() {
            return Err(PluginError::OtherVersion {
                path: self.program.clone(),
                version: manifest.version,
            });
        }
        Ok(manifest)
    }

    pub async fn harnesses(&self, sandboxer: &Sandboxer) -> Result<Vec<Harness>, PluginError> {
        let Manifest {
            harnesses: offered,
            executes,
            ..
        } = self.manifest(sandboxer).await?;
        let description = self.added.as_ref().and_then(Added::description);
        let harness = |manifest| Harness {
            plugin: self.program.clone(),
            description: description.clone().map(|(_, file)| file),
            // What serves a description is as new as `lnk`, whatever its record says.
            executes: executes || description.is_some(),
            manifest,
        };
        Ok(offered.into_iter().map(harness).collect())
    }
}

impl From<Added> for Plugin {
    fn from(added: Added) -> Self {
        Self {
            name: added.name.clone(),
            program: added.program(),
            added: Some(added),
        }
    }
}

/// The versions that semver calls compatible with this `lnk`: `^0.1`, or `^2`.
pub(super) fn suitable_versions() -> Comparator {
    let core = core_version();
    Comparator {
        op: Op::Caret,
        major: core.major,
        minor: (core.major == 0).then_some(core.minor),
        patch: None,
        pre: semver::Prerelease::EMPTY,
    }
}

pub(super) fn check_suits(name: &Name, version: &Version) -> Result<(), PluginError> {
    // The comparator admits no pre-release, which `lnk` itself may be.
    if suitable_versions().matches(version) || *version == core_version() {
        return Ok(());
    }
    Err(PluginError::Unsuitable {
        name: name.clone(),
        version: version.clone(),
    })
}
