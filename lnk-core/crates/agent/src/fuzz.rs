//! What the parsers' properties share.

use std::io::Write;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use tar::EntryType;

/// Seeded. `PROPTEST_CASES` sets the number of cases.
pub fn config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

/// A `.tar.gz` that begins with the file `first`, and goes on with odd names, links and kinds.
/// Some are damaged or cut short.
pub fn archive(first: (&'static str, &'static str)) -> impl Strategy<Value = Vec<u8>> {
    let name = || "(Home/|Home/|\\.\\./|\\./|a/){0,2}(a|b|Home|canary|\\.\\.|agent\\.toml)";
    let kind = select(b"0000122556xLS".as_slice()).prop_map(EntryType::new);
    let entries = prop::collection::vec((name(), kind, name(), any::<u32>(), any::<u64>()), 0..5);
    let damage = || prop::option::weighted(0.15, any::<Index>());
    (entries, damage(), damage()).prop_map(move |(entries, flip, cut)| {
        let mut tar = tar::Builder::new(Vec::new());
        let label = (first.0.into(), EntryType::Regular, String::new(), 0o644, 0);
        for (name, kind, target, mode, time) in [label].into_iter().chain(entries) {
            let contents = if kind.is_file() { first.1 } else { "" };
            let mut header = tar::Header::new_gnu();
            // The setters would refuse these names.
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_entry_type(kind);
            header.set_mode(mode & 0o7777);
            header.set_mtime(time);
            header.set_size(contents.len() as u64);
            header.set_cksum();
            tar.append(&header, contents.as_bytes())
                .expect("it is in memory");
        }
        let mut bytes = tar.into_inner().expect("it is in memory");
        if let Some(flip) = flip {
            *flip.get_mut(&mut bytes) ^= 0xff;
        }
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
        let mut zipped = GzEncoder::new(Vec::new(), Compression::none());
        zipped
            .write_all(&bytes)
            .and_then(|()| zipped.finish())
            .expect("it is in memory")
    })
}

/// Gives `unpack` a path deep in a scratch folder, and checks that it touches nothing beside it.
pub fn assert_stays_inside(unpack: impl FnOnce(&Path)) -> std::io::Result<()> {
    let scratch = tempfile::tempdir()?;
    let parent = scratch.path().join("1/2/3/4");
    let (canary, inside) = (parent.join("canary"), parent.join("inside"));
    fs_err::create_dir_all(&parent)?;
    fs_err::write(&canary, "alive")?;
    unpack(&inside);
    assert_eq!(fs_err::read(&canary)?, b"alive");
    let mut expected = vec![canary.clone(), inside];
    for folder in parent.ancestors().take(5) {
        for entry in fs_err::read_dir(folder)? {
            let path = entry?.path();
            assert!(expected.contains(&path), "{path:?} was made");
        }
        expected = vec![PathBuf::from(folder)];
    }
    Ok(())
}
