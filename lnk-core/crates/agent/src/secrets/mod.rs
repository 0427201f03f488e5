//! Secrets at rest: providers' keys, bots' tokens and tools' secrets.
//!
//! ```text
//! keys/<provider>.json     the key that was saved last, which a new agent takes
//! servers/                 the keys of the user's own model servers
//! agents/<id>/             one agent's secrets, and a record of where that agent is
//! ```

mod every;
mod identity;
mod values;

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use link_plugin::files;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::values::{BadValue, SecretValue, SecretValues};
use crate::{Agent, Layout};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum SecretError {
    #[error("{} is damaged", .0.display())]
    #[diagnostic(code(damaged), help("delete it, and give the key or token again"))]
    Damaged(PathBuf),
    #[error("cannot read the file that {variable} names")]
    #[diagnostic(code(io))]
    File { variable: String, source: io::Error },
    #[error("cannot read or save a secret")]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

/// A folder of named secrets, which only the user can read.
#[derive(Debug, Clone)]
pub struct SecretStore(PathBuf);

impl SecretStore {
    /// The agent's own secrets, wherever its folder has moved since they were saved.
    pub fn of(layout: &Layout, agent: &Agent) -> Result<Self, SecretError> {
        identity::resolve(layout, agent)
    }

    /// For an agent that has just been made, and so has none of an earlier agent's secrets.
    pub fn create(layout: &Layout, agent: &Agent) -> Result<Self, SecretError> {
        identity::assign_new(layout, agent)
    }

    pub(crate) fn last_saved_keys(layout: &Layout) -> Self {
        Self(layout.secrets.join("keys"))
    }

    pub fn server_keys(layout: &Layout) -> Self {
        Self(layout.secrets.join("servers"))
    }

    /// Forgets everything but the secrets of agents under another `LNK_HOME`, and returns whether
    /// there are any.
    pub fn forget_all(layout: &Layout, agents: &[Agent]) -> Result<bool, SecretError> {
        for agent in agents {
            Self::of(layout, agent)?.clear()?;
        }
        let mut others = false;
        for id in identity::all(layout)? {
            let store = id.store(layout);
            if identity::is_needed_elsewhere(layout, &store)? {
                others = true;
            } else {
                store.clear()?;
            }
        }
        if others {
            Self::last_saved_keys(layout).clear()?;
        } else {
            files::remove(&layout.secrets)?;
        }
        Ok(others)
    }

    pub fn section(&self, name: &str) -> Self {
        Self(self.0.join(name))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn make_folder(&self) -> io::Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.0)
    }

    pub fn has(&self, name: &str) -> bool {
        self.file(name).exists()
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, SecretError> {
        let path = self.file(name);
        // The parser's own message could quote the secret.
        let parse = |text: String| {
            serde_json::from_str(&text).map_err(|_| SecretError::Damaged(path.clone()))
        };
        files::read_text(&path)?.map(parse).transpose()
    }

    pub fn write(&self, name: &str, secret: &impl Serialize) -> Result<(), SecretError> {
        let json = serde_json::to_string_pretty(secret).map_err(io::Error::from)?;
        self.make_folder()?;
        files::write(&self.file(name), json + "\n")?;
        Ok(())
    }

    pub fn remove(&self, name: &str) -> Result<(), SecretError> {
        Ok(files::remove(&self.file(name))?)
    }

    pub fn clear(&self) -> Result<(), SecretError> {
        Ok(files::remove(&self.0)?)
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.json"))
    }
}

/// A variable's value, or else what is in the file that `<name>_FILE` names.
pub fn from_env(name: &str) -> Result<Option<String>, SecretError> {
    let of_file = format!("{name}_FILE");
    match (variable(name), variable(&of_file)) {
        (None, Some(file)) => {
            let text = fs_err::read(&file).and_then(|bytes| files::decode(bytes, file.as_ref()));
            let text = text.map_err(|source| SecretError::File {
                variable: of_file,
                source,
            })?;
            Ok(Some(text.trim().to_owned()))
        }
        (value, _) => Ok(value),
    }
}

/// A variable's value without the space around it, unless that is empty.
pub fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name)?.to_string_lossy().trim().to_owned();
    Some(value).filter(|value| !value.is_empty())
}
