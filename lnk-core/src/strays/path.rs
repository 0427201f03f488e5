//! From a footprint's patterns to what is on the disk.

use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{env, fs};

use glob::Pattern;
use link_plugin::asp::RelativeName;
use link_plugin::stray::Sign;
use nix::fcntl::OFlag;

/// A script, a unit or a shell's settings is shorter than this.
const MAX_SIGN_BYTES: u64 = 1 << 20;

/// Where `/` is, for strays and their service managers. The tests move it.
pub fn system_root() -> PathBuf {
    let chosen = env::var_os("LNK_SYSTEM_ROOT").filter(|root| !root.is_empty());
    chosen.map_or_else(|| "/".into(), PathBuf::from)
}

/// What `pattern` names beneath `base`. The folders that lead to it may be links, as `~/.config`
/// and macOS's `/tmp` can be, but only until a name has a wildcard or `is_own`.
pub fn expand(base: &Path, pattern: &str, is_own: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let parts = Vec::from_iter(pattern.split('/'));
    let is_fixed = |part: &&&str| !part.contains('*') && !is_own(part);
    let fixed = parts[..parts.len() - 1].iter().take_while(is_fixed).count();
    let start = base.join(parts[..fixed].join("/")).canonicalize();
    beneath(start.into_iter().collect(), &parts[fixed..])
}

/// What `pattern` names in `folder`, with no link on the way.
pub fn inside(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    beneath(vec![folder.into()], &Vec::from_iter(pattern.split('/')))
}

fn beneath(start: Vec<PathBuf>, parts: &[&str]) -> Vec<PathBuf> {
    parts.iter().fold(start, |folders, part| {
        let folders = folders.iter().filter(|folder| is_folder(folder));
        folders.flat_map(|folder| matching(folder, part)).collect()
    })
}

fn matching(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut paths = vec![folder.join(pattern)];
    if pattern.contains('*') {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        // A name that cannot be listed on one line is nobody's profile.
        let names = entries.filter_map(|entry| RelativeName::new(entry.file_name().to_str()?).ok());
        let names = names.filter(|name| matches(pattern, name.as_str()));
        paths = names.map(|name| folder.join(name)).collect();
        paths.sort();
    }
    paths.retain(|path| path.symlink_metadata().is_ok());
    paths
}

pub fn matches(pattern: &str, text: &str) -> bool {
    Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(text))
}

pub fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

pub fn shows(path: &Path, sign: &Sign, home: &Path) -> bool {
    let has = |found: Option<String>, text: &str| {
        let text = text
            .replace("{home}", &home.to_string_lossy())
            .to_lowercase();
        found.is_some_and(|found| found.to_lowercase().contains(&text))
    };
    match sign {
        Sign::Holds(name) => !inside(path, name).is_empty(),
        Sign::Mentions(text) => has(beginning(path), text),
        Sign::HoldsMention { file, text } => inside(path, file)
            .iter()
            .any(|file| has(beginning(file), text)),
        Sign::LinksTo(text) => {
            let target = fs::read_link(path).ok();
            has(target.map(|target| target.to_string_lossy().into()), text)
        }
    }
}

fn beginning(path: &Path) -> Option<String> {
    path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
    let file = fs::File::options()
        .read(true)
        .custom_flags(flags.bits())
        .open(path);
    let mut bytes = Vec::new();
    file.ok()?
        .take(MAX_SIGN_BYTES)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

/// The bytes in the files at and beneath `path`, as far as they can be read, following no link.
pub fn size(path: &Path) -> u64 {
    let (mut bytes, mut paths) = (0, vec![path.to_owned()]);
    while let Some(path) = paths.pop() {
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                let entries = fs::read_dir(path).into_iter().flatten().flatten();
                paths.extend(entries.map(|entry| entry.path()));
            }
            found => bytes += found.map_or(0, |found| found.size()),
        }
    }
    bytes
}
