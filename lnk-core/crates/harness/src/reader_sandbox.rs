//! The sandbox in which a plugin reads a folder that is not an agent's.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use link_plugin::setup::var;
use sandbox_profiles::{Command, Policy};

use crate::plugin::Harness;
use crate::sandbox::{SYSTEM_PATH, SandboxError, SandboxedProcess, Sandboxer};

impl Sandboxer {
    /// The harness's plugin, serving with nothing to write, no network and no agent.
    pub(crate) fn reader(
        &self,
        harness: &Harness,
        release: Option<PathBuf>,
        folder: &Path,
    ) -> Result<SandboxedProcess, SandboxError> {
        let mut env: Vec<(&str, OsString)> = vec![
            ("PATH", SYSTEM_PATH.into()),
            ("HOME", "/".into()),
            (var::FILES, "/".into()),
            // No port at all, for a plugin that expects the variable.
            (var::PORT, "0".into()),
        ];
        env.extend(
            release
                .clone()
                .map(|release| (var::RELEASE, release.into())),
        );
        let policy = Policy {
            read: [harness.plugin.clone(), folder.into()]
                .into_iter()
                .chain(release)
                .collect(),
            ..Policy::default()
        };
        let command = Command {
            program: harness.plugin.clone().into(),
            args: vec!["serve".into(), harness.name().into()],
            env: env
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect(),
            cwd: "/".into(),
            services: Vec::new(),
        };
        let (process, _) = self.spawn(self.launcher(Stdio::piped)?, policy, command)?;
        Ok(SandboxedProcess::unserved(process))
    }
}
