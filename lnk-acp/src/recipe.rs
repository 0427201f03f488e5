//! A harness's TOML manifest. `README.md` describes each key.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use link_plugin::asp::RelativeName;
use link_plugin::imposed::{self, Topic};
use link_plugin::manifest::{
    self, Description, Dialect, Grants, HarnessManifest, ModelNeeds, Runtime, Wanted,
};
use link_plugin::stray::Footprint;
use link_plugin::{files, runtime};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::settings::Format;
use crate::template::{self, Values};

const MAX_BYTES: u64 = 1 << 20;
const PLATFORMS: [&str; 4] = [
    "linux-x86_64",
    "linux-aarch64",
    "macos-x86_64",
    "macos-aarch64",
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("line {line}: {message}")]
    Syntax { line: usize, message: String },
    #[error(transparent)]
    Template(#[from] template::Unknown),
    #[error("{0}")]
    Invalid(String),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    pub name: String,
    pub title: Option<String>,
    pub release: String,
    pub command: Vec<String>,
    #[serde(default)]
    pub files: Vec<RelativeName>,
    #[serde(default)]
    pub port: bool,
    /// Added to the `clientCapabilities` with which the harness is greeted.
    #[serde(default)]
    pub client: Map<String, Value>,
    pub install: Option<Install>,
    pub model: Model,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Link's keys in each of the harness's settings files.
    #[serde(default)]
    pub settings: BTreeMap<RelativeName, Map<String, Value>>,
    /// What those keys, or the tables around them, are about.
    #[serde(default)]
    topics: BTreeMap<Topic, Vec<String>>,
    #[serde(default)]
    pub session: Session,
    #[serde(default)]
    pub state: State,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Install {
    Npm(BTreeMap<String, String>),
    Python(Vec<String>),
    Archive(BTreeMap<String, Archive>),
    /// An executable that the user already has.
    Program(String),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Archive {
    url: String,
    sha256: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub apis: Vec<Dialect>,
    /// The harness's own word for each API.
    #[serde(default)]
    pub api_names: HashMap<Dialect, String>,
    #[serde(default = "Model::default_min_window")]
    pub min_window: u32,
}

impl Model {
    fn default_min_window() -> u32 {
        8192
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Session {
    /// Added to each request that opens a session.
    pub params: Map<String, Value>,
    /// A session keeps the system prompt that it began with, even when it is opened again.
    pub keeps_prompt: bool,
    /// It replays a chat after its answer to `session/load`, where that would pass for new text.
    pub avoid_load: bool,
    /// It does not tell the model of a background task that ends between turns.
    pub wake_for_tasks: bool,
    /// The folder to which a deleted session's files are only moved.
    pub trash: Option<RelativeName>,
}

/// Paths in the harness's home. Those that do not end in `.md` are folders.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct State {
    pub prompt: Option<RelativeName>,
    pub persona: Vec<RelativeName>,
    pub instructions: Vec<RelativeName>,
    pub memory: Vec<RelativeName>,
    pub skills: Option<RelativeName>,
    /// It does not notice a change to its skills, so Link's text lists them.
    pub list_skills: bool,
    pub tools: Option<Tools>,
    pub disposable: Vec<RelativeName>,
}

/// Where the harness lists its MCP servers by name.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tools {
    pub file: RelativeName,
    pub key: String,
}

impl Recipe {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let size = fs_err::metadata(path)?.len();
        require(size <= MAX_BYTES, "it is larger than the limit of 1 MiB")?;
        Self::parse(&files::read_text(path)?.unwrap_or_default())
    }

    pub fn parse(text: &str) -> Result<Self, Error> {
        let recipe: Self = toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start));
            Error::Syntax {
                line: before.unwrap_or_default().matches('\n').count() + 1,
                message: error.message().into(),
            }
        })?;
        recipe.check()?;
        Ok(recipe)
    }

    pub fn topic_of(&self, key: &str) -> Topic {
        let topics = self.topics.iter();
        let table = topics.flat_map(|(topic, keys)| keys.iter().map(|key| (key.as_str(), *topic)));
        imposed::topic_of(key, table)
    }

    /// The harness, with its packages not yet locked.
    pub fn describe(&self) -> Description {
        let (runtime, wanted) = match &self.install {
            None | Some(Install::Program(_)) => (BTreeMap::new(), None),
            Some(Install::Npm(packages)) => (
                runtime::node(),
                (!packages.is_empty()).then(|| Wanted::Npm(packages.clone())),
            ),
            Some(Install::Python(packages)) => (
                runtime::python(),
                (!packages.is_empty()).then(|| Wanted::Python(packages.clone())),
            ),
            Some(Install::Archive(archives)) => {
                let pins = archives.iter().map(|(platform, Archive { url, sha256 })| {
                    (
                        platform.clone(),
                        Runtime::Archive {
                            url: url.clone(),
                            sha256: sha256.clone(),
                        },
                    )
                });
                (pins.collect(), None)
            }
        };
        Description {
            harness: HarnessManifest {
                name: self.name.clone(),
                title: self.title.as_ref().unwrap_or(&self.name).clone(),
                release: self.release.clone(),
                install: manifest::Install {
                    runtime,
                    packages: None,
                },
                state_folder: None,
                bundled_skills: None,
                disposable: self
                    .state
                    .disposable
                    .iter()
                    .map(ToString::to_string)
                    .collect(),
                // A user's own install of such a program is no stray: it has other work to do.
                footprint: Footprint::default(),
                grants: Grants {
                    port: self.port,
                    ..Grants::default()
                },
                model: ModelNeeds {
                    dialects: self.model.apis.clone(),
                    min_window: self.model.min_window,
                },
            },
            wanted,
            program: match &self.install {
                Some(Install::Program(program)) => Some(program.clone()),
                _ => None,
            },
            files: self.files.clone(),
            command: self.command.clone(),
        }
    }

    /// Finds now what would otherwise fail at a start.
    fn check(&self) -> Result<(), Error> {
        require(!self.command.is_empty(), "`command` is empty")?;
        require(!self.model.apis.is_empty(), "`model.apis` is empty")?;
        if let Some(Install::Archive(archives)) = &self.install {
            for (platform, Archive { sha256, .. }) in archives {
                require(
                    PLATFORMS.contains(&platform.as_str()),
                    format!("{platform} is not one of {}", PLATFORMS.join(", ")),
                )?;
                require(
                    hex::decode(sha256).is_ok_and(|digest| digest.len() == 32),
                    format!("the sha256 for {platform} is not 64 hexadecimal digits"),
                )?;
            }
        }
        if let Some(Install::Program(program)) = &self.install {
            // By any other name, the command would run the original and not the pinned copy.
            let name = program.rsplit('/').next().unwrap_or_default();
            require(
                self.command[0] == name,
                format!("`command` must begin with {name:?}, the name of `install.program`"),
            )?;
        }
        let State {
            persona,
            instructions,
            memory,
            tools,
            ..
        } = &self.state;
        for file in self
            .settings
            .keys()
            .chain(tools.iter().map(|tools| &tools.file))
        {
            require(
                Format::of(file.as_ref()).is_some(),
                format!("{file} is neither .json nor .toml"),
            )?;
        }
        for paths in [persona, instructions, memory] {
            let mut names = HashSet::new();
            for name in paths.iter().map(last_part) {
                require(
                    names.insert(name),
                    format!("`state` has two paths of one kind that end in {name}"),
                )?;
            }
        }
        let values = Values::blank();
        values.fill(&json!([self.command, self.env, self.settings]))?;
        values.with_prompt("").fill(&json!(self.session.params))?;
        Ok(())
    }
}

