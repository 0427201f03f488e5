//! Downloads a file and checks it against its pinned hash.

use std::path::Path;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use reqwest::Client;
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;
use url::Url;

use super::InstallError;
use super::progress::Progress;

const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_factor(5.0)
    .with_max_times(2);

pub(super) struct Downloader<'a> {
    pub client: Client,
    pub progress: &'a Progress<'a>,
}

impl Downloader<'_> {
    /// On success the file at `path` has the hash `sha256`.
    pub async fn fetch(&self, url: &Url, sha256: &str, path: &Path) -> Result<(), InstallError> {
        let actual = (|| self.save(url, path))
            .retry(RETRIES)
            .when(|error| matches!(error, InstallError::Download { .. }))
            .await?;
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
