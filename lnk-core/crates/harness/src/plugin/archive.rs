//! Taking a plugin's program out of its `.tar.gz`.

use std::io::{self, Read};
use std::path::Path;

use flate2::read::GzDecoder;
use fs_err::os::unix::fs::OpenOptionsExt;

const MAX_UNPACKED_BYTES: u64 = 512 << 20;

/// Writes the regular file that has the name of `program` there. Nothing else is unpacked, so no
/// path, link or mode in the archive has any effect.
pub(super) fn extract(archive: &[u8], program: &Path) -> io::Result<()> {
    let wanted = program.file_name().unwrap_or_default();
    let mut archive = tar::Archive::new(GzDecoder::new(archive).take(MAX_UNPACKED_BYTES));
    for entry in archive.entries()? {
        let mut entry = entry?;
        if !entry.header().entry_type().is_file() || entry.path()?.file_name() != Some(wanted) {
            continue;
        }
        let mut file = fs_err::OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o755)
            .open(program)?;
        if io::copy(&mut entry, &mut file)? < entry.size() {
            let limit = indicatif::HumanBytes(MAX_UNPACKED_BYTES);
            let cause = format!("it is cut short, or holds more than {limit}");
            return Err(io::Error::other(cause));
        }
        return file.sync_all();
    }
    let cause = format!("it holds no file named {}", wanted.display());
    Err(io::Error::other(cause))
}

#[cfg(test)]
mod fuzz {
    use lnk_agent::fuzz::{archive, assert_stays_inside, config};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn the_program_comes_out_whole_or_not_at_all(bytes in archive(("bin/inside", "program"))) {
            assert_stays_inside(|program| {
                if extract(&bytes, program).is_ok() {
                    assert_eq!(program.symlink_metadata().unwrap().len(), "program".len() as u64);
                }
            })?;
        }
    }
}
