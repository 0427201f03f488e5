//! Choosing a program's version, and the hash of everything that it is made of.

use std::collections::BTreeMap;

use link_plugin::manifest::{CondaPackage, Packages, Runtime, package_json};
use link_plugin::runtime;
use lnk_agent::config::{Program, Registry};
use serde::{Deserialize, Serialize};

use super::solver::{self, INSTALL_LOCK};
use crate::npm::Lock;
use crate::pins::{Pins, for_this_platform, platform};
use crate::{InstallError, Installer, python};

/// Text by which micromamba, npm and uv tell that a registry has no such package.
const UNKNOWN_SIGNS: [&str; 3] = [
    "does not exist (perhaps a typo",
    "code E404",
    "not found in the package registry",
];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProgramLock {
    pub version: String,
    platform: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    conda: Vec<CondaPackage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packages: Option<Packages>,
}

impl ProgramLock {
    pub fn is_for_this_platform(&self) -> bool {
        self.platform == platform()
    }

    /// The npm packages that have an install script.
    pub fn scripted_packages(&self) -> Result<Vec<String>, InstallError> {
        match &self.packages {
            Some(Packages::Npm { lock, .. }) => Ok(Lock::parse(lock)?.scripted_packages()),
            _ => Ok(Vec::new()),
        }
    }

    pub(super) fn contents(
        &self,
        program: &Program,
    ) -> Result<(Runtime, Option<&Packages>), InstallError> {
        let packages = self.packages.as_ref();
        let runtime = match (program.registry, packages) {
            (Registry::Conda, None) => Runtime::Conda(self.conda.clone()),
            (Registry::Npm, Some(Packages::Npm { .. })) => {
                for_this_platform("Node", runtime::node())?
            }
            (Registry::Pypi, Some(Packages::Python { .. })) => {
                for_this_platform("Python", runtime::python())?
            }
            (registry, _) => {
                let reason = format!("it is not a lock for {registry}");
                return Err(InstallError::InvalidLock(reason));
            }
        };
        Ok((runtime, packages))
    }
}

impl Installer<'_> {
    /// Asks the program's registry. Nothing of a package is built or run.
    pub async fn lock_program(&self, program: &Program) -> Result<ProgramLock, InstallError> {
        let locked = match program.registry {
            Registry::Conda => self.lock_conda(program).await,
            Registry::Npm => self.lock_npm(program).await,
            Registry::Pypi => self.lock_wheels(program).await,
        };
        locked.map_err(|error| match error {
            InstallError::Tool { source, .. } if tells_of_unknown(&source.to_string(), program) => {
                InstallError::UnknownPackage(program.clone())
            }
            InstallError::InvalidPins(reason) => InstallError::InvalidLock(reason),
            error => error.name_full_disk(&self.store.root),
        })
    }

    async fn lock_conda(&self, program: &Program) -> Result<ProgramLock, InstallError> {
        let conda = solver::solve(self, program).await?;
        let own = conda.iter().find(|package| package.name == program.name);
        let version = own.map(|package| package.version.clone());
        new_lock(program, version, conda, None)
    }

    async fn lock_npm(&self, program: &Program) -> Result<ProgramLock, InstallError> {
        let range = program.version.as_deref().unwrap_or("latest");
        let wanted = Packages::Npm {
            package_json: package_json(&BTreeMap::from([(program.name.clone(), range.into())])),
            lock: String::new(),
        };
        let node = for_this_platform("Node", runtime::node())?;
        let locked = self.lock_on(program, &node, &wanted).await?;
        let version = match &locked {
            Some(Packages::Npm { lock, .. }) => Lock::parse(lock)?.version_of(&program.name),
            _ => None,
        };
        new_lock(program, version, Vec::new(), locked)
    }

    async fn lock_wheels(&self, program: &Program) -> Result<ProgramLock, InstallError> {
        let Program { name, extras, .. } = program;
        let exactly = program.version.as_ref().map(|it| format!("=={it}"));
        let wanted = Packages::Python {
            requirements: format!("{name}{extras}{}\n", exactly.unwrap_or_default()),
        };
        let runtime = for_this_platform("Python", runtime::python())?;
        let locked = self.lock_on(program, &runtime, &wanted).await?;
        let version = match &locked {
            Some(Packages::Python { requirements }) => python::version_in(requirements, name),
            _ => None,
        };
        new_lock(program, version, Vec::new(), locked)
    }

    async fn lock_on(
        &self,
        program: &Program,
        runtime: &Runtime,
        wanted: &Packages,
    ) -> Result<Option<Packages>, InstallError> {
        let pins = Pins {
            name: &folder_label(program),
            release: &format!("from {}", program.registry),
            runtime: Some(runtime),
            packages: Some(wanted),
        };
        self.lock_pins(INSTALL_LOCK, &pins).await
    }
}

fn new_lock(
    program: &Program,
    version: Option<String>,
    conda: Vec<CondaPackage>,
    packages: Option<Packages>,
) -> Result<ProgramLock, InstallError> {
    Ok(ProgramLock {
        version: version.ok_or_else(|| InstallError::UnknownPackage(program.clone()))?,
        platform: platform(),
        conda,
        packages,
    })
}

/// The same words tell of a dependency that is missing, in which case they name that instead.
fn tells_of_unknown(report: &str, program: &Program) -> bool {
    let report = lnk_agent::text::excerpt(report, usize::MAX);
    let is_about_dependency = report.contains("it requires") || report.contains("depends on");
    !is_about_dependency
        && report.contains(program.name.rsplit('/').next().unwrap_or_default())
        && UNKNOWN_SIGNS.iter().any(|sign| report.contains(sign))
}

/// The package's name as part of a folder's.
pub(super) fn folder_label(program: &Program) -> String {
    program.name.trim_start_matches('@').replace('/', "+")
}
