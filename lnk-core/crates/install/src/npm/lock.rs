//! What a `package-lock.json` promises to install.

use std::collections::{BTreeMap, BTreeSet};
use std::env::consts::{ARCH, OS};

use serde::Deserialize;

use crate::InstallError;

/// The key of the project itself.
const ROOT: &str = "";

#[derive(Deserialize)]
pub(crate) struct Lock {
    /// By folder, such as `node_modules/a/node_modules/b`.
    packages: BTreeMap<String, Package>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Package {
    version: Option<String>,
    bin: BTreeMap<String, String>,
    has_install_script: bool,
    integrity: Option<String>,
    resolved: Option<String>,
    in_bundle: bool,
    os: Vec<String>,
    cpu: Vec<String>,
    libc: Vec<String>,
    dependencies: BTreeMap<String, String>,
    optional_dependencies: BTreeMap<String, String>,
    peer_dependencies: BTreeMap<String, String>,
}

/// A platform in npm's names.
pub(super) struct Platform {
    os: &'static str,
    cpu: &'static str,
    libc: Option<&'static str>,
}

impl Platform {
    pub fn current() -> Self {
        Platform {
            os: if OS == "macos" { "darwin" } else { OS },
            cpu: match ARCH {
                "x86_64" => "x64",
                "aarch64" => "arm64",
                other => other,
            },
            // Both conda-forge and Node's makers build for glibc.
            libc: (OS == "linux").then_some("glibc"),
        }
    }
}

impl Lock {
    /// Accepts only hashed registry packages: a Git or folder dependency can run its scripts.
    pub fn parse(json: &str) -> Result<Self, InstallError> {
        let lock: Lock = serde_json::from_str(json)
            .map_err(|error| InstallError::InvalidPins(format!("package-lock.json: {error}")))?;
        for (folder, package) in &lock.packages {
            let is_inside = folder.starts_with("node_modules/")
                && folder.split('/').all(|segment| segment != "..");
            if folder != ROOT && !(is_inside && package.is_pinned()) {
                return Err(InstallError::InvalidPins(format!(
                    "{folder:?} must be a registry package with a hash and no address"
                )));
            }
        }
        Ok(lock)
    }

    /// The folders that a whole install on `platform` has.
    pub(super) fn folders_for(&self, platform: &Platform) -> BTreeSet<&str> {
        let mut folders = BTreeSet::new();
        let mut pending = Vec::from_iter(self.packages.get_key_value(ROOT));
        while let Some((dependent, package)) = pending.pop() {
            for name in package.needs() {
                if let Some((folder, needed)) = self.resolve(dependent, name)
                    && needed.runs_on(platform)
                    && folders.insert(folder.as_str())
                {
                    pending.push((folder, needed));
                }
            }
        }
        folders
    }

    pub fn version_of(&self, name: &str) -> Option<String> {
        self.resolve(ROOT, name)?.1.version.clone()
    }

    pub fn commands_of(&self, name: &str) -> Vec<String> {
        let package = self.resolve(ROOT, name).into_iter();
        Vec::from_iter(package.flat_map(|(_, it)| it.bin.keys().cloned()))
    }

    /// The names of this platform's packages that have an install script.
    pub fn scripted_packages(&self) -> Vec<String> {
        let folders = self.folders_for(&Platform::current()).into_iter();
        let scripted = folders.filter(|folder| self.packages[*folder].has_install_script);
        let names = scripted.filter_map(|folder| Some(folder.rsplit_once("node_modules/")?.1));
        Vec::from_iter(BTreeSet::from_iter(names.map(String::from)))
    }

    /// Finds `name` as Node does: in the nearest `node_modules` at or above `dependent`.
    fn resolve(&self, dependent: &str, name: &str) -> Option<(&String, &Package)> {
        std::path::Path::new(dependent).ancestors().find_map(|dir| {
            let folder = dir.join("node_modules").join(name);
            self.packages.get_key_value(folder.to_str()?)
        })
    }
}

impl Package {
    /// A bundled package is covered by the hash of the one that carries it.
    fn is_pinned(&self) -> bool {
        self.resolved.is_none() && (self.integrity.is_some() || self.in_bundle)
    }

    fn needs(&self) -> impl Iterator<Item = &String> {
        [
            &self.dependencies,
            &self.optional_dependencies,
            &self.peer_dependencies,
        ]
        .into_iter()
        .flat_map(BTreeMap::keys)
    }

    fn runs_on(&self, platform: &Platform) -> bool {
        admits(&self.os, platform.os)
            && admits(&self.cpu, platform.cpu)
            && (self.libc.is_empty() || platform.libc.is_some_and(|libc| admits(&self.libc, libc)))
    }
}

/// A list names the values that it admits, or with `!` the ones that it bars.
fn admits(list: &[String], value: &str) -> bool {
    let is_barred = list
        .iter()
        .any(|item| item.strip_prefix('!') == Some(value));
    let is_named = list.iter().any(|item| item == value || item == "any");
    !is_barred && (is_named || list.iter().all(|item| item.starts_with('!')))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse(packages: Value) -> Result<Lock, InstallError> {
        Lock::parse(&json!({ "packages": packages }).to_string())
    }

    #[test]
    fn expects_the_optional_packages_of_one_platform() {
        let lock = parse(json!({
            "": {"dependencies": {"app": "1"}},
            "node_modules/app": {
                "integrity": "x",
                "dependencies": {"nested": "2"},
                "optionalDependencies": {"@n/gnu": "1", "@n/musl": "1", "mac": "1", "unix": "1"},
            },
            "node_modules/app/node_modules/nested": {"inBundle": true},
            "node_modules/@n/gnu": {"integrity": "x", "os": ["linux"], "libc": ["glibc"]},
            "node_modules/@n/musl": {"integrity": "x", "os": ["linux"], "libc": ["musl"]},
            "node_modules/mac": {"integrity": "x", "os": ["darwin"], "dependencies": {"for-mac": "1"}},
            "node_modules/for-mac": {"integrity": "x"},
            "node_modules/unix": {"integrity": "x", "os": ["!win32"]},
        }))
        .unwrap();
        let linux = Platform {
            os: "linux",
            cpu: "x64",
            libc: Some("glibc"),
        };

        assert_eq!(
            Vec::from_iter(lock.folders_for(&linux)),
            [
                "node_modules/@n/gnu",
                "node_modules/app",
                "node_modules/app/node_modules/nested",
                "node_modules/unix",
            ]
        );
    }

    #[test]
    fn refuses_what_is_not_a_hashed_registry_package() {
        for packages in [
            json!({"node_modules/a": {}}),
            json!({"node_modules/a": {"integrity": "x", "resolved": "file:../a"}}),
            json!({"node_modules/../../a": {"integrity": "x"}}),
        ] {
            assert!(matches!(parse(packages), Err(InstallError::InvalidPins(_))));
        }
    }
}
