//! Reading and writing files whole.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use encoding_rs::UTF_8;
use fs_err as fs;
use sha2::{Digest, Sha256};

/// Begins the name of a file that [`write`] has not finished. Its writer holds a lock on it.
pub const STAGED: &str = ".lnk-staged-";
/// Folders that are made again from what is beside them.
pub const DERIVED: [&str; 4] = [".git", "node_modules", "__pycache__", ".venv"];
/// Anything deeper beneath a folder is not looked at.
pub(crate) const MAX_DEPTH: usize = 12;

/// The file's bytes, or `None` if there is no such file.
pub fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        // Opening a pipe would wait for ever.
        Ok(metadata) if !metadata.is_file() => Err(io::Error::other(format!(
            "{} is not a regular file",
            path.display()
        ))),
        _ => fs::read(path).map(Some),
    }
}

/// The file's text without a byte-order mark, or `None` if there is no such file.
pub fn read_text(path: &Path) -> io::Result<Option<String>> {
    read(path)?.map(|bytes| decode(bytes, path)).transpose()
}

/// A record that Link wrote, or the default if there is no such file.
pub fn read_json<T: serde::de::DeserializeOwned + Default>(path: &Path) -> io::Result<T> {
    let parse = |bytes: Vec<u8>| {
        serde_json::from_slice(&bytes).map_err(|error| {
            let cause = format!("{} is damaged: {error}", path.display());
            io::Error::new(io::ErrorKind::InvalidData, cause)
        })
    };
    read(path)?.map_or_else(|| Ok(T::default()), parse)
}

/// The text that `bytes`, read from `path`, hold: UTF-8, or UTF-16 with its byte-order mark.
pub fn decode(bytes: Vec<u8>, path: &Path) -> io::Result<String> {
    let (text, _, is_malformed) = UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        let cause = format!("{} is not UTF-8 text; save it as UTF-8", path.display());
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    }
    Ok(text.into_owned())
}

/// UTF-16 with its byte-order mark as UTF-8, and any other bytes as they are.
pub fn to_utf8(bytes: Vec<u8>) -> Vec<u8> {
    match UTF_8.decode(&bytes) {
        (text, encoding, false) if encoding != UTF_8 => text.into_owned().into_bytes(),
        _ => bytes,
    }
}

/// Saves a UTF-16 file again as UTF-8. For a file that a harness reads by itself.
pub fn convert_to_utf8(path: &Path) -> io::Result<()> {
    read(path)?.map_or(Ok(()), |bytes| write(path, to_utf8(bytes)).map(drop))
}

/// A value that differs once any of these files, or any visible file beneath these folders, has
/// changed. No file is read. `None` while a change is so recent that the next could go unnoticed.
pub fn revision(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Option<String> {
    let mut hasher = Sha256::new();
    for path in paths {
        hash_metadata(path.as_ref(), MAX_DEPTH, &mut hasher)?;
    }
    Some(hex::encode(hasher.finalize()))
}

fn hash_metadata(path: &Path, depth: usize, hasher: &mut Sha256) -> Option<()> {
    hasher.update(path.as_os_str().as_encoded_bytes());
    match path.metadata() {
        Err(error) => hasher.update(error.kind().to_string()),
        Ok(file) if !file.is_dir() => {
            let changed = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32);
            // Two writes within one tick of the file system's clock get the same time.
            let tick = Duration::from_millis(if file.ctime_nsec() == 0 { 2000 } else { 20 });
            SystemTime::now()
                .duration_since(UNIX_EPOCH + changed + tick)
                .ok()?;
            hasher.update(format!(" {} {} {changed:?}\n", file.ino(), file.len()));
        }
        Ok(_) if depth == 0 => {}
        Ok(_) => {
            let mut entries = path.read_dir().ok()?.collect::<Result<Vec<_>, _>>().ok()?;
            entries.sort_by_key(std::fs::DirEntry::file_name);
            for entry in entries {
                let name = entry.file_name();
                if !name.as_encoded_bytes().starts_with(b".")
                    && DERIVED.iter().all(|derived| name != *derived)
                {
                    let is_link = entry.file_type().ok()?.is_symlink();
                    hash_metadata(&entry.path(), if is_link { 0 } else { depth - 1 }, hasher)?;
                }
            }
        }
    }
    Some(())
}

/// Replaces the file in one step, unless it already holds `contents`. Returns whether it did.
/// A new file is private to the user; one that exists keeps its mode, and a link stays a link.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<bool> {
    let contents = contents.as_ref();
    if read(path)?.as_deref() == Some(contents) {
        return Ok(false);
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut staged = tempfile::Builder::new()
        .prefix(STAGED)
        .tempfile_in(folder)?;
    // Never waited for: a harness that can read the folder could hold it.
    staged.as_file().try_lock().ok();
    if let Ok(old) = path.metadata() {
        staged.as_file().set_permissions(old.permissions())?;
    }
    staged.write_all(contents)?;
    staged.as_file().sync_all()?;
    staged.persist(path)?;
    Ok(true)
}

/// Removes a file or a folder with all that it holds, following no link. Absent is fine.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        _ => fs::remove_file(path),
    }
}
