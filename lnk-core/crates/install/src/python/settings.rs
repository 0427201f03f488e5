//! The user's pip and uv settings that say how to reach an index.
//!
//! They are picked by name, because others change what gets installed. uv ignores pip's, so those
//! are translated: most people with a mirror have told only pip.

use std::collections::BTreeMap;
use std::path::PathBuf;

use toml::{Table, Value};

use crate::staging::Staging;
use crate::user_env::{UserEnv, read_settings};
use crate::{InstallError, tool};

const PIP_KEYS: [&str; 8] = [
    "cert",
    "client-cert",
    "extra-index-url",
    "index-url",
    "proxy",
    "retries",
    "timeout",
    "trusted-host",
];
/// From the weakest to the strongest.
const PIP_SECTIONS: [&str; 3] = ["global", "install", ":env:"];
const PIP_KEY_TO_UV_VARIABLE: [(&str, &str); 5] = [
    ("cert", "SSL_CERT_FILE"),
    ("client-cert", "SSL_CLIENT_CERT"),
    ("proxy", "HTTP_PROXY"),
    ("proxy", "HTTPS_PROXY"),
    ("trusted-host", "UV_INSECURE_HOST"),
];

const UV_INDEX_KEYS: [&str; 3] = ["extra-index-url", "index", "index-url"];
const UV_OTHER_KEYS: [&str; 5] = [
    "allow-insecure-host",
    "http-proxy",
    "https-proxy",
    "index-strategy",
    "no-proxy",
];
const UV_VARIABLE_PREFIXES: [&str; 6] = [
    "SSL_CLIENT_CERT",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_HTTP_",
    "UV_INDEX",
    "UV_INSECURE_HOST",
];

pub(super) struct PipSettings(BTreeMap<&'static str, String>);

impl PipSettings {
    /// Asks pip, which knows where its files are on each platform.
    pub async fn read(staging: &Staging, user: &UserEnv) -> Result<Self, InstallError> {
        let locates_settings = |name: &str| {
            name == "HOME" || name.starts_with("XDG_CONFIG_") || name == "PIP_CONFIG_FILE"
        };
        let holds_setting = |name: &str| PIP_KEYS.iter().any(|key| pip_variable(key) == name);
        let mut pip = super::pip(staging, user);
        pip.args(["config", "list"])
            .envs(user.select(|name| locates_settings(name) || holds_setting(name)));
        let output = tool::run("pip", pip, staging).await?;
        Ok(Self::parse(&String::from_utf8_lossy(&output.stdout)))
    }

    /// Reads lines of the form `section.key='value'`.
    fn parse(listing: &str) -> Self {
        let listed: BTreeMap<_, _> = listing
            .lines()
            .filter_map(|line| line.split_once('='))
            .collect();
        let strongest = |key| {
            let mut sections = PIP_SECTIONS.iter().rev();
            let value = sections.find_map(|section| listed.get(&*format!("{section}.{key}")))?;
            let value = value.trim_matches(['\'', '"']).replace("\\n", " ");
            Some((key, value.trim().to_owned()))
        };
        PipSettings(PIP_KEYS.into_iter().filter_map(strongest).collect())
    }

    pub fn pip_variables(&self) -> impl Iterator<Item = (String, &String)> {
        self.0.iter().map(|(key, value)| (pip_variable(key), value))
    }

    pub fn uv_variables(&self) -> impl Iterator<Item = (&str, &String)> {
        PIP_KEY_TO_UV_VARIABLE
            .into_iter()
            .filter_map(|(key, variable)| Some((variable, self.0.get(key)?)))
    }

    fn uv_indexes(&self) -> Table {
        let mut indexes = Table::new();
        if let Some(url) = self.0.get("index-url") {
            indexes.insert("index-url".into(), url.as_str().into());
        }
        if let Some(urls) = self.0.get("extra-index-url") {
            let urls = Vec::from_iter(urls.split_whitespace());
            indexes.insert("extra-index-url".into(), urls.into());
            // Look in every index, as pip does. The hashes make that safe.
            indexes.insert("index-strategy".into(), "unsafe-first-match".into());
        }
        indexes
    }
}

fn pip_variable(key: &str) -> String {
    format!("PIP_{}", key.to_uppercase().replace('-', "_"))
}

pub(super) fn is_uv_network_variable(name: &str) -> bool {
    UV_VARIABLE_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

/// The network settings of the user's files, as the text of one `uv.toml`.
pub(super) fn uv_toml(pip: &PipSettings, user: &UserEnv) -> Result<String, InstallError> {
    let mut settings = Table::new();
    for path in uv_files(user) {
        let file = read_settings(&path)?.parse::<Table>().map_err(|error| {
            // The full error quotes the line, which can hold a password.
            let source = error.message().into();
            InstallError::UserSettings { path, source }
        })?;
        settings.extend(uv_network_settings(file));
    }
    if !UV_INDEX_KEYS.iter().any(|key| settings.contains_key(*key)) {
        settings.extend(pip.uv_indexes());
    }
    Ok(settings.to_string())
}

/// From the weakest to the strongest.
fn uv_files(user: &UserEnv) -> Vec<PathBuf> {
    if let Some(only) = user.path("UV_CONFIG_FILE") {
        return vec![only];
    }
    let own = user
        .path("XDG_CONFIG_HOME")
        .or_else(|| user.in_home(".config"));
    let folders = [PathBuf::from("/etc")].into_iter().chain(own);
    folders.map(|folder| folder.join("uv/uv.toml")).collect()
}

fn uv_network_settings(mut file: Table) -> Table {
    if let Some(Value::Table(for_uv_pip)) = file.remove("pip") {
        file.extend(for_uv_pip);
    }
    file.retain(|key, _| UV_INDEX_KEYS.contains(&key) || UV_OTHER_KEYS.contains(&key));
    file
}

#[cfg(test)]
mod tests {
    use super::*;

    const PIP_LISTING: &str = ":env:.index-url='https://env.test'\n\
                               global.index-url='https://file.test'\n\
                               install.no-binary=':all:'\n";

    fn uv_toml_given(file: &str) -> String {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("uv.toml");
        fs_err::write(&path, file).unwrap();
        let user = UserEnv::from_iter([("UV_CONFIG_FILE", path)]);
        uv_toml(&PipSettings::parse(PIP_LISTING), &user).unwrap()
    }

    #[test]
    fn pip_gets_its_strongest_network_settings_only() {
        let settings = PipSettings::parse(PIP_LISTING);
        assert_eq!(
            Vec::from_iter(settings.pip_variables()),
            [("PIP_INDEX_URL".to_owned(), &"https://env.test".to_owned())]
        );
    }

    #[test]
    fn uv_uses_its_own_index_or_else_that_of_pip() {
        assert_eq!(
            uv_toml_given("[pip]\nindex-url = 'https://uv.test'\nverify-hashes = false"),
            "index-url = \"https://uv.test\"\n"
        );
        assert_eq!(
            uv_toml_given("exclude-newer = '2020-01-01'"),
            "index-url = \"https://env.test\"\n"
        );
    }
}
