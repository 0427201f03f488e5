//! The harnesses that come with Link.

use link_plugin::manifest::{HarnessManifest, Packages, Wanted, package_json};

use crate::recipe::{Error, Recipe};

pub struct Shipped {
    pub name: &'static str,
    manifest: &'static str,
    lock: &'static str,
    /// The name and text of each of the manifest's `files`.
    pub files: &'static [(&'static str, &'static str)],
}

macro_rules! shipped {
    ($name:literal, $lock:literal $(, $file:literal)*) => {
        Shipped {
            name: $name,
            manifest: include_str!(concat!("../harnesses/", $name, "/harness.toml")),
            lock: include_str!(concat!("../harnesses/", $name, "/", $lock)),
            files: &[$(($file, include_str!(concat!("../harnesses/", $name, "/", $file)))),*],
        }
    };
}

pub const ALL: &[Shipped] = &[
    shipped!(
        "claude-code",
        "package-lock.json",
        "tasks.cjs",
        "window.cjs"
    ),
    shipped!("codex", "package-lock.json"),
    shipped!("nanobot", "requirements.txt", "adapter.py"),
    shipped!(
        "opencode",
        "package-lock.json",
        "start.mjs",
        "variables.mjs"
    ),
];

impl Shipped {
    pub fn recipe(&self) -> Result<Recipe, Error> {
        Recipe::parse(self.manifest)
    }

    pub fn harness(&self) -> Result<HarnessManifest, Error> {
        let described = self.recipe()?.describe();
        let mut harness = described.harness;
        harness.install.packages = described.wanted.map(|wanted| match wanted {
            Wanted::Npm(packages) => Packages::Npm {
                package_json: package_json(&packages),
                lock: self.lock.into(),
            },
            Wanted::Python(_) => Packages::Python {
                requirements: self.lock.into(),
            },
        });
        Ok(harness)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn each_lock_is_of_what_its_manifest_asks_for() {
        for shipped in ALL {
            let described = shipped.recipe().unwrap().describe();
            assert_eq!(described.harness.name, shipped.name);
            let files = described.files.iter().map(|file| file.as_str());
            assert!(files.eq(shipped.files.iter().map(|(name, _)| *name)));
            match described.wanted.unwrap() {
                Wanted::Npm(packages) => {
                    let lock: Value = serde_json::from_str(shipped.lock).unwrap();
                    assert_eq!(lock["packages"][""]["dependencies"], json!(packages));
                }
                Wanted::Python(packages) => {
                    for package in packages {
                        assert!(shipped.lock.contains(&format!("\n{package} ")), "{package}");
                    }
                }
            }
        }
    }
}
