//! A key, with the address that it is for and all else that a request needs to be let in.

use std::collections::BTreeMap;

use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};

use crate::model::Profile;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Credential {
    /// Empty for a provider that takes none.
    #[serde(serialize_with = "expose")]
    pub key: SecretString,
    /// The provider's API, without a closing slash.
    pub url: String,
    /// Whether it goes as a bearer token to a provider whose usual key does not.
    #[serde(default)]
    pub(super) bearer: bool,
    /// The headers that say which workspace, organisation or project pays.
    #[serde(default)]
    pub(super) account: BTreeMap<String, String>,
    /// Whether the address has only OpenAI's older Chat API.
    #[serde(default)]
    pub chat_only: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// Set where `key` is never sent, but signs each request or buys a token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signer: Option<Signer>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Signer {
    /// The key is the secret access key.
    Aws {
        key_id: String,
        /// Empty unless the credentials are temporary.
        #[serde(serialize_with = "expose")]
        session_token: SecretString,
    },
    /// The key is the text of a service account's key file.
    Google { project: String },
}

impl Credential {
    pub fn at(url: String, key: &str) -> Self {
        Self {
            key: key.into(),
            url,
            bearer: false,
            account: BTreeMap::new(),
            chat_only: false,
            region: None,
            signer: None,
        }
    }

    /// The headers that let a request in, unless it is signed, and bill the right account.
    pub fn headers(&self, profile: &Profile) -> HeaderMap {
        let key = self.key.expose_secret();
        let proof = match profile.key_header.as_deref().filter(|_| !self.bearer) {
            _ if key.is_empty() || self.signer.is_some() => None,
            Some(header) => Some((header, key.to_owned())),
            None => Some(("authorization", format!("Bearer {key}"))),
        };
        let account = self.account.iter();
        let account = account.map(|(name, id)| (name.as_str(), id.clone()));
        sensitive(account.chain(proof))
    }

    /// `text` without the secrets, which some providers quote when they refuse them.
    pub fn mask(&self, text: &str) -> String {
        let session = match &self.signer {
            Some(Signer::Aws { session_token, .. }) => Some(session_token),
            Some(Signer::Google { .. }) | None => None,
        };
        let secrets = session.into_iter().chain([&self.key]);
        let secrets = secrets.map(ExposeSecret::expose_secret);
        secrets
            .filter(|secret| !secret.is_empty())
            .fold(text.into(), |text, secret| text.replace(secret, "[key]"))
    }
}

impl PartialEq for Credential {
    /// As they would be saved, since a secret cannot be compared as it is.
    fn eq(&self, other: &Self) -> bool {
        serde_json::json!(self) == serde_json::json!(other)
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
