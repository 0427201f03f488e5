//! One package, unpacked into a folder of its own.

use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use bzip2::read::MultiBzDecoder;
use lnk_agent::unpack::{self, UnpackError};
use rattler_conda_types::package::{
    EntryPoint, IndexJson, LinkJson, NoArchLinks, PackageFile, PathsEntry, PathsJson,
};
use zip::ZipArchive;

use crate::archive::LIMITS;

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

        let entry_points = match LinkJson::from_package_directory(&about).map(|it| it.noarch) {
            Ok(NoArchLinks::Python(python)) => python.entry_points,
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            _ => Vec::new(),
        };
        Ok(Self {
            folder,
            index: IndexJson::from_package_directory(&about)?,
            paths: PathsJson::from_package_directory_with_deprecated_fallback(&about)?.paths,
            entry_points,
        })
    }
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
