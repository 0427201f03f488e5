//! Providers' keys at rest. Each is kept with its address, and goes to no other.

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use link_plugin::files;
use link_plugin::manifest::Dialect;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::Url;

use crate::agent::Agent;
use crate::layout::Layout;
use crate::model::Provider;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum KeyError {
    #[error("there is no key for {}", .0.profile().title)]
    #[diagnostic(help("set {} and run `lnk agent start`, or try it without a key: `lnk agent start --model echo`", _0.profile().key_variable))]
    Missing(Provider),
    #[error("the {} key is empty, or holds a space or a character that no key has", .0.profile().title)]
    #[diagnostic(help("copy it again from {}", _0.profile().key_page))]
    Malformed(Provider),
    #[error("{} is not an http or https address", .0.profile().url_variable)]
    BadAddress(Provider),
    #[error("the {} key was saved for {saved}, and is sent nowhere else", provider.profile().title)]
    #[diagnostic(help("unset {}, or set {} to the key for that address", provider.profile().url_variable, provider.profile().key_variable))]
    OtherAddress { provider: Provider, saved: String },
    #[error("{} is damaged", .0.display())]
    #[diagnostic(help("delete it, and give the key again"))]
    Damaged(PathBuf),
    #[error("cannot read or save the key")]
    Io(#[from] io::Error),
}

#[derive(Debug, Clone, Deserialize)]
pub struct Credential {
    pub key: SecretString,
    /// The provider's API, without a closing slash.
    pub url: String,
    /// Whether Anthropic's API gets it as a bearer token, as every other API does.
    #[serde(default)]
    pub bearer: bool,
    /// The headers that say which workspace, organisation or project pays.
    #[serde(default)]
    pub account: BTreeMap<String, String>,
    /// Whether the address has only OpenAI's older Chat API.
    #[serde(default)]
    pub chat_only: bool,
}

impl Credential {
    /// `key`, for the address that the environment names, or else the provider's own.
    pub fn new(provider: Provider, key: &str) -> Result<Self, KeyError> {
        let key = key.trim();
        if key.is_empty() || !key.chars().all(|c| c.is_ascii_graphic()) {
            return Err(KeyError::Malformed(provider));
        }
        let profile = provider.profile();
        let url = url_from_env(provider)?;
        let url = url.unwrap_or_else(|| format!("{}{}", profile.origin, profile.api_path));
        Ok(Self::at(url, key))
    }

    pub fn at(url: String, key: &str) -> Self {
        Self {
            key: key.into(),
            url,
            bearer: false,
            account: BTreeMap::new(),
            chat_only: false,
        }
    }

    /// The API that its address speaks.
    pub fn dialect(&self, provider: Provider) -> Dialect {
        if self.chat_only {
            Dialect::OpenaiChat
        } else {
            provider.profile().dialect
        }
    }

    /// All that a request needs to be let in and billed to the right account.
    pub fn headers(&self, provider: Provider) -> HeaderMap {
        let key = self.key.expose_secret();
        let proof = if provider == Provider::Anthropic && !self.bearer {
            ("x-api-key", key.to_owned())
        } else {
            ("authorization", format!("Bearer {key}"))
        };
        let account = self.account.iter();
        sensitive(
            account
                .map(|(name, id)| (name.as_str(), id.clone()))
                .chain([proof]),
        )
    }

    pub fn from_env(provider: Provider) -> Result<Option<Self>, KeyError> {
        secret_from_env(provider.profile().key_variable)?
            .map(|key| Self::new(provider, &key))
            .transpose()
    }

    /// Refuses to go on if the environment asks for another address than this key's.
    pub fn check_address(&self, provider: Provider) -> Result<(), KeyError> {
        match url_from_env(provider)? {
            Some(url) if url != self.url => Err(KeyError::OtherAddress {
                provider,
                saved: self.url.clone(),
            }),
            _ => Ok(()),
        }
    }
}

/// Headers that no log shows. Each value was checked when it was given.
pub fn sensitive<'a>(headers: impl IntoIterator<Item = (&'a str, String)>) -> HeaderMap {
    let header = |(name, value): (&str, String)| {
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        Some((name.parse::<HeaderName>().ok()?, value))
    };
    headers.into_iter().filter_map(header).collect()
}

impl PartialEq for Credential {
    fn eq(&self, other: &Self) -> bool {
        self.url == other.url && self.key.expose_secret() == other.key.expose_secret()
    }
}

/// One agent's keys. An agent keeps the key that it was started with; one that has none takes the
/// key that was saved last.
pub struct Keys {
    own: PathBuf,
    latest: PathBuf,
}

