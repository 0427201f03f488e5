//! A runtime made of conda packages. They are all listed, so nothing is solved here.

mod package;
mod prefix;
mod relocate;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use link_plugin::manifest::CondaPackage;
use lnk_agent::sync::unblock;
use lnk_agent::unpack::UnpackError;
use rattler_conda_types::{Channel, ChannelConfig, PackageRecord};
use serde::Deserialize;

use self::package::Package;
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
    let channel = channel(user, &scratch)?;
    let fetches = dependencies_first(packages)?.into_iter().enumerate();
    let fetches = Vec::from_iter(fetches.map(|(number, package)| {
        let (folder, channel) = (scratch.join(format!("conda/{number}")), &channel);
        async move { fetch(package, channel, downloader, &folder).await }
    }));
    let unpacked: Vec<_> = stream::iter(fetches)
        .buffered(PARALLEL_DOWNLOADS)
        .try_collect()
        .await?;

    let (runtime, final_path) = (staging.runtime(), staging.final_runtime());
    let assemble = move || {
        let final_path = final_path.to_str();
        let final_path =
            final_path.ok_or_else(|| io::Error::other("the Store's path is not UTF-8"))?;
        let commands = prefix::assemble(&unpacked, &runtime, final_path);
        let commands = commands.map_err(|error| unpacking(error.into()))?;
        let listing = serde_json::to_vec(&commands).map_err(io::Error::from)?;
        Ok(fs_err::write(runtime.with_file_name(COMMANDS), listing)?)
    };
    unblock(assemble).await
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

/// So that a package may replace a file of one that it depends on.
fn dependencies_first(packages: &[CondaPackage]) -> Result<Vec<&CondaPackage>, InstallError> {
    #[derive(Clone)]
    struct Listed<'a>(PackageRecord, &'a CondaPackage);

    impl AsRef<PackageRecord> for Listed<'_> {
        fn as_ref(&self) -> &PackageRecord {
            &self.0
        }
    }

    let listed = packages.iter().map(|package| {
        // They appear in messages.
        for part in [&package.name, &package.version, &package.build] {
            plain_name(part)?;
        }
        let record = PackageRecord::deserialize(serde_json::json!(package));
        Ok(Listed(
            record.map_err(|error| invalid(package, error))?,
            package,
        ))
    });
    let sorted = PackageRecord::sort_topologically(listed.collect::<Result<_, InstallError>>()?);
    Ok(sorted.into_iter().map(|listed| listed.1).collect())
}

/// Unpacks a package only once its hash has been checked.
async fn fetch(
    package: &CondaPackage,
    channel: &Channel,
    downloader: &Downloader<'_>,
    folder: &Path,
) -> Result<Package, InstallError> {
    let (subdir, file_name) = (
        plain_name(&package.subdir)?,
        plain_name(&package.file_name)?,
    );
    let url = channel
        .base_url
        .url()
        .join(&format!("{subdir}/{file_name}"));
    let url = url.map_err(|error| invalid(package, error))?;
    let (archive, unpacked) = (folder.join(file_name), folder.join(".unpacked"));
    fs_err::create_dir_all(folder)?;
    downloader.fetch(&url, &package.sha256, &archive).await?;
    let unpacked = unblock(move || Package::unpack(&archive, &unpacked)).await;
    let unpacked = unpacked.map_err(unpacking)?;
    match unpacked.index.name.as_normalized() {
        name if name.eq_ignore_ascii_case(&package.name) => Ok(unpacked),
        other => Err(invalid(package, format!("it holds the package {other}"))),
    }
}

fn invalid(package: &CondaPackage, reason: impl std::fmt::Display) -> InstallError {
    InstallError::InvalidPins(format!("{:?}: {reason}", package.file_name))
}

fn unpacking(error: UnpackError) -> InstallError {
    InstallError::Unpack(error.into())
}
