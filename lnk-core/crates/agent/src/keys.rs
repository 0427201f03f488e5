//! Providers' keys, and which one an agent uses. Each is kept with its address, and goes to no other.

use std::collections::BTreeMap;

use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use link_plugin::manifest::Dialect;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};

use crate::model::Provider;
use crate::secrets::{self, SecretError, SecretStore};
use crate::{Agent, BaseUrl, Layout};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum KeyError {
    #[error("there is no key for {}", .0.profile().title)]
    #[diagnostic(code(not_found), help("set {} and run `lnk agent start`, or try it without a key: `lnk agent start --model echo`", _0.profile().key_variable))]
    Missing(Provider),
    #[error("the {} key is empty, or holds a space or a character that no key has", .0.profile().title)]
    #[diagnostic(code(invalid), help("copy it again from {}", _0.profile().key_page))]
    Malformed(Provider),
    #[error("that is the sign-in token of a subscription, not an API key of {}, and Link cannot use a subscription", .0.profile().title)]
    #[diagnostic(code(unsupported), help("make an API key at {}, and set {} to it", _0.profile().key_page, _0.profile().key_variable))]
    Subscription(Provider),
    #[error("{0} holds a space or a character that no id has")]
    #[diagnostic(code(invalid))]
    BadAccount(&'static str),
    #[error("{} is not an http or https address", .0.profile().url_variable)]
    #[diagnostic(code(invalid))]
    BadAddress(Provider),
    #[error("the {} key was saved for {saved}, and is sent nowhere else", provider.profile().title)]
    #[diagnostic(code(denied), help("unset {}, or set {} to the key for that address", provider.profile().url_variable, provider.profile().key_variable))]
    OtherAddress { provider: Provider, saved: String },
    #[error("{variable} holds a new key, and Link cannot tell which address it is for")]
    #[diagnostic(code(needs_input), help("set {} to the agent's address, {saved}, or to {}'s own, {}; or unset {variable}", provider.profile().url_variable, provider.profile().title, provider.api_url()))]
    WhichAddress {
        provider: Provider,
        variable: &'static str,
        saved: String,
    },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] SecretError),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Credential {
    #[serde(serialize_with = "expose")]
    pub key: SecretString,
    /// The provider's API, without a closing slash.
    pub url: String,
    /// Whether Anthropic's API gets it as a bearer token, as every other API does.
    #[serde(default)]
    bearer: bool,
    /// The headers that say which workspace, organisation or project pays.
    #[serde(default)]
    account: BTreeMap<String, String>,
    /// Whether the address has only OpenAI's older Chat API.
    #[serde(default)]
    pub chat_only: bool,
}

impl Credential {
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
        let account = account.map(|(name, id)| (name.as_str(), id.clone()));
        sensitive(account.chain([proof]))
    }

    /// Takes the workspace, organisation or project that the environment names.
    fn with_account_from_env(mut self, provider: Provider) -> Result<Self, KeyError> {
        for &(variable, header) in provider.profile().account {
            match secrets::variable(variable) {
                Some(id) if !is_token(&id) => return Err(KeyError::BadAccount(variable)),
                Some(id) => drop(self.account.insert(header.into(), id)),
                None => {}
            }
        }
        Ok(self)
    }
}

impl PartialEq for Credential {
    fn eq(&self, other: &Self) -> bool {
        self.key.expose_secret() == other.key.expose_secret()
            && (&self.url, self.bearer, &self.account, self.chat_only)
                == (&other.url, other.bearer, &other.account, other.chat_only)
    }
}

fn expose<S: Serializer>(key: &SecretString, serializer: S) -> Result<S::Ok, S::Error> {
    key.expose_secret().serialize(serializer)
}

/// Whether `text` can be one word of a header.
pub fn is_token(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic())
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

/// Where a key comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyOrigin {
    /// The environment, or the terminal.
    Given,
    Own,
    /// The agent has none, and this one was saved last, for another agent.
    LastSaved,
}

/// A key that an agent is to use, once it has been saved.
pub struct ChosenKey {
    pub provider: Provider,
    pub credential: Credential,
    pub origin: KeyOrigin,
}

/// One agent's keys. They change only by a command that the user gives for this agent.
pub struct Keys<'a> {
    layout: &'a Layout,
    agent: &'a Agent,
}

impl<'a> Keys<'a> {
    pub fn of(layout: &'a Layout, agent: &'a Agent) -> Self {
        Self { layout, agent }
    }

    fn own(&self, provider: Provider) -> Result<Option<Credential>, SecretError> {
        if !self.agent.exists() {
            return Ok(None);
        }
        SecretStore::of(self.layout, self.agent)?.read(&provider.to_string())
    }