pub fn last_part(path: &RelativeName) -> &str {
    path.as_str().rsplit('/').next().unwrap_or_default()
}

fn require(holds: bool, otherwise: impl Into<String>) -> Result<(), Error> {
    if holds {
        Ok(())
    } else {
        Err(Error::Invalid(otherwise.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEAST: &str =
        "name = 'a'\nrelease = '1'\ncommand = ['a']\nmodel.apis = ['openai-chat']\n";

    #[test]
    fn a_mistake_is_named() {
        assert!(Recipe::parse(LEAST).is_ok());
        for (line, complaint) in [
            ("comand = []", "line 5: unknown field `comand`"),
            ("env.A = '{{model.uri}}'", "{{model.uri}} is not one of"),
            ("env.A = '{{prompt}}'", "{{prompt}} is not one of"),
            ("state.memory = ['../x.md']", "not a plain relative name"),
            ("files = ['/etc/passwd']", "not a plain relative name"),
            ("state.memory = ['a/x.md', 'b/x.md']", "end in x.md"),
            ("settings.'a.yaml'.key = 1", "neither .json nor .toml"),
            ("install.program = '/bin/b'", "must begin with \"b\""),
            ("install = { npm = {}, python = [] }", "line 5"),
            (
                "install.archive.linux-x64 = { url = '', sha256 = '' }",
                "linux-x64 is not one of",
            ),
            (
                "install.archive.linux-x86_64 = { url = '', sha256 = 'ab' }",
                "64 hexadecimal",
            ),
        ] {
            let error = Recipe::parse(&format!("{LEAST}{line}")).unwrap_err();
            assert!(error.to_string().contains(complaint), "{line}: {error}");
        }
    }
}
