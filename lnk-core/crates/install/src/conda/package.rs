//! One package, unpacked into a folder of its own.

use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use bzip2::read::MultiBzDecoder;
use lnk_agent::unpack::{self, UnpackError};
use lnk_agent::untrusted;
use rattler_conda_types::package::{
    EntryPoint, IndexJson, LinkJson, NoArchLinks, PackageFile, PathType, PathsEntry, PathsJson,
};
use zip::ZipArchive;

use crate::archive::LIMITS;

/// The list of a package with 300,000 files.
const MAX_RECORD_BYTES: usize = 100_000_000;

pub(super) struct Package {
    /// It may hold links that lead anywhere.
    pub folder: PathBuf,
    pub index: IndexJson,
    pub paths: Vec<PathsEntry>,
    pub entry_points: Vec<EntryPoint>,
}

impl Package {
    /// Takes a `.conda` or a `.tar.bz2`, and removes it.
    pub fn unpack(archive: &Path, into: &Path) -> Result<Self, UnpackError> {
        let (file, folder) = (fs_err::File::open(archive)?, into.join("pkg"));
        let about = if archive.extension().is_some_and(|it| it == "conda") {
            let mut zip = ZipArchive::new(BufReader::new(file)).map_err(io::Error::from)?;
            for part in ["info", "pkg"] {
                unpack::tar(part_of(&mut zip, part)?, &into.join(part), LIMITS)?;
            }
            into.join("info")
        } else {
            unpack::tar(MultiBzDecoder::new(file), &folder, LIMITS)?;
            folder.clone()
        };
        fs_err::remove_file(archive)?;

        let entry_points = match read::<LinkJson>(&about)?.map(|it| it.noarch) {
            Some(NoArchLinks::Python(python)) => python.entry_points,
            _ => Vec::new(),
        };
        let paths = match read::<PathsJson>(&about)? {
            Some(paths) => paths,
            // Packages from before 2017. They list no folders, and a link is moved as a file is.
            None => PathsJson::from_deprecated(needed(&about)?, read(&about)?, None, None, |_| {
                io::Result::Ok(PathType::HardLink)
            })?,
        };
        Ok(Self {
            folder,
            index: needed(&about)?,
            paths: paths.paths,
            entry_points,
        })
    }
}

fn read<T: PackageFile>(folder: &Path) -> io::Result<Option<T>> {
    let path = T::package_path();
    if folder.join(path).symlink_metadata().is_err() {
        return Ok(None);
    }
    T::from_slice(&untrusted::read_beneath(folder, path, MAX_RECORD_BYTES)?).map(Some)
}

fn needed<T: PackageFile>(folder: &Path) -> io::Result<T> {
    let missing = || io::Error::other(format!("it has no {}", T::package_path().display()));
    read(folder)?.ok_or_else(missing)
}

/// The tar file `<part>-….tar.zst`.
fn part_of(
    zip: &mut ZipArchive<impl io::Read + io::Seek>,
    part: &str,
) -> io::Result<impl io::Read> {
    for index in 0..zip.len() {
        let is_it = zip
            .by_index_raw(index)?
            .name_raw()
            .starts_with(format!("{part}-").as_bytes());
        if is_it {
            return zstd::Decoder::new(zip.by_index(index)?);
        }
    }
    Err(io::Error::other(format!("it has no {part} archive")))
}
