//! Reading an archive, which may be anyone's.

use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use flate2::read::GzDecoder;
use fs_err as fs;
use tar::EntryType;

use super::{ArchiveError, FORMAT, LABEL, Room, may_travel, stays_in_home};

/// How much may come between two files' contents. The tar library reads a long name whole.
const MAX_HEADER_BYTES: u64 = 1 << 20;

pub fn extract(archive: impl Read, folder: &Path) -> Result<(), ArchiveError> {
    let allowance = std::cell::Cell::new(MAX_HEADER_BYTES);
    let mut tar = tar::Archive::new(Metered {
        inner: GzDecoder::new(archive),
        allowance: &allowance,
    });
    let mut entries = tar.entries()?;
    let label = entries
        .next()
        .and_then(Result::ok)
        .filter(|label| label.path().is_ok_and(|path| path == Path::new(LABEL)));
    let label = label.and_then(|label| serde_json::from_reader::<_, serde_json::Value>(label).ok());
    match label.and_then(|label| label["format"].as_u64()) {
        Some(FORMAT) => {}
        Some(other) => return Err(ArchiveError::UnknownFormat(other)),
        None => return Err(ArchiveError::NotAnAgent),
    }

    let (mut room, mut links) = (Room::FULL, Vec::new());
    for entry in entries {
        let mut entry = entry?;
        room.take(entry.size())?;
        allowance.set(entry.size() + MAX_HEADER_BYTES);
        let name = entry.path()?.into_owned();
        let misplaced = || ArchiveError::Misplaced(name.to_string_lossy().into());
        let (path, kind) = (folder.join(&name), entry.header().entry_type());
        if !has_place(&name) {
            return Err(misplaced());
        }
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        match (kind, entry.link_name()?.map(PathBuf::from)) {
            (EntryType::Directory, _) => fs::create_dir_all(path)?,
            (EntryType::Regular, _) => {
                let mut file = fs::File::create_new(path)?;
                io::copy(&mut entry, &mut file)?;
                file.set_permissions(PermissionsExt::from_mode(
                    entry.header().mode()? & 0o755 | 0o600,
                ))?;
                UNIX_EPOCH
                    .checked_add(Duration::from_secs(entry.header().mtime()?))
                    .map(|time| file.file().set_modified(time));
            }
            (EntryType::Symlink, Some(target)) if stays_in_home(&name, &target) => {
                links.push((target, path))
            }
            _ => return Err(misplaced()),
        }
    }
    // Only the end of the stream holds the checksum.
    io::copy(&mut tar.into_inner(), &mut io::sink())?;
    // Last, when every folder on the way to a link is known to be a real one.
    Ok(links
        .into_iter()
        .try_for_each(|(target, path)| fs::os::unix::fs::symlink(target, path))?)
}

fn has_place(path: &Path) -> bool {
    let is_plain = path
        .components()
        .all(|part| matches!(part, Component::Normal(_)));
    let top = path
        .iter()
        .next()
        .and_then(|top| top.to_str())
        .unwrap_or_default();
    is_plain && !top.is_empty() && may_travel(top)
}

/// Fails once more has been read than is allowed.
struct Metered<'a, R> {
    inner: R,
    allowance: &'a std::cell::Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance
            .set(left.ok_or_else(|| io::Error::other("the archive holds an oversized header"))?);
        Ok(count)
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{archive, assert_stays_inside, config};

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn no_archive_reaches_outside_its_folder(bytes in archive((LABEL, r#"{"format": 1}"#))) {
            assert_stays_inside(|folder| drop(extract(bytes.as_slice(), folder)))?;
        }
    }
}