    /// The key in the environment, or else the agent's own, or else the one that was saved last.
    pub fn choose(&self, provider: Provider) -> Result<ChosenKey, KeyError> {
        let profile = provider.profile();
        if let Some(key) = secrets::from_env(profile.key_variable)? {
            return self.given(provider, &key);
        }
        let token = profile.token_variable.map(secrets::from_env);
        let token = token.transpose()?.flatten();
        let saved = match token.map(|token| self.given(provider, &token)) {
            Some(Ok(mut chosen)) => {
                chosen.credential.bearer = true;
                return Ok(chosen);
            }
            // Such a token is usually set for another program.
            Some(Err(error @ KeyError::Subscription(_))) => self.saved(provider)?.ok_or(error)?,
            Some(Err(error)) => return Err(error),
            None => self.saved(provider)?.ok_or(KeyError::Missing(provider))?,
        };
        if url_from_env(provider)?.is_some_and(|url| url != saved.credential.url) {
            let saved = saved.credential.url;
            return Err(KeyError::OtherAddress { provider, saved });
        }
        let credential = saved.credential.clone().with_account_from_env(provider)?;
        Ok(if credential == saved.credential {
            saved
        } else {
            ChosenKey {
                provider,
                credential,
                origin: KeyOrigin::Given,
            }
        })
    }

    /// `key`, for the address that the environment names, or else the one that this key was saved
    /// with, or else the provider's own.
    pub fn given(&self, provider: Provider, key: &str) -> Result<ChosenKey, KeyError> {
        let key = key.trim();
        if !is_token(key) {
            return Err(KeyError::Malformed(provider));
        }
        let url = url_from_env(provider)?;
        // A damaged file is replaced.
        let saved = self.saved(provider).ok().flatten();
        // A gateway's next key must not go to the provider, nor the provider's to a gateway.
        let gateway = saved.as_ref().filter(|it| {
            it.origin == KeyOrigin::Own
                && url.is_none()
                && it.credential.url != provider.api_url()
                && it.credential.key.expose_secret() != key
        });
        let gateway = gateway.map(|it| it.credential.url.clone());
        let known = saved.map(|it| it.credential).filter(|it| {
            it.key.expose_secret() == key && url.as_ref().is_none_or(|url| *url == it.url)
        });
        let mut credential =
            known.unwrap_or_else(|| Credential::at(url.unwrap_or_else(|| provider.api_url()), key));
        credential.bearer = false;
        let is_subscription = match provider {
            Provider::Anthropic => key.starts_with("sk-ant-oat"),
            // ChatGPT's is a JSON web token, which a gateway may well take.
            Provider::OpenAi => key.starts_with("eyJ") && credential.url == provider.api_url(),
            Provider::OpenRouter => false,
        };
        if is_subscription {
            return Err(KeyError::Subscription(provider));
        }
        if let Some(saved) = gateway {
            let profile = provider.profile();
            let is_token = matches!(secrets::from_env(profile.key_variable), Ok(None));
            let variable = profile
                .token_variable
                .filter(|_| is_token)
                .unwrap_or(profile.key_variable);
            return Err(KeyError::WhichAddress {
                provider,
                variable,
                saved,
            });
        }
        Ok(ChosenKey {
            provider,
            credential: credential.with_account_from_env(provider)?,
            origin: KeyOrigin::Given,
        })
    }

    /// Makes a key the agent's own, whatever is saved later for others.
    pub fn save(&self, chosen: &ChosenKey) -> Result<(), SecretError> {
        let name = chosen.provider.to_string();
        if chosen.origin == KeyOrigin::Given {
            SecretStore::last_saved_keys(self.layout).write(&name, &chosen.credential)?;
        }
        SecretStore::of(self.layout, self.agent)?.write(&name, &chosen.credential)
    }

    fn saved(&self, provider: Provider) -> Result<Option<ChosenKey>, SecretError> {
        let (credential, origin) = match self.own(provider)? {
            Some(own) => (Some(own), KeyOrigin::Own),
            None => (
                SecretStore::last_saved_keys(self.layout).read(&provider.to_string())?,
                KeyOrigin::LastSaved,
            ),
        };
        Ok(credential.map(|credential| ChosenKey {
            provider,
            credential,
            origin,
        }))
    }
}

fn url_from_env(provider: Provider) -> Result<Option<String>, KeyError> {
    let parse = |text: String| api_url(provider, &text).ok_or(KeyError::BadAddress(provider));
    secrets::variable(provider.profile().url_variable)
        .map(parse)
        .transpose()
}

/// Takes an address as the provider's own SDK would, and also with or without the API's version.
fn api_url(provider: Provider, text: &str) -> Option<String> {
    let url = BaseUrl::parse(text)?;
    let (base, api_path) = (url.as_str(), provider.profile().api_path);
    let lacks_version = match provider {
        Provider::Anthropic => !base.ends_with(api_path),
        Provider::OpenAi | Provider::OpenRouter => url.url().path() == "/",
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
