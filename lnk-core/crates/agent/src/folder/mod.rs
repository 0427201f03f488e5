//! An agent's folder.

pub(crate) mod documents;
pub(crate) mod local_name;

use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fs_err as fs;

use crate::config::{Config, ConfigError, ConfigFile};
use crate::model::ModelName;
use crate::{FileId, Layout, Name, text, untrusted};

const PRIVATE: &str = ".lnk";
/// In the private folder.
pub(crate) const JOURNAL: &str = "journal.sqlite";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum AgentError {
    #[error("there is no agent named {0}")]
    #[diagnostic(
        code(not_found),
        help(
            "`lnk agent start` makes it and starts it; `lnk agent create {0}` only makes it; `lnk agent list` shows the agents"
        )
    )]
    Missing(Name),
    #[error("there is no agent named {typed}")]
    #[diagnostic(
        code(not_found),
        help("did you mean `--agent {meant}`? `lnk agent create {typed}` makes a new one")
    )]
    Misspelt { typed: Name, meant: String },
    #[error("there is already an agent named {0}")]
    #[diagnostic(code(already_exists))]
    Exists(Name),
    #[error("{} is an agent's folder whose agent.toml is missing", .0.display())]
    #[diagnostic(
        code(damaged),
        help(
            "put the file back, or copy .lnk/agent.last.toml there; for a new agent, move the folder away"
        )
    )]
    SettingsLost(PathBuf),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

#[derive(Debug, Clone)]
pub struct Agent {
    name: Name,
    folder: PathBuf,
    /// What holds the folders that a sandbox writes in: `folder`, except in a working copy.
    homes: PathBuf,
    /// The folder that [`Self::open`] found. It is kept open so that its inode number stays its own.
    opened: Option<Arc<File>>,
}

impl Agent {
    /// The agent of that name, which may not exist yet.
    pub fn named(layout: &Layout, name: &Name) -> Self {
        Self::at(name, &layout.agents().join(name.as_str()))
    }

    pub fn open(layout: &Layout, name: &Name) -> Result<Self, AgentError> {
        Self::find(layout, name).ok_or_else(|| {
            let (typed, agents) = (name.clone(), Self::all(layout).unwrap_or_default());
            let names = agents.iter().map(|agent| agent.name.as_str());
            let meant = match agents.as_slice() {
                // Its owner has probably left out `--agent`.
                [only] if *name == Name::default_agent() => Some(only.name.as_str()),
                _ => text::closest(name.as_str(), names),
            };
            match meant.map(String::from) {
                Some(meant) => AgentError::Misspelt { typed, meant },
                None => AgentError::Missing(typed),
            }
        })
    }

    /// [`open`](Self::open), for a caller that needs no explanation.
    pub fn find(layout: &Layout, name: &Name) -> Option<Self> {
        let mut agent = Self::named(layout, name);
        agent.opened = File::open(&agent.folder).ok().map(Arc::new);
        Some(agent).filter(Self::exists)
    }

    fn at(name: &Name, folder: &Path) -> Self {
        Self {
            name: name.clone(),
            folder: folder.into(),
            homes: folder.into(),
            opened: None,
        }
    }

    pub fn all(layout: &Layout) -> Result<Vec<Self>, AgentError> {
        if !layout.agents().exists() {
            return Ok(Vec::new());
        }
        let mut agents = Vec::new();
        for entry in fs::read_dir(layout.agents())? {
            let name = entry?.file_name().to_string_lossy().parse();
            agents.extend(name.ok().and_then(|name| Self::find(layout, &name)));
        }
        agents.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(agents)
    }

    /// An agent whose `agent.toml` is missing still exists, or it would be given the defaults.
    pub fn exists(&self) -> bool {
        self.check_new().is_err()
    }

