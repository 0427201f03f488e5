//! What a plugin prints as its manifest.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use link_plugin::files;
use link_plugin::manifest::{Manifest, PROTOCOL};
use lnk_agent::Name;
use sandbox_profiles::Policy;

use super::PluginError;
use crate::sandbox::Sandboxer;

const MANIFEST_TIME: Duration = Duration::from_secs(30);

/// Runs `program manifest` in a sandbox with no network and nothing writable.
pub async fn ask(program: &Path, sandboxer: &Sandboxer) -> Result<Manifest, PluginError> {
    parse(program, &print(program, sandboxer).await?)
}

/// The same, asked once for each build of the plugin: its sandbox holds nothing else that could
/// change the answer.
pub async fn recall(
    name: &Name,
    program: &Path,
    sandboxer: &Sandboxer,
) -> Result<Manifest, PluginError> {
    let (record, build) = (record_of(name, sandboxer), build_of(program)?);
    if let Ok(Some(recorded)) = files::read(&record)
        && let Some(printed) = recorded.strip_prefix(build.as_bytes())
        && let Ok(manifest) = parse(program, printed)
    {
        return Ok(manifest);
    }
    let printed = print(program, sandboxer).await?;
    // A command that only looks makes no folder. Without the record, the next one asks again.
    if sandboxer.layout.agents().exists() {
        files::write(&record, [build.as_bytes(), &printed].concat()).ok();
    }
    parse(program, &printed)
}

pub fn check_protocol(program: &Path, manifest: &Manifest) -> Result<(), PluginError> {
    if manifest.protocol == PROTOCOL {
        return Ok(());
    }
    Err(PluginError::OtherProtocol {
        path: program.into(),
        protocol: manifest.protocol,
    })
}

fn record_of(name: &Name, sandboxer: &Sandboxer) -> PathBuf {
    sandboxer.layout.manifests().join(name.as_str())
}

/// A line that differs after any change to the file. No installer can set its `ctime`.
fn build_of(program: &Path) -> std::io::Result<String> {
    let file = fs_err::metadata(program)?;
    let (place, changed) = ((file.dev(), file.ino()), (file.ctime(), file.ctime_nsec()));
    Ok(format!("{place:?} {changed:?} {}\n", file.len()))
}

async fn print(program: &Path, sandboxer: &Sandboxer) -> Result<Vec<u8>, PluginError> {
    let policy = Policy {
        read: vec![program.into()],
        ..Policy::default()
    };
    let args = ["manifest".as_ref()];
    Ok(sandboxer
        .output(policy, program, &args, Path::new("/"), MANIFEST_TIME)
        .await?)
}

fn parse(program: &Path, printed: &[u8]) -> Result<Manifest, PluginError> {
    let mut manifest: Manifest =
        serde_json::from_slice(printed).map_err(|source| PluginError::BadManifest {
            path: program.into(),
            source,
        })?;
    check_protocol(program, &manifest)?;
    // A harness's name becomes a folder.
    manifest
        .harnesses
        .retain(|harness| harness.name.parse::<Name>().is_ok());
    Ok(manifest)
}
