//! An agent's folder.

mod config;
mod config_file;
mod connections;
mod documents;
mod name;
mod settings;
pub mod untrusted;

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;

pub use self::config::{Config, Network, Span};
pub use self::config_file::{ConfigError, ConfigFile};
pub use self::connections::{Connection, Service};
pub use self::name::Name;
pub use self::settings::{Published, Settings};
use crate::layout::Layout;
use crate::model::ModelName;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum AgentError {
    #[error("there is no agent named {0}")]
    #[diagnostic(help(
        "`lnk agent start` makes it and starts it; `lnk agent create {0}` only makes it"
    ))]
    Missing(Name),
    #[error("there is already an agent named {0}")]
    Exists(Name),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Debug, Clone)]
pub struct Agent {
    name: Name,
    folder: PathBuf,
}

impl Agent {
    /// The agent of that name, which may not exist yet.
    pub fn named(layout: &Layout, name: &Name) -> Self {
        Self {
            name: name.clone(),
            folder: layout.agents().join(name.as_str()),
        }
    }

    pub fn open(layout: &Layout, name: &Name) -> Result<Self, AgentError> {
        Some(Self::named(layout, name))
            .filter(Self::exists)
            .ok_or_else(|| AgentError::Missing(name.clone()))
    }

    pub fn all(layout: &Layout) -> Result<Vec<Self>, AgentError> {
        if !layout.agents().exists() {
            return Ok(Vec::new());
        }
        let mut agents = Vec::new();
        for entry in fs::read_dir(layout.agents())? {
            let name = entry?.file_name().to_string_lossy().parse();
            agents.extend(name.ok().and_then(|name| Self::open(layout, &name).ok()));
        }
        agents.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(agents)
    }

    pub fn exists(&self) -> bool {
        self.config_file().exists()
    }

    /// Makes the folder, keeping any files that the user has already put in it. The agent exists
    /// once its settings do, which is the last step.
    pub fn create(&self, harness: &Name, model: Option<&ModelName>) -> Result<(), AgentError> {
        if self.exists() {
            return Err(AgentError::Exists(self.name.clone()));
        }
        self.make_folders()?;
        fs::set_permissions(&self.folder, std::fs::Permissions::from_mode(0o700))?;
        for name in documents::STARTERS {
            fs::OpenOptions::new()
                .append(true)
                .create(true)
                .open(self.folder.join(name))?;
        }
        Ok(self.config_file().create(harness, model)?)
    }

    /// Makes the folders that a sandbox is given, should the user have removed one.
    pub fn make_folders(&self) -> io::Result<()> {
        [
            self.files(),
            self.skills(),
            self.memory(),
            self.conversations(),
            self.private(),
        ]
        .into_iter()
        .try_for_each(fs::create_dir_all)
    }

    /// Removes the halves of files that a kill has left.
    pub fn sweep(&self) -> io::Result<()> {
        untrusted::sweep(&self.folder, &["Home", "Tools", ".cache", "node_modules"])
    }

    pub fn delete(self) -> Result<(), AgentError> {
        // Renamed first, so that a kill leaves no half of an agent.
        let doomed = self
            .folder
            .with_file_name(format!(".deleted-{}", self.name));
        untrusted::remove_tree(&doomed)?;
        fs::rename(&self.folder, &doomed)?;
        Ok(untrusted::remove_tree(&doomed)?)
    }

    /// The same agent, while it is being put together somewhere else.
    pub fn moved_to(&self, folder: &Path) -> Self {
        Self {
            name: self.name.clone(),
            folder: folder.into(),
        }
    }

    pub fn name(&self) -> &Name {
        &self.name
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn config_file(&self) -> ConfigFile {
        ConfigFile::at(self.folder.join("agent.toml"))
    }

    pub fn config(&self) -> Result<Config, ConfigError> {
        self.config_file().read()
    }

    /// The user's files, where the agent works. The harness can write here.
    pub fn files(&self) -> PathBuf {
        self.folder.join("Home")
    }

    pub fn skills(&self) -> PathBuf {
        self.folder.join("Skills")
    }

    pub fn memory(&self) -> PathBuf {
        self.folder.join("Memory")
    }

    /// A tool's `HOME`. The tool can write here.
    pub fn tool_home(&self, tool: &Name) -> PathBuf {
        self.folder.join("Tools").join(tool.as_str())
    }

    pub fn harnesses(&self) -> PathBuf {
        self.folder.join("Harnesses")
    }

    pub fn conversations(&self) -> PathBuf {
        self.folder.join("Conversations")
    }

    /// A harness's `HOME`. The harness can write here.
    pub fn harness_home(&self, harness: &str) -> PathBuf {
        self.harnesses().join(harness).join("home")
    }

    /// Link's own records, which no sandbox is given.
    pub fn private(&self) -> PathBuf {
        self.folder.join(".lnk")
    }
}
