//! Folders of the user's that an agent may see, and those that it never may.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Layout;

/// In the user's home: what holds credentials.
const CREDENTIALS: [&str; 28] = [
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pki",
    ".git-credentials",
    ".password-store",
    ".terraform.d",
    ".vault-token",
    ".cargo/credentials.toml",
    ".config/gh",
    ".config/gcloud",
    ".config/op",
    ".config/rclone",
    ".config/chromium",
    ".config/google-chrome",
    ".mozilla",
    ".thunderbird",
    ".local/share/keyrings",
    ".local/share/signal-cli",
    "Library/Keychains",
    "Library/Cookies",
    "Library/Application Support",
];
/// In the user's home: what runs as the user, and so must not be written.
const RUN_AS_USER: [&str; 15] = [
    ".bashrc",
    ".bash_profile",
    ".profile",
    ".zshrc",
    ".zshenv",
    ".zprofile",
    ".gitconfig",
    ".config/git",
    ".config/fish",
    ".config/systemd",
    ".config/autostart",
    ".local/bin",
    ".cargo/bin",
    "bin",
    "Library/LaunchAgents",
];
const SYSTEM: [&str; 7] = ["/proc", "/sys", "/dev", "/run", "/etc", "/boot", "/var/run"];
const SYSTEM_PROGRAMS: [&str; 4] = ["/usr", "/bin", "/sbin", "/lib"];

/// A `[[shares]]` table of `agent.toml`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Share {
    pub path: PathBuf,
    #[serde(default)]
    pub read_only: bool,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("cannot share {}: {reason}", path.display())]
#[diagnostic(
    code(denied),
    help(
        "share a folder that holds only what the agent needs; `lnk agent share list` shows the shares"
    )
)]
pub struct ShareError {
    path: PathBuf,
    reason: String,
}

impl Share {
    /// The share of what `path` leads to now.
    pub fn resolve(layout: &Layout, path: &Path, read_only: bool) -> Result<Self, ShareError> {
        let real = in_home(layout, path).canonicalize();
        let share = Self {
            path: real.map_err(|error| ShareError {
                path: path.into(),
                reason: error.to_string(),
            })?,
            read_only,
        };
        share.check(layout).map(|()| share)
    }

    /// The shares that a sandbox is given. One that is not there, as on an unplugged disk, is left
    /// out. One that has become a link is refused, since an agent may have planted that.
    pub fn granted(layout: &Layout, shares: &[Self]) -> Result<Vec<Self>, ShareError> {
        let mut granted = Vec::new();
        for share in shares {
            let share = Self {
                path: in_home(layout, &share.path),
                ..*share
            };
            match share.path.canonicalize() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    tracing::warn!("the share {} is not there", share.path.display())
                }
                Err(error) => return Err(share.refuse(error.to_string())),
                Ok(real) if real != share.path => {
                    return Err(share.refuse(format!(
                        "it leads to {}; share that by its own name",
                        real.display()
                    )));
                }
                Ok(_) => granted.push(share.check(layout).map(|()| share)?),
            }
        }
        // Landlock cannot make a hole in a grant.
        let is_hole = |share: &&Self| {
            granted.iter().any(|outer| {
                !outer.read_only && share.read_only && share.path.starts_with(&outer.path)
            })
        };
        match granted.iter().find(is_hole) {
            Some(hole) => {
                Err(hole.refuse("it would be read-only inside a share that is not".into()))
            }
            None => Ok(granted),
        }
    }

    fn check(&self, layout: &Layout) -> Result<(), ShareError> {
        if self
            .path
            .to_str()
            .is_none_or(|path| path.contains(char::is_control))
        {
            return Err(self.refuse("its name is not plain UTF-8 text".into()));
        }
        if layout.user_home.starts_with(&self.path) {
            return Err(self.refuse("that is your whole home folder, or holds it".into()));
        }
        if Path::new("/tmp").starts_with(&self.path) {
            return Err(self.refuse("other programs keep their sockets there".into()));
        }
        let at_home = |names: &'static [&str], what| {
            names
                .iter()
                .map(move |name| (layout.user_home.join(name), what))
        };
        let anywhere = |names: &'static [&str], what| {
            names.iter().map(move |name| (PathBuf::from(name), what))
        };
        let links =
            [&layout.root, &layout.store, &layout.secrets].map(|path| (path.clone(), "Link's own"));
        let mut protected = Vec::from_iter(
            links
                .into_iter()
                .chain(at_home(&CREDENTIALS, "where credentials are kept")),
        );
        protected.extend(anywhere(&SYSTEM, "the system's"));
        if !self.read_only {
            protected.extend(at_home(
                &RUN_AS_USER,
                "run as you, so it may only be shared read-only",
            ));
            protected.extend(anywhere(&SYSTEM_PROGRAMS, "the system's"));
            protected.push((layout.executable.with_file_name(""), "where lnk lies"));
        }

        for (path, what) in protected {
            // Dotfiles are often links into a folder of their own, one by one or as a whole.
            let entries = path
                .starts_with(&layout.user_home)
                .then(|| path.read_dir().ok())
                .flatten();
            let links = entries
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
                .filter(|entry| entry.is_symlink());
            for name in [path.clone()].into_iter().chain(links) {
                let real = name.canonicalize().unwrap_or_else(|_| name.clone());
                if self.overlaps(&name) {
                    return Err(self.refuse(format!("{} is {what}", name.display())));
                } else if self.overlaps(&real) {
                    return Err(self.refuse(format!(
                        "{} leads to {}, and is {what}",
                        name.display(),
                        real.display()
                    )));
                }
            }
        }
        // No list knows every program, but they all keep their keys and start-up files in such places.
        let inside = Vec::from_iter(
            self.path
                .strip_prefix(&layout.user_home)
                .into_iter()
                .flatten(),
        );
        match inside[..] {
            [top, ..] if !top.as_encoded_bytes().starts_with(b".") => Ok(()),
            [_] | [_, _] if inside.len() == 1 || inside[0] == ".config" => {
                Err(self.refuse("a program keeps its settings there, and perhaps its keys".into()))
            }
            [_, ..] if !self.read_only => Err(self.refuse(
                "it is among a program's settings, so it may only be shared read-only".into(),
            )),
            _ => Ok(()),
        }
    }

    fn overlaps(&self, other: &Path) -> bool {
        self.path.starts_with(other) || other.starts_with(&self.path)
    }

    fn refuse(&self, reason: String) -> ShareError {
        ShareError {
            path: self.path.clone(),
            reason,
        }
    }
}

pub fn in_home(layout: &Layout, path: &Path) -> PathBuf {
    path.strip_prefix("~")
        .map_or_else(|_| path.into(), |rest| layout.user_home.join(rest))
}
