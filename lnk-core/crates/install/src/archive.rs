//! A runtime that comes as one `.tar.gz` from its makers.

use std::path::{Path, PathBuf};

use lnk_agent::sync::unblock;
use lnk_agent::unpack::{self, Limits, Links, UnpackError};

use super::InstallError;
use super::download::{Downloader, parse_web_url};
use super::staging::Staging;

pub(super) const LIMITS: Limits = Limits {
    bytes: 16 << 30,
    entries: 1_000_000,
};

pub(super) async fn install(
    url: &str,
    sha256: &str,
    staging: &Staging,
    downloader: &Downloader<'_>,
) -> Result<(), InstallError> {
    let url = parse_web_url(url)
        .ok_or_else(|| InstallError::InvalidPins(format!("{url:?} is not a web address")))?;
    let archive = staging.scratch().join("runtime.tar.gz");
    downloader.fetch(&url, sha256, &archive).await?;

    let unpacked = staging.scratch().join("unpacked");
    let top = unblock(move || extract(&archive, &unpacked)).await;
    let top = top.map_err(|error| InstallError::Unpack(error.into()))?;
    Ok(fs_err::rename(top, staging.runtime())?)
}

fn extract(archive: &Path, into: &Path) -> Result<PathBuf, UnpackError> {
    let archive = fs_err::File::open(archive)?;
    unpack::tree(archive, into, LIMITS, Links::Contained, |_, _| Ok(true))
}

#[cfg(test)]
mod fuzz {
    use lnk_agent::fuzz::{archive, assert_stays_inside, config};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn no_archive_reaches_outside_its_folder(bytes in archive(("Home/first", "text"))) {
            let file = tempfile::NamedTempFile::new()?;
            fs_err::write(&file, bytes)?;
            assert_stays_inside(|folder| drop(extract(file.path(), folder)))?;
        }
    }
}
