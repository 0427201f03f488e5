//! A runtime that comes as one `.tar.gz` from its makers.

use std::io;
use std::path::{Component, Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use flate2::read::GzDecoder;

use super::download::{Downloader, parse_web_url};
use super::progress::Progress;
use super::staging::Staging;
use super::{InstallError, unblock};

pub(super) async fn install(
    url: &str,
    sha256: &str,
    staging: &Staging,
    progress: &Progress,
) -> Result<(), InstallError> {
    let url = parse_web_url(url)
        .ok_or_else(|| InstallError::InvalidPins(format!("{url:?} is not a web address")))?;
    let archive = staging.scratch().join("runtime.tar.gz");
    Downloader::new(progress)?
        .fetch(&url, sha256, &archive)
        .await?;

    let unpacked = staging.scratch().join("unpacked");
    let top = unblock(move || {
        unpack(&archive, &unpacked)?;
        let top = top_of(unpacked)?;
        check_links(
            &Dir::open_ambient_dir(&top, ambient_authority())?,
            Path::new("."),
        )?;
        Ok(top)
    })
    .await
    .map_err(|error| InstallError::Unpack(error.into()))?;
    Ok(fs_err::rename(top, staging.runtime())?)
}

fn unpack(archive: &Path, into: &Path) -> io::Result<()> {
    fs_err::create_dir(into)?;
    let mut archive = tar::Archive::new(GzDecoder::new(fs_err::File::open(archive)?));
    archive.set_mask(0o022);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !path.components().all(descends) {
            return Err(leads_outside(&path));
        }
        // Folders are made as files need them, so none is too restricted to fill or remove.
        if !entry.header().entry_type().is_dir() {
            // This refuses to write through, or hard-link to, anything outside `into`.
            entry.unpack_in(into)?;
        }
    }
    Ok(())
}

/// The archive's one folder, or else all of it.
fn top_of(dir: PathBuf) -> io::Result<PathBuf> {
    let entries = fs_err::read_dir(&dir)?.collect::<io::Result<Vec<_>>>()?;
    match entries.as_slice() {
        [entry] if entry.file_type()?.is_dir() => Ok(entry.path()),
        _ => Ok(dir),
    }
}

/// Refuses any symbolic link under `dir` that leaves `top`, which a `Dir` will not follow.
fn check_links(top: &Dir, dir: &Path) -> io::Result<()> {
    for entry in top.read_dir(dir)? {
        let entry = entry?;
        let path = dir.join(entry.file_name());
        let kind = entry.file_type()?;
        if kind.is_dir() {
            check_links(top, &path)?;
        } else if kind.is_symlink() && top.try_exists(&path).is_err() {
            return Err(leads_outside(&path));
        }
    }
    Ok(())
}

fn leads_outside(path: &Path) -> io::Error {
    io::Error::other(format!("{path:?} leads outside the archive's folder"))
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
            assert_stays_inside(|folder| drop(unpack(file.path(), folder)))?;
        }
    }
}
