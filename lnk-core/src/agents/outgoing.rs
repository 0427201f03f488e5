//! Choosing the files that a push publishes, and keeping secrets out of them.

use std::cmp::Reverse;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use link_plugin::asp::RelativeName;
use link_plugin::files::{self, DERIVED};
use lnk_agent::unpack::Limits;
use lnk_agent::untrusted::{self, Node};
use lnk_registry::{File, Folder, LIMITS, RegistryError};
use secrecy::{ExposeSecret, SecretString};

use crate::strays::{MASK, is_key_file, masked};

pub(super) struct Outgoing {
    pub files: Folder,
    /// A line for each thing that does not leave.
    pub left_out: Vec<String>,
    secrets: Vec<SecretString>,
    room: Limits,
}

impl Outgoing {
    /// It keeps out `secrets`, and whatever has the shape of a well-known key.
    pub fn without(mut secrets: Vec<SecretString>) -> Self {
        // One that is a part of another must not break that one up.
        secrets.sort_by_key(|secret| Reverse(secret.expose_secret().len()));
        Self {
            files: Folder::new(),
            left_out: Vec::new(),
            secrets,
            room: LIMITS,
        }
    }

    /// Adds the folder `name` of `parent`.
    pub fn add_folder(&mut self, parent: &Path, name: &str) -> Result<(), RegistryError> {
        self.room.take(0)?;
        let walked = untrusted::walk(&parent.join(name), &mut |path, node| {
            let path = Path::new(name).join(path);
            self.add_node(&path, node).map_err(io::Error::other)
        });
        walked.map_err(|error| error.downcast().unwrap_or_else(RegistryError::Io))
    }

    /// Returns whether it was taken.
    fn add_node(&mut self, path: &Path, node: Node) -> Result<bool, RegistryError> {
        let last = path.file_name().unwrap_or_default().to_string_lossy();
        let name = path.to_str().and_then(|it| RelativeName::new(it).ok());
        let reason = match (name, node) {
            _ if last.starts_with('.') => "which is hidden",
            _ if DERIVED.contains(&&*last) => "which can be made again",
            (None, _) => "whose name is too long or odd",
            (Some(name), _) if self.mask(name.as_str()).is_some() => "whose name holds a secret",
            (_, Node::Folder) => {
                self.room.take(0)?;
                return Ok(true);
            }
            (_, Node::File(_)) if is_key_file(&last) => "which may hold keys",
            (Some(name), Node::File(file)) => {
                let (mode, mut contents) = (file.metadata()?.permissions().mode(), Vec::new());
                file.take(self.room.bytes + 1).read_to_end(&mut contents)?;
                self.add(name, contents, mode & 0o100 != 0)?;
                return Ok(true);
            }
            _ => "which is not a plain file that can be read",
        };
        // Quoted, since a line end in a name would forge a line of the list.
        let line = format!("{path:?}, {reason}");
        self.left_out.push(self.mask(&line).unwrap_or(line));
        Ok(false)
    }

    pub fn add(
        &mut self,
        name: RelativeName,
        mut contents: Vec<u8>,
        is_executable: bool,
    ) -> Result<(), RegistryError> {
        let decoded = files::to_utf8(contents.clone());
        if let Some(text) = self.mask(&String::from_utf8_lossy(&decoded)) {
            if str::from_utf8(&decoded).is_err() {
                self.left_out.push(format!("{name}, which holds a secret"));
                return Ok(());
            }
            let line = format!("a secret in {name}, which becomes {MASK}");
            self.left_out.push(line);
            contents = text.into();
        }
        self.room.take(contents.len() as u64)?;
        let file = File {
            contents,
            is_executable,
        };
        self.files.insert(name, file);
        Ok(())
    }

    /// The text without its secrets, if it has any.
    fn mask(&self, text: &str) -> Option<String> {
        let secrets = self.secrets.iter().map(ExposeSecret::expose_secret);
        let mut changed: Option<String> = None;
        for secret in secrets.filter(|secret| text.contains(secret)) {
            changed = Some(changed.as_deref().unwrap_or(text).replace(secret, MASK));
        }
        masked(changed.as_deref().unwrap_or(text)).or(changed)
    }
}
