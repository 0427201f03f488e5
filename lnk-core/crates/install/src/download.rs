//! Downloads a file and checks it against its pinned hash.

use std::path::Path;
use std::time::Duration;

use reqwest::Client;
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;
use url::Url;

use super::InstallError;
use super::progress::Progress;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];

pub(super) struct Downloader<'a> {
    client: Client,
    progress: &'a Progress,
}

impl<'a> Downloader<'a> {
    pub fn new(progress: &'a Progress) -> Result<Self, InstallError> {
        let client = Client::builder()
            .user_agent(concat!("lnk/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(STALL_TIMEOUT)
            // The hash is of the compressed bytes.
            .no_gzip()
            .build()
            .map_err(InstallError::Tls)?;
        Ok(Downloader { client, progress })
    }

    /// On success the file at `path` has the hash `sha256`.
    pub async fn fetch(&self, url: &Url, sha256: &str, path: &Path) -> Result<(), InstallError> {
        let mut delays = RETRY_DELAYS.into_iter();
        let actual = loop {
            match (self.save(url, path).await, delays.next()) {
                (Err(InstallError::Download { .. }), Some(delay)) => {
                    tokio::time::sleep(delay).await
                }
                (result, _) => break result?,
            }
        };
        if actual.eq_ignore_ascii_case(sha256) {
            return Ok(());
        }
        Err(InstallError::WrongHash {
            what: without_credentials(url),
            source: format!("expected sha256 {}, got {actual}", sha256.escape_debug()).into(),
        })
    }

    /// Returns the sha256 of what it saved.
    async fn save(&self, url: &Url, path: &Path) -> Result<String, InstallError> {
        let failed = |error: reqwest::Error| InstallError::Download {
            what: without_credentials(url),
            source: error.without_url().into(),
        };
        let response = self.client.get(url.clone()).send().await.map_err(failed)?;
        let mut response = response.error_for_status().map_err(failed)?;

        let mut file = tokio::fs::File::from_std(fs_err::File::create(path)?.into_file());
        let mut hasher = Sha256::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            hasher.update(&chunk);
            file.write_all(&chunk).await?;
            self.progress.downloaded(chunk.len());
        }
        file.flush().await?;
        Ok(hex::encode(hasher.finalize()))
    }
}

pub(super) fn parse_web_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    matches!(url.scheme(), "http" | "https").then_some(url)
}

fn without_credentials(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}
