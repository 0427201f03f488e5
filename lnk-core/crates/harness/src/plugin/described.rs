//! A harness that the user describes in a file, which only a plugin beside `lnk` can read.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use fs_err as fs;
use link_plugin::asp::RelativeName;
use link_plugin::manifest::{Description, Manifest, Packages, Runtime, Wanted, package_json};
use lnk_agent::ui::Ui;
use lnk_agent::{Layout, Name};
use lnk_install::{Store, pin_executable};
use sandbox_profiles::Policy;

use super::added::{Described, FILES, Record, Staging};
use super::candidate::{AddError, Candidate, check_succession, has_local_runtime, off_registry};
use super::packages::keep_to_registry;
use super::{Harness, Plugin, PluginError, installer, platform};
use crate::sandbox::{SandboxError, Sandboxer};

const DESCRIBE_TIME: Duration = Duration::from_secs(30);
const MAX_BYTES: u64 = 256 << 20;

/// A described harness that is staged and checked, but not yet locked.
pub struct Draft {
    pub candidate: Candidate,
    pub description: Description,
    /// The plugin that serves it.
    server: PathBuf,
}

impl Draft {
    /// `None` if no plugin takes files with this one's extension.
    pub async fn read(
        layout: &Layout,
        sandboxer: &Sandboxer,
        file: &Path,
    ) -> Result<Option<Self>, AddError> {
        let Some((plugin, manifest)) = reader_of(layout, sandboxer, file).await? else {
            return Ok(None);
        };
        let mistake = |reason: &str| AddError::BadDescription {
            file: file.into(),
            reason: reason.into(),
        };
        let staging = Staging::create(layout)?;
        let mut copier = Copier {
            from: file.parent().unwrap_or(file),
            to: staging.folder().join(FILES),
            room: MAX_BYTES,
        };
        let file_name = RelativeName::new(file.file_name().unwrap_or_default().to_string_lossy())
            .map_err(io::Error::other)?;
        let copy = copier.copy(&file_name)?;
        let description = match describe(sandboxer, &plugin.program, &copy).await {
            Err(PluginError::Sandbox(SandboxError::Failed { stderr, .. })) => {
                return Err(mistake(stderr.trim_start_matches("error: ")));
            }
            description => description?,
        };
        for name in description.files.iter().filter(|name| **name != file_name) {
            // Otherwise a stranger's description could ask for the `.env` or `.ssh/` beside it.
            if name.as_str().split('/').any(|part| part.starts_with('.')) {
                return Err(mistake(&format!("it asks for the hidden file {name}")));
            }
            copier.copy(name)?;
        }

        let mut harness = description.harness.clone();
        let name = harness
            .name
            .parse::<Name>()
            .map_err(|error| mistake(&error.to_string()))?;
        harness.install.packages = description
            .wanted
            .as_ref()
            .map(unlocked)
            .transpose()
            .map_err(|part| off_registry(name.as_str(), &part))?;
        if let Some(program) = &description.program {
            let runtime = pin_program(layout, copier.from, program).await;
            let runtime =
                runtime.map_err(|error| mistake(&format!("cannot pin {program:?}: {error}")))?;
            harness.install.runtime = [(platform(), runtime)].into();
        }
        check_succession(layout, &name, &manifest.version, None)?;
        let record = Record {
            key: None,
            manifest: Manifest {
                harnesses: vec![harness],
                describes: Vec::new(),
                ..manifest
            },
            described: Some(Described {
                by: plugin.name,
                file: file_name,
            }),
        };
        let candidate = Candidate::vet(layout, sandboxer, name, record, staging).await?;
        Ok(Some(Self {
            candidate,
            description,
            server: plugin.program,
        }))
    }

