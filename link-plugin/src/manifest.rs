//! What `lnk-<name> manifest` prints: plain data about the harnesses that a plugin offers.

use std::collections::BTreeMap;

use semver::Version;
use serde::{Deserialize, Serialize};

use crate::asp::RelativeName;
use crate::stray::Footprint;

/// The version of the plugin contract. It moves apart from Link's own version.
pub const PROTOCOL: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub protocol: u32,
    pub version: Version,
    pub harnesses: Vec<HarnessManifest>,
    /// The extensions of the files from which it can make more harnesses, with `describe`.
    #[serde(default)]
    pub describes: Vec<String>,
    /// Whether it has the command `exec`.
    #[serde(default)]
    pub executes: bool,
}

/// What `lnk-<name> describe FILE` prints: the harness that a user's file describes.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub harness: HarnessManifest,
    /// What Link is to lock, to make the harness's `install.packages`.
    #[serde(default)]
    pub wanted: Option<Wanted>,
    /// An executable of the user's, by its name or path, that Link is to pin as the runtime.
    #[serde(default)]
    pub program: Option<String>,
    /// The files beside the description that Link is to keep with it.
    #[serde(default)]
    pub files: Vec<RelativeName>,
    /// What it runs, for the user to read.
    pub command: Vec<String>,
}

/// Packages from a registry, not yet locked.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Wanted {
    /// Each package's name, and its version or range.
    Npm(BTreeMap<String, String>),
    /// Requirements, such as `name[extra]==1.0`.
    Python(Vec<String>),
}

/// The `package.json` that asks for these packages.
pub fn package_json(dependencies: &BTreeMap<String, String>) -> String {
    serde_json::json!({"name": "harness", "private": true, "dependencies": dependencies})
        .to_string()
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HarnessManifest {
    /// What users type after `--harness`.
    pub name: String,
    /// The name as its makers write it.
    pub title: String,
    pub release: String,
    pub install: Install,
    #[serde(default)]
    pub grants: Grants,
    pub model: ModelNeeds,
    /// The folder in its home without which it has no state, so that deleting that is a reset
    /// and not the agent having forgotten everything.
    #[serde(default)]
    pub state_folder: Option<String>,
    /// The folder in a release that holds the skills that it comes with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bundled_skills: Option<RelativeName>,
    /// Caches and logs in its home, which a snapshot leaves out.
    #[serde(default)]
    pub disposable: Vec<String>,
    /// What an install outside Link leaves behind.
    #[serde(default)]
    pub footprint: Footprint,
}

impl HarnessManifest {
    /// As a person would say it: its title and release.
    pub fn label(&self) -> String {
        format!("{} {}", self.title, self.release)
    }
}

/// Everything that makes up a release, pinned by hash.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Install {
    /// By platform, as `<os>-<arch>` in Rust's names: `linux-x86_64`, `macos-aarch64`.
    /// Empty for a harness that needs no runtime. Lands in the release's `runtime/`.
    #[serde(default)]
    pub runtime: BTreeMap<String, Runtime>,
    /// Lands in the release's `app/`.
    #[serde(default)]
    pub packages: Option<Packages>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Runtime {
    /// Packages from conda-forge, with every dependency listed.
    Conda(Vec<CondaPackage>),
    /// A `.tar.gz` from its makers. If all of it is in one folder, that folder is dropped.
    Archive { url: String, sha256: String },
    /// A copy of the user's file at `path`, as `bin/<name>`. Only Link writes this, for a
    /// [`Description::program`].
    Executable {
        name: String,
        path: String,
        sha256: String,
    },
}

/// A conda package record, without an address, so that a mirror can serve it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CondaPackage {
    pub name: String,
    pub version: String,
    pub build: String,
    pub build_number: u64,
    pub subdir: String,
    #[serde(rename = "fn")]
    pub file_name: String,
    pub sha256: String,
    pub size: u64,
    pub depends: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub noarch: Option<String>,
}

/// A package manager's lock. No package's own script runs while it is installed.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Packages {
    /// The texts of `package.json` and `package-lock.json`.
    Npm { package_json: String, lock: String },
    /// The text of a `requirements.txt` in which every package has a hash. Only wheels install.
    Python { requirements: String },
}

/// What a harness needs of the sandbox, beyond its home and the agent's Home.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grants {
    /// Whether it listens on one loopback port. Link picks the port.
    #[serde(default)]
    pub port: bool,
    /// A folder directly under `/tmp` that it cannot be told to move; `{uid}` is the user's id.
    #[serde(default)]
    pub tmp_folder: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelNeeds {
    /// The model APIs that it speaks, the preferred one first.
    pub dialects: Vec<Dialect>,
    /// The context window, in tokens, below which it cannot work.
    pub min_window: u32,
}

/// A model API.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Dialect {
    AnthropicMessages,
    OpenaiChat,
    OpenaiResponses,
    /// Ollama's own `/api/chat`. A harness without it reaches Ollama through `OpenaiChat`.
    Ollama,
}
