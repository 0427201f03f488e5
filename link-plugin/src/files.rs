//! Reading and writing files whole.

use std::io::{self, Write};
use std::path::Path;

use fs_err as fs;

/// Begins the name of a file that [`write`] has not finished. Its writer holds a lock on it.
pub const STAGED: &str = ".lnk-staged-";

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
        serde_json::from_slice(&bytes)
            .map_err(|error| io::Error::other(format!("{} is damaged: {error}", path.display())))
    };
    read(path)?.map_or_else(|| Ok(T::default()), parse)
}

/// The text that `bytes`, read from `path`, hold, without a byte-order mark.
pub fn decode(bytes: Vec<u8>, path: &Path) -> io::Result<String> {
    let text = String::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
        .ok_or_else(|| {
            let cause = format!("{} is not UTF-8 text; save it as UTF-8", path.display());
            io::Error::new(io::ErrorKind::InvalidData, cause)
        })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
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