    /// Resolves the packages that it names to exact versions and hashes. A program of the user's
    /// is installed now, since the original may be replaced before the first start.
    pub async fn lock(self, sandboxer: &Sandboxer, ui: &dyn Ui) -> Result<Candidate, AddError> {
        let store = Store::new(sandboxer.layout.store.clone());
        let mut candidate = self.candidate;
        for harness in &mut candidate.record.manifest.harnesses {
            let locked = installer(&store, ui).lock(harness).await;
            harness.install.packages = locked.map_err(PluginError::from)?;
            if let Some(packages) = &mut harness.install.packages {
                keep_to_registry(packages)
                    .map_err(|part| off_registry(candidate.name.as_str(), &part))?;
            }
            if has_local_runtime(harness) {
                let harness = Harness {
                    plugin: self.server.clone(),
                    manifest: harness.clone(),
                    description: None,
                    executes: true,
                };
                harness.ensure_installed(sandboxer, ui).await?;
            }
        }
        Ok(candidate)
    }
}

/// `program` is a name on the user's `PATH`, or a path, which may be relative to `folder`.
async fn pin_program(layout: &Layout, folder: &Path, program: &str) -> io::Result<Runtime> {
    let in_home = program
        .strip_prefix("~/")
        .map(|it| layout.user_home.join(it));
    let wanted = in_home.unwrap_or_else(|| program.into());
    let folder = std::path::absolute(folder.join("."))?;
    let found = which::which_in(wanted, env::var_os("PATH"), folder).map_err(|_| {
        io::Error::other(match program.contains('/') {
            true => "it is not an executable file",
            false => "it is not on your PATH",
        })
    })?;
    pin_executable(&found).await
}

async fn reader_of(
    layout: &Layout,
    sandboxer: &Sandboxer,
    file: &Path,
) -> io::Result<Option<(Plugin, Manifest)>> {
    for plugin in Plugin::beside(layout)? {
        if let Ok(manifest) = plugin.manifest(sandboxer).await
            && manifest
                .describes
                .iter()
                .any(|taken| file.extension() == Some(taken.as_ref()))
        {
            return Ok(Some((plugin, manifest)));
        }
    }
    Ok(None)
}

async fn describe(
    sandboxer: &Sandboxer,
    program: &Path,
    file: &Path,
) -> Result<Description, PluginError> {
    let policy = Policy {
        read: vec![program.into(), file.into()],
        ..Policy::default()
    };
    let args = ["describe".as_ref(), file.as_os_str()];
    let printed = sandboxer
        .output(policy, program, &args, Path::new("/"), DESCRIBE_TIME)
        .await?;
    serde_json::from_slice(&printed).map_err(|source| PluginError::BadManifest {
        path: program.into(),
        source,
    })
}

/// In the shape in which any plugin's packages are checked. The error is a line that is no package.
fn unlocked(wanted: &Wanted) -> Result<Packages, String> {
    Ok(match wanted {
        Wanted::Npm(packages) => Packages::Npm {
            package_json: package_json(packages),
            lock: r#"{"lockfileVersion": 3}"#.into(),
        },
        Wanted::Python(packages) => {
            let requirements = packages.join("\n");
            // An option could allow a build, and `.` names a folder.
            if let Some(line) = requirements
                .lines()
                .find(|line| !line.starts_with(char::is_alphanumeric))
            {
                return Err(line.into());
            }
            Packages::Python { requirements }
        }
    })
}

struct Copier<'a> {
    from: &'a Path,
    to: PathBuf,
    room: u64,
}

impl Copier<'_> {
    /// Copies a regular file that no link leads to, and returns the copy.
    fn copy(&mut self, name: &RelativeName) -> io::Result<PathBuf> {
        let (file, copy) = (self.from.join(name), self.to.join(name));
        let refusal = |reason| io::Error::other(format!("{} {reason}", file.display()));
        let metadata = fs::symlink_metadata(&file)?;
        if !metadata.is_file()
            || fs::canonicalize(&file)? != fs::canonicalize(self.from.join("."))?.join(name)
        {
            return Err(refusal("is a link, or not a file"));
        }
        self.room = self
            .room
            .checked_sub(metadata.len())
            .ok_or_else(|| refusal("takes the files past the limit of 256 MiB"))?;
        fs::create_dir_all(copy.parent().unwrap_or(&self.to))?;
        fs::copy(&file, &copy)?;
        Ok(copy)
    }
}
