//! A skill's files, held in memory. They are all plain files, whatever their source had.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Cursor, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use fs_err as fs;
use link_plugin::files::{self, DERIVED};
use link_plugin::skills::{FrontMatter, INDEX};
use lnk_agent::text::excerpt;
use lnk_agent::unpack::Limits;
use lnk_agent::untrusted::{self, Node};
use sha2::{Digest, Sha256};
use similar::TextDiff;

use super::error::SkillError;

pub(super) const LIMITS: Limits = Limits {
    bytes: 50 << 20,
    entries: 5_000,
};
/// After this, a diff is still right, but may not be the shortest.
const DIFF_TIME: Duration = Duration::from_secs(1);

#[derive(PartialEq)]
struct File {
    bytes: Vec<u8>,
    is_executable: bool,
}

#[derive(Default, PartialEq)]
pub(super) struct Contents(BTreeMap<PathBuf, File>);

impl Contents {
    /// Leaves out `.git` and the like.
    pub fn of_folder(folder: &Path) -> Result<Self, SkillError> {
        let (mut contents, mut left, mut failure) = (Self::default(), LIMITS, None);
        untrusted::walk(folder, &mut |path, node| {
            if failure.is_some() || DERIVED.iter().any(|derived| path.ends_with(derived)) {
                return Ok(false);
            }
            failure = match node {
                Node::Folder => None,
                Node::File(file) => {
                    let mode = file.metadata()?.permissions().mode();
                    contents.add(path, file, mode, &mut left).err()
                }
                Node::Unreadable => return Err(untrusted::unreadable(&folder.join(path))),
                Node::Link(_) | Node::Special => Some(SkillError::Refused(path.into())),
            };
            Ok(true)
        })?;
        failure.map_or(Ok(contents), Err)
    }

