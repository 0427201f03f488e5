//! Reading an archive, which may be anyone's.

use std::io::Read;
use std::path::Path;

use super::{ArchiveError, FORMAT, LABEL, LIMITS, may_travel, stays_in_home};
use crate::folder::local_name;
use crate::unpack::{self, Limits, Links};

const MAX_LABEL_BYTES: u64 = 1 << 20;
const LIMITS_WITH_LABEL: Limits = Limits {
    bytes: LIMITS.bytes + MAX_LABEL_BYTES,
    entries: LIMITS.entries + 1,
};

/// Returns the old and the new name of each thing that it had to rename.
pub fn extract(archive: impl Read, folder: &Path) -> Result<Vec<[String; 2]>, ArchiveError> {
    let mut format = None;
    let admit = |name: &Path, contents: &mut dyn Read| {
        if format.is_none() {
            format = format_in(name, contents);
            return (format == Some(FORMAT))
                .then_some(false)
                .ok_or(ArchiveError::NotAnAgent);
        }
        let top = name.iter().next().and_then(|top| top.to_str());
        let misplaced = || ArchiveError::Misplaced(name.to_string_lossy().into());
        top.is_some_and(may_travel)
            .then_some(true)
            .ok_or_else(misplaced)
    };
    let links = Links::Symbolic(stays_in_home);
    let unpacked = unpack::tree(archive, folder, LIMITS_WITH_LABEL, links, admit);
    match format {
        // What is in `Local/` runs on every harness, so no archive may fill it.
        Some(FORMAT) => unpacked.and_then(|_| Ok(local_name::set_aside(folder, "restored")?)),
        Some(other) => Err(ArchiveError::UnknownFormat(other)),
        None => Err(ArchiveError::NotAnAgent),
    }
}

/// The format that an entry names, if it is the label.
fn format_in(name: &Path, contents: &mut dyn Read) -> Option<u64> {
    let label = (name == Path::new(LABEL)).then(|| contents.take(MAX_LABEL_BYTES))?;
    serde_json::from_reader::<_, serde_json::Value>(label).ok()?["format"].as_u64()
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
