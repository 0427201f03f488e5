//! A runtime made of conda packages. They are all listed, so nothing is solved here.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use link_plugin::manifest::CondaPackage;
use lnk_agent::sync::unblock;
use rattler::install::{ExternalSymlinkPolicy, Installer};
use rattler::package_cache::PackageCache;
use rattler_conda_types::{Channel, ChannelConfig, PrefixRecord, RepoDataRecord};
use url::Url;

use super::InstallError;
use super::download::{Downloader, parse_web_url};
use super::pins::plain_name;
use super::staging::Staging;
use super::user_env::UserEnv;

/// Beside the runtime: the commands that each of its packages has.
pub(super) const COMMANDS: &str = "commands.json";
const PARALLEL_DOWNLOADS: usize = 6;

pub(super) async fn install(
    packages: &[CondaPackage],
    staging: &Staging,
    user: &UserEnv,
    downloader: &Downloader<'_>,
) -> Result<(), InstallError> {
    let scratch = staging.scratch();
    let downloads = scratch.join("downloads");
    fs_err::create_dir(&downloads)?;

    // Rattler would unpack as it downloads; fetching here checks each hash first.
    let channel = channel(user, &scratch)?;
    let fetches: Vec<_> = packages
        .iter()
        .map(|package| fetch(package, &channel, downloader, &downloads))
        .collect();
    let records: Vec<_> = stream::iter(fetches)
        .buffer_unordered(PARALLEL_DOWNLOADS)
        .try_collect()
        .await?;

    Installer::new()
        .with_package_cache(PackageCache::new(scratch.join("conda")))
        .with_alternative_target_prefix(staging.final_runtime())
        .with_execute_link_scripts(false)
        .with_external_symlink_policy(ExternalSymlinkPolicy::Deny)
        .install(staging.runtime(), records)
        .await
        .map_err(|error| InstallError::Unpack(error.into()))?;

    let runtime = staging.runtime();
    unblock(move || {
        list_commands(&runtime)?;
        // Rattler's records are private, name the staging folder, and serve only to update.
        fs_err::remove_dir_all(runtime.join("conda-meta"))?;
        deny_shared_writes(&runtime)
    })
    .await?;
    Ok(())
}

fn list_commands(runtime: &Path) -> io::Result<()> {
    let mut commands = BTreeMap::new();
    for record in PrefixRecord::collect_from_prefix::<PrefixRecord>(runtime)? {
        let in_bin = record.files.iter().filter_map(|file| {
            let name = file.strip_prefix("bin").ok()?.to_str()?;
            Some(name.to_owned())
        });
        let package = record.repodata_record.package_record.name.as_normalized();
        commands.insert(package.to_owned(), Vec::from_iter(in_bin));
    }
    let listing = serde_json::to_vec(&commands)?;
    fs_err::write(runtime.with_file_name(COMMANDS), listing)
}

/// Conda packages mark their files group-writable, whatever the umask.
fn deny_shared_writes(dir: &Path) -> io::Result<()> {
    for entry in fs_err::read_dir(dir)? {
        let entry = entry?;
        let metadata = entry.metadata()?;
        if metadata.is_dir() {
            deny_shared_writes(&entry.path())?;
        } else if metadata.is_file() {
            let mode = metadata.permissions().mode() & 0o755;
            fs_err::set_permissions(entry.path(), Permissions::from_mode(mode))?;
        }
    }
    Ok(())
}

pub(super) fn channel(user: &UserEnv, scratch: &Path) -> Result<Channel, InstallError> {
    match user.text("LNK_CONDA_CHANNEL") {
        Some(mirror) => parse_web_url(mirror)
            .map(Channel::from_url)
            .ok_or(InstallError::InvalidChannel),
        None => {
            let config = ChannelConfig::default_with_root_dir(scratch.to_owned());
            Ok(Channel::from_name("conda-forge", &config))
        }
    }
}

/// Downloads a package, and returns a record that points at the checked file.
async fn fetch(
    package: &CondaPackage,
    channel: &Channel,
    downloader: &Downloader<'_>,
    downloads: &Path,
) -> Result<RepoDataRecord, InstallError> {
    // Rattler names its own folders and records after these.
    for part in [&package.name, &package.version, &package.build] {
        plain_name(part)?;
    }
    let subdir = plain_name(&package.subdir)?;
    let file_name = plain_name(&package.file_name)?;
    let invalid = |reason: String| InstallError::InvalidPins(format!("{file_name}: {reason}"));

    let path = downloads.join(file_name);
    let mut record = serde_json::json!(package);
    record["url"] = serde_json::json!(Url::from_file_path(&path).ok());
    let record = serde_json::from_value(record).map_err(|error| invalid(error.to_string()))?;

    let url = channel
        .base_url
        .url()
        .join(&format!("{subdir}/{file_name}"));
    let url = url.map_err(|error| invalid(error.to_string()))?;
    downloader.fetch(&url, &package.sha256, &path).await?;
    Ok(record)
}
