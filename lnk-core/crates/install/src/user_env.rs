//! The user's environment as a value, from which only network settings are ever picked.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use super::InstallError;

#[derive(Default)]
pub(super) struct UserEnv(BTreeMap<String, OsString>);

impl UserEnv {
    pub fn of_this_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
            .collect()
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.to_str()
    }

    /// Made absolute, because the tools run in another folder.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        std::path::absolute(self.0.get(name)?).ok()
    }

    pub fn in_home(&self, relative: &str) -> Option<PathBuf> {
        Some(self.path("HOME")?.join(relative))
    }

    /// The variables whose names `wanted` accepts.
    pub fn select(&self, wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = (&str, &OsStr)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_os_str()))
            .filter(move |(name, _)| wanted(name))
    }
}

/// An empty variable counts as unset.
impl<N: Into<String>, V: Into<OsString>> FromIterator<(N, V)> for UserEnv {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        let variables = variables
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .filter(|(_, value)| !value.is_empty());
        UserEnv(variables.collect())
    }
}

/// Reads one of the user's settings files. One that is absent, or another user's, sets nothing.
pub(super) fn read_settings(path: &Path) -> Result<String, InstallError> {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    match std::fs::read(path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => {
            Ok(String::new())
        }
        Err(error) => Err(InstallError::UserSettings {
            path: path.to_owned(),
            source: error.into(),
        }),
    }
}
