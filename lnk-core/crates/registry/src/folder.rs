//! A folder as layers, in the way of ORAS. A layer is one file, or one folder as a `.tar.gz`. Its
//! annotations say which, and where it goes; its media type means nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use fs_err as fs;
use link_plugin::asp::RelativeName;
use lnk_agent::unpack::{self, Limits};
use tar::{EntryType, Header};

use crate::digest::Digest;
use crate::error::RegistryError;
use crate::manifest::{Descriptor, Manifest};

/// Of an artifact, both as it travels and unpacked.
pub const LIMITS: Limits = Limits {
    bytes: 256 << 20,
    entries: 50_000,
};
const TITLE: &str = "org.opencontainers.image.title";
const UNPACK: &str = "io.deis.oras.content.unpack";
const TAR_DIGEST: &str = "io.deis.oras.content.digest";
const FILE_TYPE: &str = "application/vnd.oci.image.layer.v1.tar";
const FOLDER_TYPE: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
/// The time of every packed file: the start of 2000, since zip cannot hold a time before 1980.
const FIXED_TIME: u64 = 946_684_800;

/// The files to push, by their paths.
pub type Folder = BTreeMap<RelativeName, File>;

pub struct File {
    pub contents: Vec<u8>,
    pub is_executable: bool,
}

/// A layer and its blob for each file and folder at the top.
pub(crate) fn pack(folder: &Folder) -> io::Result<Vec<(Descriptor, Bytes)>> {
    let (mut layers, mut inner) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (name, file) in folder {
        if let Some((top, _)) = name.as_str().split_once('/') {
            inner.entry(top).or_default().push((name, file));
        } else {
            let layer = Descriptor::of(FILE_TYPE, &file.contents).with(TITLE, name.as_str());
            layers.push((layer, Bytes::copy_from_slice(&file.contents)));
        }
    }
    for (top, files) in inner {
        let blob = archive(&files)?;
        let layer = Descriptor::of(FOLDER_TYPE, &blob)
            .with(TITLE, top)
            .with(UNPACK, "true")
            .with(TAR_DIGEST, &tar_digest(&blob)?);
        layers.push((layer, blob.into()));
    }
    Ok(layers)
}

fn archive(files: &[(&RelativeName, &File)]) -> io::Result<Vec<u8>> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    let mut append = |path: &Path, kind, mode, contents: &[u8]| {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(contents.len() as u64);
        header.set_mtime(FIXED_TIME);
        tar.append_data(&mut header, path, contents)
    };
    // ORAS makes no folder that the archive does not list.
    let folders = files.iter().flat_map(|(name, _)| folders_above(name));
    for folder in BTreeSet::from_iter(folders) {
        append(folder, EntryType::Directory, 0o755, &[])?;
    }
    for (name, file) in files {
        let mode = if file.is_executable { 0o755 } else { 0o644 };
        append(name.as_ref(), EntryType::Regular, mode, &file.contents)?;
    }
    tar.into_inner()?.finish()
}

fn folders_above(name: &RelativeName) -> impl Iterator<Item = &Path> {
    let above = Path::new(name.as_str()).ancestors().skip(1);
    above.filter(|folder| !folder.as_os_str().is_empty())
}

fn tar_digest(blob: &[u8]) -> io::Result<String> {
    Ok(Digest::of_stream(GzDecoder::new(blob))?.to_string())
}

/// A layer whose title lies inside the folder.
pub(crate) struct Layer<'a> {
    pub descriptor: &'a Descriptor,
    /// Empty for the folder itself.
    pub title: PathBuf,
}

impl<'a> Layer<'a> {
    /// Those that have a title. Refuses what it can before any is downloaded.
    pub fn all(manifest: &'a Manifest) -> Result<Vec<Self>, RegistryError> {
        let (mut layers, mut room) = (Vec::new(), LIMITS);
        for descriptor in &manifest.layers {
            if let Some(title) = descriptor.annotation(TITLE).filter(|it| !it.is_empty()) {
                room.take(descriptor.size)?;
                let title = Path::new(title);
                let title = inside(title).ok_or_else(|| RegistryError::Misplaced(title.into()))?;
                layers.push(Self { descriptor, title });
            }
        }
        match layers.is_empty() {
            true => Err(RegistryError::NotAFolder),
            false => Ok(layers),
        }
    }

