//! Why an install failed, and what helps.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{io, iter};

use lnk_agent::config::Program;
use lnk_agent::tells_of_full_disk;

type Cause = Box<dyn Error + Send + Sync>;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum InstallError {
    #[error("the plugin's pins are not valid: {0}")]
    #[diagnostic(
        code(invalid),
        help("update the plugin, or report this to its authors")
    )]
    InvalidPins(String),

    #[error("its lock is not valid: {0}")]
    #[diagnostic(code(invalid))]
    InvalidLock(String),

    #[error("{} has no package {}{}", .0.registry, .0.name, in_version(.0))]
    #[diagnostic(
        code(not_found),
        help("check the spelling; for a package on npm or PyPI, write npm:NAME or pypi:NAME")
    )]
    UnknownPackage(Program),

    #[error("{harness} has no runtime for {platform}")]
    #[diagnostic(code(unsupported), help("it can be installed on {supported}"))]
    UnsupportedPlatform {
        harness: String,
        platform: String,
        supported: String,
    },

    #[error("{what} needs glibc, and this machine has no {}", loader.display())]
    #[diagnostic(
        code(unsupported),
        help("run Link on a Linux with glibc, or in a container of one, such as Debian")
    )]
    NoGlibc { what: String, loader: &'static Path },

    #[error("{what} needs glibc {needed} or later, and this machine has {found}")]
    #[diagnostic(
        code(unsupported),
        help("run Link on a newer Linux, or in a container of one")
    )]
    OldGlibc {
        what: String,
        needed: String,
        found: String,
    },

    #[error("LNK_CONDA_CHANNEL is not an http or https URL")]
    #[diagnostic(
        code(invalid),
        help("set it to your mirror's URL for conda-forge, or unset it")
    )]
    InvalidChannel,

    #[error("cannot read the settings in {}", path.display())]
    #[diagnostic(
        code(invalid),
        help("Link takes your mirror and proxy from that file; correct it")
    )]
    UserSettings { path: PathBuf, source: Cause },

    #[error("cannot set up secure downloads")]
    #[diagnostic(
        code(failed),
        help("install your system's CA certificates, or set SSL_CERT_FILE")
    )]
    Tls(#[source] reqwest::Error),

    #[error("cannot download {what}")]
    #[diagnostic(
        code(unavailable),
        help("check your network, and any proxy or mirror settings, then try again")
    )]
    Download { what: String, source: Cause },

    #[error("{what} does not match its pinned hash")]
    #[diagnostic(
        code(damaged),
        help("it was damaged or changed on its way; check any mirror or proxy")
    )]
    WrongHash { what: String, source: Cause },

    #[error("{0:?} has changed or gone since its harness was added")]
    #[diagnostic(
        code(conflict),
        help("to pin the program as it is now, `lnk plugin add` its manifest again")
    )]
    ExecutableChanged(String),

    #[error("the disk that holds {} is full", store.display())]
    #[diagnostic(
        code(disk_full),
        help("free some space, or set LNK_STORE to a folder on another disk")
    )]
    DiskFull { store: PathBuf },

    #[error("cannot unpack the runtime")]
    #[diagnostic(code(failed))]
    Unpack(#[source] Cause),

    #[error("{tool} could not install the packages")]
    #[diagnostic(code(failed))]
    Tool { tool: &'static str, source: Cause },

    #[error("npm left out {}", .0.join(", "))]
    #[diagnostic(
        code(unavailable),
        help(
            "npm skips an optional package that it cannot download or save; \
         check your network, mirror and free space, then try again"
        )
    )]
    Incomplete(Vec<String>),

    #[error("the last step of the install failed")]
    #[diagnostic(code(failed))]
    Finish(#[source] Cause),

    #[error("cannot use the Store")]
    #[diagnostic(
        code(io),
        help("check the folder's permissions, or set LNK_STORE to another")
    )]
    Io(#[from] io::Error),
}

fn in_version(program: &Program) -> String {
    let version = program.version.as_ref();
    version.map_or_else(String::new, |it| format!(" in version {it}"))
}

impl InstallError {
    /// Any step can meet a full disk, and each reports it in its own way.
    pub(super) fn name_full_disk(self, store: &Path) -> Self {
        let mut causes = iter::successors(Some(&self as &dyn Error), |&error| error.source());
        if causes.any(|cause| tells_of_full_disk(&cause.to_string())) {
            let store = store.to_owned();
            return Self::DiskFull { store };
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_named_full_disk(error: InstallError) -> bool {
        let named = error.name_full_disk(Path::new("/store"));
        matches!(named, InstallError::DiskFull { .. })
    }

    #[test]
    fn a_full_disk_is_named_whichever_step_meets_it() {
        let full = || io::Error::from(nix::errno::Errno::ENOSPC);
        assert!(is_named_full_disk(full().into()));
        assert!(is_named_full_disk(InstallError::Unpack(full().into())));
        assert!(is_named_full_disk(InstallError::Tool {
            tool: "npm",
            source: "ENOSPC: no space left on device, write".into(),
        }));

        let denied = io::Error::from(nix::errno::Errno::EACCES);
        assert!(!is_named_full_disk(denied.into()));
    }
}
