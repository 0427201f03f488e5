//! A runtime that is one executable which the user already has.

use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use link_plugin::manifest::Runtime;
use lnk_agent::sync::unblock;
use sha2::{Digest, Sha256};

use super::InstallError;
use super::pins::plain_name;
use super::staging::Staging;

/// Pins the executable that is at `found` now. It keeps that name, even if `found` is a link.
pub async fn pin_executable(found: &Path) -> io::Result<Runtime> {
    let path = fs::canonicalize(found)?.into_os_string().into_string();
    let path = path.map_err(|_| io::Error::other("its path is not UTF-8"))?;
    let file = PathBuf::from(&path);
    Ok(Runtime::Executable {
        name: found
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into(),
        sha256: unblock(move || sha256_of(&file)).await?,
        path,
    })
}

pub(super) async fn install(
    name: &str,
    path: &str,
    sha256: &str,
    staging: &Staging,
) -> Result<(), InstallError> {
    let (original, folder) = (PathBuf::from(path), staging.runtime().join("bin"));
    let changed = || InstallError::ExecutableChanged(path.into());
    if !original.is_file() {
        return Err(changed());
    }
    let copy = folder.join(plain_name(name)?);
    // It is the copy that is checked, since the original could change again.
    let copied = unblock(move || {
        fs::create_dir_all(folder)?;
        io::copy(
            &mut fs::File::open(original)?,
            &mut fs::File::create(&copy)?,
        )?;
        fs::set_permissions(&copy, PermissionsExt::from_mode(0o755))?;
        sha256_of(&copy)
    });
    (copied.await? == sha256).then_some(()).ok_or_else(changed)
}

fn sha256_of(path: &Path) -> io::Result<String> {
    let (mut file, mut hasher) = (fs::File::open(path)?, Sha256::new());
    let mut buffer = vec![0; 1 << 16];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            count => hasher.update(&buffer[..count]),
        }
    }
}
