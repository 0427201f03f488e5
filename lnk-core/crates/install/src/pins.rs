//! The part of a manifest that applies to this platform, checked before it names any path.

use std::collections::BTreeMap;
use std::env::consts::{ARCH, OS};

use link_plugin::manifest::{HarnessManifest, Packages, Runtime};
use sha2::{Digest, Sha256};

use super::InstallError;

const MAX_NAME_LEN: usize = 100;
const SHORT_DIGEST_BYTES: usize = 6;

pub(super) struct Pins<'a> {
    pub name: &'a str,
    pub release: &'a str,
    pub runtime: Option<&'a Runtime>,
    pub packages: Option<&'a Packages>,
}

impl<'a> Pins<'a> {
    pub fn of(harness: &'a HarnessManifest) -> Result<Self, InstallError> {
        let name = plain_name(&harness.name)?;
        let release = plain_name(&harness.release)?;
        let runtimes = &harness.install.runtime;
        let runtime = runtimes.get(&platform());
        let packages = harness.install.packages.as_ref();

        if runtime.is_none() && !runtimes.is_empty() {
            return Err(unsupported(name, runtimes));
        }
        if runtime.is_none() && packages.is_some() {
            let reason = "there are packages, but no runtime to install them";
            return Err(InstallError::InvalidPins(reason.to_owned()));
        }
        Ok(Pins {
            name,
            release,
            runtime,
            packages,
        })
    }

    pub fn folder_name(&self) -> String {
        let pins = serde_json::json!([self.runtime, self.packages]);
        let digest = Sha256::digest(pins.to_string());
        let digest = hex::encode(&digest[..SHORT_DIGEST_BYTES]);
        format!("{}-{}-{digest}", self.name, self.release)
    }
}

pub(super) fn platform() -> String {
    format!("{OS}-{ARCH}")
}

pub(super) fn for_this_platform(
    name: &str,
    mut runtimes: BTreeMap<String, Runtime>,
) -> Result<Runtime, InstallError> {
    (runtimes.remove(&platform())).ok_or_else(|| unsupported(name, &runtimes))
}

fn unsupported(name: &str, runtimes: &BTreeMap<String, Runtime>) -> InstallError {
    let supported: Vec<_> = runtimes.keys().map(|key| format!("{key:?}")).collect();
    InstallError::UnsupportedPlatform {
        harness: name.to_owned(),
        platform: platform(),
        supported: supported.join(", "),
    }
}

/// Accepts a name that is safe as one segment of a path or URL. Leading dots are kept for the
/// Store's own files.
pub(super) fn plain_name(name: &str) -> Result<&str, InstallError> {
    let is_plain = (1..=MAX_NAME_LEN).contains(&name.len())
        && !name.starts_with(['.', '-'])
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._+-!".contains(c));
    is_plain
        .then_some(name)
        .ok_or_else(|| InstallError::InvalidPins(format!("{name:?} is not a plain name")))
}
