//! Minisign keys, and what a plugin's signature vouches for.

use std::fmt;
use std::path::Path;

use link_plugin::files;
use lnk_agent::Name;
use minisign_verify::{PublicKey, Signature};
use semver::Version;
use serde::{Deserialize, Serialize};

use super::{PREFIX, platform};

/// Set by `scripts/release`. Any other build has no release key.
const RELEASE_KEY: Option<&str> = option_env!("LNK_RELEASE_KEY");

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum SignatureError {
    #[error("this lnk was built without a release key, so it has none to check the plugin with")]
    #[diagnostic(
        code(invalid),
        help("pass --key with the minisign public key of the plugin's maker")
    )]
    NoReleaseKey,
    #[error("that is neither a minisign public key nor a file that holds one")]
    #[diagnostic(
        code(invalid),
        help("a public key is 56 characters that begin with RW; its file is often minisign.pub")
    )]
    BadKey,
    #[error("the plugin's signature is not one that minisign made")]
    #[diagnostic(code(damaged))]
    Malformed(#[source] minisign_verify::Error),
    #[error("the plugin was not signed with the key {0}")]
    #[diagnostic(
        code(denied),
        help("if you trust its maker, pass --key with their public key")
    )]
    OtherKey(Key),
    #[error("the archive does not match its signature")]
    #[diagnostic(
        code(denied),
        help("one of the two was damaged or changed; download both again")
    )]
    Mismatch,
    #[error("the signed comment {0:?} names no plugin")]
    #[diagnostic(
        code(invalid),
        help("a plugin's reads `lnk-plugin NAME VERSION PLATFORM`")
    )]
    NotAPlugin(String),
    #[error("the plugin was built for {0:?}, and this machine is {here}", here = platform())]
    #[diagnostic(code(unsupported))]
    OtherPlatform(String),
    #[error("{file:?} is signed as something else: {} {}", claim.name, claim.version)]
    #[diagnostic(
        code(denied),
        help("it was swapped or renamed; get it from its maker again")
    )]
    Swapped { file: String, claim: Claim },
}

/// A minisign public key, in base64.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key(String);

/// What the signed comment says that an archive is.
#[derive(Debug, Clone)]
pub struct Claim {
    pub name: Name,
    pub version: Version,
}

impl Key {
    /// The key that the user named, as itself or by its file, or else the release key.
    pub fn choose(named: Option<&str>) -> Result<Self, SignatureError> {
        let named = named.or(RELEASE_KEY).ok_or(SignatureError::NoReleaseKey)?;
        let in_file = || {
            let text = files::read_text(Path::new(named)).ok()??;
            text.lines().find_map(Self::parse)
        };
        // The error repeats nothing, in case this was a secret key.
        Self::parse(named)
            .or_else(in_file)
            .ok_or(SignatureError::BadKey)
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        PublicKey::from_base64(text).ok().map(|_| Self(text.into()))
    }

    pub fn is_release(&self) -> bool {
        RELEASE_KEY == Some(self.0.as_str())
    }

    /// Checks that this key signed `archive` as a plugin for this machine.
    pub(super) fn verify(&self, archive: &[u8], signature: &str) -> Result<Claim, SignatureError> {
        let key = PublicKey::from_base64(&self.0).map_err(|_| SignatureError::BadKey)?;
        let signature = Signature::decode(signature).map_err(SignatureError::Malformed)?;
        match key.verify(archive, &signature, false) {
            Ok(()) => Claim::parse(signature.trusted_comment()),
            Err(minisign_verify::Error::UnexpectedKeyId) => {
                Err(SignatureError::OtherKey(self.clone()))
            }
            Err(minisign_verify::Error::InvalidSignature) => Err(SignatureError::Mismatch),
            Err(error) => Err(SignatureError::Malformed(error)),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Claim {
    fn parse(comment: &str) -> Result<Self, SignatureError> {
        let unfit = || SignatureError::NotAPlugin(comment.into());
        let ["lnk-plugin", name, version, built_for] = Vec::from_iter(comment.split(' '))[..]
        else {
            return Err(unfit());
        };
        if built_for != platform() {
            return Err(SignatureError::OtherPlatform(built_for.into()));
        }
        Ok(Self {
            name: name.parse().map_err(|_| unfit())?,
            version: version.parse().map_err(|_| unfit())?,
        })
    }

    /// Whoever serves the files could put one signed plugin under the name of another.
    pub(super) fn check_file_name(&self, file: &str) -> Result<(), SignatureError> {
        let Some(mut rest) = file.strip_prefix(PREFIX) else {
            return Ok(());
        };
        let (version, platform) = (format!("-{}", self.version), format!("-{}", platform()));
        for part in [self.name.as_str(), &version, &platform] {
            rest = rest.strip_prefix(part).unwrap_or(rest);
        }
        if matches!(rest, ".tar.gz" | ".tgz") {
            return Ok(());
        }
        Err(SignatureError::Swapped {
            file: file.into(),
            claim: self.clone(),
        })
    }
}
