//! Running one of the Python decoders, in a sandbox that has its input and no network.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use link_plugin::runtime;
use lnk_agent::scratch::Scratch;
use lnk_agent::sync::unblock;
use lnk_harness::sandbox::{SandboxError, Sandboxer};
use sandbox_profiles::Policy;
use serde::de::DeserializeOwned;

use super::MediaError;

macro_rules! sources {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../python/lnk_media/", $name)))),*]
    };
}
const SOURCES: [(&str, &str); 4] =
    sources!["__init__.py", "convert.py", "documents.py", "speech.py"];
const START: &str =
    "import sys; sys.path[:0] = ['.', sys.argv.pop(1)]; import lnk_media; lnk_media.main()";

pub struct Job<'a> {
    /// The folder of the installed bundle.
    pub bundle: &'a Path,
    /// A module of `lnk_media`, its function, and the arguments.
    pub call: &'a [&'a OsStr],
    pub input: Arc<[u8]>,
    /// Beside the bundle and the input.
    pub policy: Policy,
    pub time_limit: Duration,
}

impl Job<'_> {
    pub async fn run<T: DeserializeOwned>(
        mut self,
        sandboxer: &Sandboxer,
    ) -> Result<T, MediaError> {
        let (parent, input) = (sandboxer.layout.agents(), self.input);
        let scratch = unblock(move || prepare(&parent, &input)).await?;
        self.policy.read.push(self.bundle.into());
        self.policy.write.push(scratch.path().into());

        let (python, app) = (self.bundle.join(runtime::PYTHON), self.bundle.join("app"));
        let start = ["-I", "-B", "-X", "utf8", "-c", START].map(OsStr::new);
        let args = [&start[..], &[app.as_os_str()], self.call].concat();
        let printed = sandboxer
            .output(self.policy, &python, &args, scratch.path(), self.time_limit)
            .await;
        unblock(move || drop(scratch)).await;
        let printed = printed.map_err(|error| match error {
            SandboxError::TimedOut(_) => MediaError::TooSlow(self.time_limit.as_secs()),
            SandboxError::Failed { .. } => {
                tracing::warn!("{error}");
                MediaError::Crashed
            }
            error => MediaError::Sandbox(error),
        })?;
        let result: Result<T, String> =
            serde_json::from_slice(&printed).map_err(|_| MediaError::Crashed)?;
        result.map_err(MediaError::Unreadable)
    }
}

fn prepare(parent: &Path, input: &[u8]) -> std::io::Result<Scratch> {
    let scratch = Scratch::new_in(parent)?;
    let package = scratch.path().join("lnk_media");
    fs_err::create_dir(&package)?;
    for (name, source) in SOURCES {
        fs_err::write(package.join(name), source)?;
    }
    fs_err::write(scratch.path().join("input"), input)?;
    Ok(scratch)
}