    /// Checks the blob, and adds it to `folder`, in which nothing else may write. It makes no
    /// link, and replaces no file.
    pub fn unpack(
        &self,
        blob: &[u8],
        folder: &Path,
        room: &mut Limits,
    ) -> Result<(), RegistryError> {
        let Self { descriptor, title } = self;
        if blob.len() as u64 != descriptor.size || Digest::of(blob) != descriptor.digest {
            return Err(self.mismatch());
        }
        if descriptor.annotation(UNPACK) != Some("true") {
            room.take(descriptor.size)?;
            let parent = title.parent();
            let parent = parent.ok_or_else(|| RegistryError::Misplaced(".".into()))?;
            fs::create_dir_all(folder.join(parent))?;
            return Ok(fs::File::create_new(folder.join(title))?.write_all(blob)?);
        }
        let belongs = |name: &Path| inside(name).is_some_and(|name| name.starts_with(title));
        unpack::plain(blob, folder, room, belongs)?;
        // Only now is the tar known to be of a bounded size.
        match descriptor.annotation(TAR_DIGEST) {
            Some(digest) if digest != tar_digest(blob)? => Err(self.mismatch()),
            _ => Ok(()),
        }
    }

    pub fn mismatch(&self) -> RegistryError {
        RegistryError::Mismatch(format!("the layer {:?}", self.title))
    }
}

/// The path without its `.` parts, unless it leads outside, or is too deep or odd for a name.
fn inside(path: &Path) -> Option<PathBuf> {
    let path = PathBuf::from_iter(path.components().filter(|it| *it != Component::CurDir));
    let text = path.to_str()?;
    (text.is_empty() || RelativeName::new(text).is_ok()).then_some(path)
}

#[cfg(test)]
mod fuzz {
    use lnk_agent::fuzz::{archive, assert_stays_inside, config};
    use proptest::prelude::*;

    use super::*;

    fn unpack_all(layers: &[(Descriptor, Bytes)], folder: &Path) -> Result<(), RegistryError> {
        let descriptors = layers.iter().map(|(layer, _)| layer.clone());
        let json = serde_json::json!(Manifest::new("a/b", descriptors.collect())).to_string();
        let (manifest, mut room) = (Manifest::parse(json.as_bytes())?, LIMITS);
        fs::create_dir(folder)?;
        let mut pairs = Layer::all(&manifest)?.into_iter().zip(layers);
        pairs.try_for_each(|(layer, (_, blob))| layer.unpack(blob, folder, &mut room))
    }

    fn layer() -> impl Strategy<Value = (Descriptor, Bytes)> {
        let title = r"\.|\.|a|(\.\./|\./|a/){0,2}(a|Home|canary|\.\.|\.)";
        let blob = archive(("a/first", "text"));
        (title, "true|true|false", blob).prop_map(|(title, unpack, blob)| {
            let layer = Descriptor::of(FILE_TYPE, &blob).with(TITLE, &title);
            (layer.with(UNPACK, &unpack), blob.into())
        })
    }

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn no_layers_reach_outside_their_folder(layers in prop::collection::vec(layer(), 1..4)) {
            assert_stays_inside(|folder| drop(unpack_all(&layers, folder)))?;
        }

        #[test]
        fn what_is_packed_comes_out_the_same(
            files in prop::collection::btree_map("((a|a-b|猫|x{90})/){0,3}[a-c é]{1,3}\\.md", any::<Vec<u8>>(), 1..6),
        ) {
            let folder = Folder::from_iter(files.iter().map(|(name, contents)| {
                let file = File { contents: contents.clone(), is_executable: false };
                (RelativeName::new(name).unwrap(), file)
            }));
            assert_stays_inside(|path| {
                unpack_all(&pack(&folder).unwrap(), path).unwrap();
                for (name, contents) in &files {
                    assert_eq!(&fs::read(path.join(name)).unwrap(), contents);
                }
            })?;
        }
    }
}