    /// Fails if the folder is, or has been, an agent.
    pub fn check_new(&self) -> Result<(), AgentError> {
        let file = self.config_file();
        // A folder that a user prepared has none of these.
        let signs_of_use = [
            file.last_good_path(),
            self.private().join(JOURNAL),
            self.harnesses(),
        ];
        if file.exists() {
            Err(AgentError::Exists(self.name.clone()))
        } else if file.path().is_symlink() || signs_of_use.iter().any(|it| it.exists()) {
            Err(AgentError::SettingsLost(self.folder.clone()))
        } else {
            Ok(())
        }
    }

    /// Makes the folder, keeping any files that the user has already put in it. The agent exists
    /// once its settings do, which is the last step.
    pub fn create(&self, harness: &Name, model: Option<&ModelName>) -> Result<(), AgentError> {
        self.check_new()?;
        self.make_folders()?;
        fs::set_permissions(&self.folder, std::fs::Permissions::from_mode(0o700))?;
        self.make_starters()?;
        Ok(self.config_file().create(harness, model)?)
    }

    /// Whether the folder that was opened is no longer at its path.
    pub fn has_moved(&self) -> bool {
        let is_elsewhere = |opened: &File| FileId::of(opened) != FileId::at(&self.folder);
        self.opened.as_deref().is_some_and(is_elsewhere)
    }

    /// Comes before whatever makes a missing folder, which would bring back an agent that has gone.
    pub fn check_present(&self) -> io::Result<()> {
        if self.has_moved() {
            let cause = format!("the agent {} has been deleted or moved", self.name);
            return Err(io::Error::new(io::ErrorKind::NotFound, cause));
        }
        Ok(())
    }

    /// Replaces a file beneath the agent's folder, in one step.
    pub fn write(&self, path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
        self.check_present()?;
        link_plugin::files::write(path, contents).map(drop)
    }

    /// Makes the folders that a sandbox is given, should the user have removed one.
    pub fn make_folders(&self) -> io::Result<()> {
        self.check_present()?;
        local_name::claim(&self.homes, &self.homes.join(PRIVATE))?;
        [
            self.files(),
            self.local(),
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
        untrusted::sweep(
            &self.folder,
            &["Home", "Local", "Tools", ".cache", "node_modules"],
        )
    }

    /// The same agent, while it is being put together somewhere else.
    pub(crate) fn moved_to(&self, folder: &Path) -> Self {
        Self::at(&self.name, folder)
    }

    /// An agent with its own persona, memory and skills in `folder`, but with this one's Home and
    /// harnesses. What is carried out of those harnesses changes only the copy.
    pub fn working_copy(&self, folder: &Path) -> Self {
        Self {
            homes: self.homes.clone(),
            ..self.moved_to(folder)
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

    /// The settings, and a whole text that they can be read from again.
    pub fn config_with_text(&self) -> Result<(String, Config), ConfigError> {
        let file = self.config_file();
        let config = file.read()?;
        let text = link_plugin::files::read_text(file.path())?.unwrap_or_default();
        match file.parse(&text) {
            Ok(again) if again == config => Ok((text, config)),
            _ => Err(ConfigError::Unsettled(file.path().into())),
        }
    }

    /// The user's files, where the agent works. The harness can write here.
    pub fn files(&self) -> PathBuf {
        self.homes.join("Home")
    }

    /// What the agent installs or logs into by itself. The harness can write here.
    pub fn local(&self) -> PathBuf {
        self.homes.join(local_name::NAME)
    }

    pub fn skills(&self) -> PathBuf {
        self.folder.join("Skills")
    }

    pub fn memory(&self) -> PathBuf {
        self.folder.join("Memory")
    }

    /// A tool's `HOME`. The tool can write here.
    pub fn tool_home(&self, tool: &Name) -> PathBuf {
        self.homes.join("Tools").join(tool.as_str())
    }

    pub fn harnesses(&self) -> PathBuf {
        self.homes.join("Harnesses")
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
        self.folder.join(PRIVATE)
    }
}
