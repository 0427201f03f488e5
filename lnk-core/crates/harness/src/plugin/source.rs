//! Where a plugin's archive comes from. Its signature lies beside it.

use std::convert::Infallible;
use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use reqwest::StatusCode;
use url::Url;

const SIGNATURE_SUFFIX: &str = ".minisig";
const MAX_ARCHIVE_BYTES: u64 = 256 << 20;
const MAX_SIGNATURE_BYTES: u64 = 16 << 10;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum SourceError {
    #[error("there is no file {0}")]
    #[diagnostic(code(not_found))]
    Missing(String),
    #[error("the plugin is not signed: there is no {0}")]
    #[diagnostic(
        code(denied),
        help("Link adds only signed plugins; get the signature from its maker")
    )]
    Unsigned(String),
    #[error("{what} is larger than {:.2}", bytesize::ByteSize(*limit))]
    #[diagnostic(code(limit_reached))]
    TooLarge { what: String, limit: u64 },
    #[error("cannot download {what}")]
    #[diagnostic(
        code(unavailable),
        help("check the address, your network and any proxy, then try again")
    )]
    Download {
        what: String,
        source: reqwest::Error,
    },
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

#[derive(Debug, Clone)]
pub enum Source {
    File(PathBuf),
    Web(Url),
}

impl Source {
    /// The archive and its signature, in memory: what is checked cannot change before it is used.
    pub(super) async fn fetch(&self) -> Result<(Vec<u8>, String), SourceError> {
        let archive = self.read(MAX_ARCHIVE_BYTES).await?;
        let archive = archive.ok_or_else(|| SourceError::Missing(self.to_string()))?;
        let beside = self.signature();
        let signature = beside.read(MAX_SIGNATURE_BYTES).await?;
        let signature = signature.ok_or_else(|| SourceError::Unsigned(beside.to_string()))?;
        Ok((archive, String::from_utf8_lossy(&signature).into()))
    }

    pub(super) fn file_name(&self) -> String {
        let path = match self {
            Self::File(path) => path,
            Self::Web(url) => Path::new(url.path()),
        };
        let name = path.file_name().unwrap_or_default();
        name.to_string_lossy().into()
    }

    fn signature(&self) -> Self {
        let mut source = self.clone();
        match &mut source {
            Self::File(path) => path.as_mut_os_string().push(SIGNATURE_SUFFIX),
            Self::Web(url) => url.set_path(&format!("{}{SIGNATURE_SUFFIX}", url.path())),
        }
        source
    }

    /// `None` if it is not there.
    async fn read(&self, limit: u64) -> Result<Option<Vec<u8>>, SourceError> {
        let what = self.to_string();
        let bytes = match self {
            Self::File(path) => read_past(path, limit)?,
            Self::Web(url) => {
                download_past(url, limit)
                    .await
                    .map_err(|error| SourceError::Download {
                        what: what.clone(),
                        source: error.without_url(),
                    })?
            }
        };
        match bytes {
            Some(bytes) if bytes.len() as u64 > limit => Err(SourceError::TooLarge { what, limit }),
            bytes => Ok(bytes),
        }
    }
}

/// Stops as soon as it has more than `limit`.
fn read_past(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    // Opening a pipe would wait for ever.
    if !path.is_file() {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    let mut file = fs_err::File::open(path)?.take(limit + 1);
    file.read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

/// Stops as soon as it has more than `limit`.
async fn download_past(url: &Url, limit: u64) -> reqwest::Result<Option<Vec<u8>>> {
    let client = lnk_net::client::downloader()?;
    let response = client.get(url.clone()).send().await?;
    if response.status() == StatusCode::NOT_FOUND {
        return Ok(None);
    }
    let (mut response, mut bytes) = (response.error_for_status()?, Vec::new());
    while bytes.len() as u64 <= limit
        && let Some(chunk) = response.chunk().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(Some(bytes))
}

impl FromStr for Source {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(match Url::parse(text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Self::Web(url),
            _ => Self::File(text.into()),
        })
    }
}

/// Without the credentials that an address can hold.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Web(url) => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
        }
    }
}