    pub fn of_zip(bytes: &[u8]) -> Result<Self, SkillError> {
        let (mut contents, mut left) = (Self::default(), LIMITS);
        let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index)?;
            let path = PathBuf::from(&*entry.name()?);
            if entry.is_symlink() {
                return Err(SkillError::Refused(path));
            } else if !entry.is_dir() {
                let mode = entry.unix_mode().unwrap_or_default();
                contents.add(&path, entry, mode, &mut left)?;
            }
        }
        let is_derived = |path: &Path| path.iter().any(|it| DERIVED.iter().any(|name| it == *name));
        contents.0.retain(|path, _| !is_derived(path));
        Ok(contents)
    }

    fn add(
        &mut self,
        path: &Path,
        file: impl Read,
        mode: u32,
        left: &mut Limits,
    ) -> Result<(), SkillError> {
        let is_plain = |part: Component| matches!(part, Component::Normal(_) | Component::CurDir);
        // A line end in a name would forge a line of the diff.
        if !path.components().all(is_plain) || path.to_string_lossy().contains(char::is_control) {
            return Err(SkillError::Refused(path.into()));
        }
        let mut bytes = Vec::new();
        left.take(file.take(left.bytes + 1).read_to_end(&mut bytes)? as u64)?;
        let is_executable = mode & 0o100 != 0;
        let path = PathBuf::from_iter(path.components().filter(|it| *it != Component::CurDir));
        self.0.insert(
            path,
            File {
                bytes,
                is_executable,
            },
        );
        Ok(())
    }

    /// The files of the one skill among these.
    pub fn into_skill(self) -> Result<Self, SkillError> {
        let root = skill_root(self.0.keys().map(PathBuf::as_path))?;
        let beneath =
            |(path, file): (PathBuf, File)| Some((path.strip_prefix(&root).ok()?.into(), file));
        Ok(Self(self.0.into_iter().filter_map(beneath).collect()))
    }

    /// Removes each file of this name, in whichever folder, and returns their paths.
    pub fn remove_named(&mut self, name: &str) -> Vec<PathBuf> {
        let named = Vec::from_iter(self.0.keys().filter(|it| it.ends_with(name)).cloned());
        self.0.retain(|path, _| !path.ends_with(name));
        named
    }

    /// The scripts whose `#!` line ends in CRLF. The system takes the CR for a part of that line.
    pub fn crlf_scripts(&self) -> Vec<&Path> {
        let scripts = self.0.iter().filter(|(_, file)| {
            let mut lines = file.bytes.split(|byte| *byte == b'\n');
            file.bytes.starts_with(b"#!") && lines.next().is_some_and(|it| it.ends_with(b"\r"))
        });
        scripts.map(|(path, _)| path.as_path()).collect()
    }

    pub fn bytes_of(&self, path: &Path) -> Option<&[u8]> {
        self.0.get(path).map(|file| &file.bytes[..])
    }

    pub fn front_matter(&self) -> Result<FrontMatter, SkillError> {
        let index = Path::new(INDEX);
        let bytes = self.bytes_of(index).ok_or(SkillError::NoIndex)?;
        Ok(FrontMatter::parse(&files::decode(bytes.into(), index)?))
    }

    /// Link would do this to the agent's copy, which would then count as edited.
    pub fn convert_index_to_utf8(&mut self) {
        if let Some(index) = self.0.get_mut(Path::new(INDEX)) {
            index.bytes = files::to_utf8(std::mem::take(&mut index.bytes));
        }
    }

    pub fn sha256(&self) -> String {
        let mut hasher = Sha256::new();
        for (path, file) in &self.0 {
            hasher.update(path.as_os_str().as_encoded_bytes());
            hasher.update([0, u8::from(file.is_executable)]);
            hasher.update(Sha256::digest(&file.bytes));
        }
        hex::encode(hasher.finalize())
    }

    /// `folder` must not exist. A file that is the same in `old` keeps its time, so that what the
    /// skill has written to its copy in `Local/` is not overwritten.
    pub fn write(&self, folder: &Path, old: &Path) -> io::Result<()> {
        for (name, file) in &self.0 {
            let path = folder.join(name);
            files::write(&path, &file.bytes)?;
            if untrusted::read_beneath(old, name, file.bytes.len()).is_ok_and(|it| it == file.bytes)
            {
                let time = fs::metadata(old.join(name))?.modified()?;
                fs::File::open(&path)?.file().set_modified(time)?;
            }
            let mode = if file.is_executable { 0o755 } else { 0o644 };
            fs::set_permissions(path, PermissionsExt::from_mode(mode))?;
        }
        Ok(())
    }

    /// A unified diff, which names every file that differs.
    pub fn diff(&self, new: &Self) -> String {
        let mut diff = String::new();
        for path in BTreeSet::from_iter(self.0.keys().chain(new.0.keys())) {
            let sides = [self.0.get(path), new.0.get(path)];
            if sides[0] == sides[1] {
                continue;
            }
            let [from, to] = sides.map(|file| match file {
                None => "/dev/null".into(),
                Some(file) if file.is_executable => format!("{} (executable)", path.display()),
                Some(_) => path.display().to_string(),
            });
            diff += &format!("--- {from}\n+++ {to}\n");
            match sides.map(|file| str::from_utf8(file.map_or(&[][..], |it| &it.bytes[..]))) {
                [Ok(old), Ok(new)] => {
                    let lines = TextDiff::configure()
                        .timeout(DIFF_TIME)
                        .diff_lines(old, new);
                    diff += &lines.unified_diff().to_string();
                }
                _ => diff += "This file is not text, so its changes cannot be shown.\n",
            }
        }
        diff
    }
}

/// Whether `folder` may hold something of value that [`Contents::of_folder`] leaves out.
pub(super) fn holds_dependencies(folder: &Path) -> bool {
    let mut is_found = false;
    let walked = untrusted::walk(folder, &mut |path, _| {
        let is_derived = DERIVED.iter().any(|derived| path.ends_with(derived));
        is_found |= is_derived && !path.ends_with("__pycache__");
        Ok(!is_found && !is_derived)
    });
    is_found || walked.is_err()
}

/// The folder of the one skill among these files. A skill may hold further `SKILL.md` files.
pub(super) fn skill_root<'a>(files: impl Iterator<Item = &'a Path>) -> Result<PathBuf, SkillError> {
    let indexes = files.filter(|file| file.ends_with(INDEX));
    let mut roots = Vec::from_iter(indexes.filter_map(Path::parent));
    roots.sort();
    roots.dedup_by(|inner, outer| inner.starts_with(outer));
    match roots[..] {
        [] => Err(SkillError::NoIndex),
        [only] => Ok(only.into()),
        _ => {
            let names = Vec::from_iter(roots.iter().map(|root| root.to_string_lossy()));
            Err(SkillError::Several(excerpt(&names.join(", "), 400)))
        }
    }
}