impl Keys {
    pub fn of(layout: &Layout, agent: &Agent) -> Self {
        // Agents of the same name may live under different LNK_HOMEs.
        let place = Sha256::digest(agent.folder().as_os_str().as_encoded_bytes());
        let own = format!("agents/{}-{}", agent.name(), hex::encode(&place[..4]));
        Self {
            own: layout.secrets.join(own),
            latest: layout.secrets.join("keys"),
        }
    }

    pub fn get(&self, provider: Provider) -> Result<Option<Credential>, KeyError> {
        read(&self.own, provider)?.map_or_else(|| read(&self.latest, provider), |own| Ok(Some(own)))
    }

    /// Saves a key that the user has just given.
    pub fn save(&self, provider: Provider, credential: &Credential) -> Result<(), KeyError> {
        write(&self.latest, provider, credential)?;
        self.keep(provider, credential)
    }

    /// Makes a key this agent's own, whatever is saved later for others.
    pub fn keep(&self, provider: Provider, credential: &Credential) -> Result<(), KeyError> {
        write(&self.own, provider, credential)
    }

    /// Where all of the agent's own secrets rest.
    pub fn own_folder(&self) -> &Path {
        &self.own
    }

    /// Forgets everything but the secrets of other agents than these, and returns whether there are any.
    pub fn forget_all(layout: &Layout, agents: &[Agent]) -> Result<bool, KeyError> {
        agents
            .iter()
            .try_for_each(|agent| Self::of(layout, agent).forget_own())?;
        let others = std::fs::read_dir(layout.secrets.join("agents"))
            .is_ok_and(|mut left| left.next().is_some());
        files::remove(&if others {
            layout.secrets.join("keys")
        } else {
            layout.secrets.clone()
        })?;
        Ok(others)
    }

    pub fn forget_own(&self) -> Result<(), KeyError> {
        Ok(files::remove(&self.own)?)
    }
}

fn read(folder: &Path, provider: Provider) -> Result<Option<Credential>, KeyError> {
    let path = folder.join(format!("{provider}.json"));
    // The parser's own message could quote the key.
    let parse =
        |text: String| serde_json::from_str(&text).map_err(|_| KeyError::Damaged(path.clone()));
    files::read_text(&path)?.map(parse).transpose()
}

fn write(folder: &Path, provider: Provider, credential: &Credential) -> Result<(), KeyError> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let json = serde_json::json!({"key": credential.key.expose_secret(), "url": credential.url});
    files::write(
        &folder.join(format!("{provider}.json")),
        format!("{json:#}\n"),
    )?;
    Ok(())
}

/// A variable's value, or else what is in the file that `<name>_FILE` names.
pub fn secret_from_env(name: &str) -> io::Result<Option<String>> {
    match (variable(name), variable(&format!("{name}_FILE"))) {
        (None, Some(file)) => Ok(Some(
            files::decode(fs_err::read(&file)?, file.as_ref())?
                .trim()
                .to_owned(),
        )),
        (value, _) => Ok(value),
    }
}

fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name)?.to_string_lossy().trim().to_owned();
    Some(value).filter(|value| !value.is_empty())
}

fn url_from_env(provider: Provider) -> Result<Option<String>, KeyError> {
    let parse = |text: String| api_url(provider, &text).ok_or(KeyError::BadAddress(provider));
    variable(provider.profile().url_variable)
        .map(parse)
        .transpose()
}

/// Takes an address as the provider's own SDK would, and also with or without the API's version.
fn api_url(provider: Provider, text: &str) -> Option<String> {
    let url = Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && url.query().is_none()
            && url.password().is_none()
    })?;
    let (base, api_path) = (
        url.as_str().trim_end_matches('/'),
        provider.profile().api_path,
    );
    let lacks_version = match provider {
        Provider::Anthropic => !base.ends_with(api_path),
        Provider::OpenAi | Provider::OpenRouter => url.path() == "/",
    };
    Some(format!(
        "{base}{}",
        if lacks_version { api_path } else { "" }
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_taken_with_or_without_its_version() {
        for (provider, given, api) in [
            (Provider::Anthropic, "http://h:1", "http://h:1/v1"),
            (Provider::Anthropic, "http://h:1/v1/", "http://h:1/v1"),
            (
                Provider::Anthropic,
                "https://h/anthropic",
                "https://h/anthropic/v1",
            ),
            (Provider::OpenAi, "http://h:1/", "http://h:1/v1"),
            (Provider::OpenAi, "https://h/compat", "https://h/compat"),
            (Provider::OpenRouter, "http://h:1", "http://h:1/api/v1"),
        ] {
            assert_eq!(api_url(provider, given).as_deref(), Some(api));
        }
        assert_eq!(api_url(Provider::OpenAi, "localhost:1"), None);
    }
}
