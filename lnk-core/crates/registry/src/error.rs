//! Why a push or a pull failed.

use std::io;
use std::path::PathBuf;

use lnk_agent::unpack::UnpackError;
use lnk_net::client::ClientError;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum RegistryError {
    #[error("{text:?} is not a reference to an artifact: {reason}")]
    #[diagnostic(
        code(invalid),
        help("write it as REGISTRY/NAME:TAG, such as registry.example.com/acme/helper:v1")
    )]
    BadReference { text: String, reason: &'static str },
    #[error("there is no {0}")]
    #[diagnostic(
        code(not_found),
        help("check the name and the tag; a registry may also say this of a private artifact")
    )]
    NotFound(String),
    #[error("{0} wants credentials for this, and Docker has none saved for it")]
    #[diagnostic(
        code(denied),
        help("check the name, and run `docker login {0}` or `oras login {0}`")
    )]
    NoCredentials(String),
    #[error("{0} does not allow this with the credentials that Docker has saved for it")]
    #[diagnostic(
        code(denied),
        help("check the name, and run `docker login {0}` or `oras login {0}` again")
    )]
    Denied(String),
    #[error("cannot read Docker's credentials in {}: {reason}", file.display())]
    #[diagnostic(code(damaged))]
    DockerConfig { file: PathBuf, reason: String },
    #[error("cannot get Docker's credentials from {program}: {reason}")]
    #[diagnostic(
        code(failed),
        help("install or unlock it, or remove its name from Docker's config.json")
    )]
    Helper { program: String, reason: String },
    #[error("cannot reach {0}")]
    #[diagnostic(code(unavailable))]
    Unreachable(String, #[source] reqwest::Error),
    #[error("the registry is unavailable: {0}")]
    #[diagnostic(code(unavailable))]
    Unavailable(String),
    #[error("the registry refused: {0}")]
    #[diagnostic(code(failed))]
    Refused(String),
    #[error("the registry's answer {0}")]
    #[diagnostic(code(failed))]
    BadAnswer(&'static str),
    #[error("the registry leads to {0}, which is not HTTPS or is on your own network")]
    #[diagnostic(code(denied))]
    Unsafe(String),
    #[error("{0} does not match its digest, so it was changed or damaged")]
    #[diagnostic(code(damaged))]
    Mismatch(String),
    #[error("the artifact's manifest cannot be read: {0}")]
    #[diagnostic(code(invalid))]
    BadManifest(String),
    #[error("the artifact holds no named files; it may be a container image")]
    #[diagnostic(code(unsupported))]
    NotAFolder,
    #[error("the artifact holds {0:?}, which is not a plain file or folder inside it")]
    #[diagnostic(code(denied))]
    Misplaced(PathBuf),
    #[error("the artifact is larger than the limit of 256 MiB and 50,000 files")]
    #[diagnostic(code(limit_reached))]
    TooLarge,
    #[error(transparent)]
    #[diagnostic(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

impl From<UnpackError> for RegistryError {
    fn from(error: UnpackError) -> Self {
        match error {
            UnpackError::Refused(name) => Self::Misplaced(name),
            UnpackError::TooLarge => Self::TooLarge,
            UnpackError::Io(error) => Self::Io(error),
        }
    }
}
