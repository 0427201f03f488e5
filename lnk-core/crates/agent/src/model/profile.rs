//! The facts about one provider: a row of `providers.toml`, or what the user has added.

use std::collections::BTreeMap;

use link_plugin::manifest::Dialect;
use serde::{Deserialize, Serialize};

use super::name::{ModelName, Provider};
use super::quirks::Quirks;
use crate::BaseUrl;
use crate::money::Usd;

const VERSION: &str = "/v1";

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub name: Provider,
    pub title: String,
    /// Its API. `{region}` is filled in; with any other gap, the user must give the address.
    pub url: String,
    /// What follows `url`, where that depends on the model or the account. It may have `{region}`
    /// and `{project}`.
    #[serde(default)]
    pub path: String,
    #[serde(default)]
    pub api: ApiName,
    /// The variables that give another address, besides `<NAME>_BASE_URL`.
    #[serde(default)]
    url_variables: Vec<String>,
    pub region: Option<Region>,
    /// The usual one first. With none, and no `signing`, it takes no key.
    #[serde(default)]
    pub key_variables: Vec<String>,
    /// The header that carries the key, if that is not a bearer token.
    pub key_header: Option<String>,
    /// For a key that goes as a bearer token, where the usual one does not.
    pub token_variable: Option<String>,
    pub signing: Option<Signing>,
    /// The variables that say which account pays, each with its header.
    #[serde(default)]
    pub account: BTreeMap<String, String>,
    /// Where a key is made.
    pub key_page: String,
    #[serde(default = "usual_model_list")]
    pub model_list: String,
    /// Whether that list takes no key, so that it proves nothing of one.
    #[serde(default)]
    pub has_open_list: bool,
    /// A free request that only a good key may make.
    pub key_check: Option<String>,
    /// For a new agent that finds its key. A key that is usually set for other programs has none.
    pub default_model: Option<String>,
    /// In tokens; for a model whose own is not known.
    #[serde(default = "usual_window")]
    pub window: u32,
    /// Whether a model that is newer than the catalog can be taken to reason.
    #[serde(default)]
    pub reasons: bool,
    /// Whether local servers, too, have models whose names begin with its name.
    #[serde(default)]
    pub is_vendor: bool,
    /// Where `scripts/catalog.py` finds its models.
    #[serde(default)]
    pub catalogs: Vec<String>,
    /// What it offers besides answers.
    #[serde(default)]
    pub services: BTreeMap<Service, ServiceTerms>,
    #[serde(default)]
    pub quirks: Quirks,
    /// The models that are reached in another way than the rest. The first that fits counts.
    #[serde(default)]
    families: Vec<Family>,
    /// Whether the user added it.
    #[serde(skip)]
    pub is_added: bool,
    /// The user's own, by model.
    #[serde(skip)]
    pub prices: BTreeMap<String, OwnPrice>,
}

/// An API, as users and rows name it.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ApiName {
    #[default]
    Chat,
    Responses,
    Messages,
}

impl From<ApiName> for Dialect {
    fn from(api: ApiName) -> Self {
        match api {
            ApiName::Chat => Self::OpenaiChat,
            ApiName::Responses => Self::OpenaiResponses,
            ApiName::Messages => Self::AnthropicMessages,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Region {
    pub variables: Vec<String>,
    pub default: String,
    /// The regions whose address does not follow the pattern.
    #[serde(default)]
    urls: BTreeMap<String, String>,
}

/// A way to be let in without an API key.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Signing {
    /// Signature Version 4, for the service of this name.
    Aws(String),
    /// Short-lived tokens, for a service account.
    Google,
}

impl Signing {
    pub const AWS_KEY_ID: &str = "AWS_ACCESS_KEY_ID";
    pub const AWS_SECRET: &str = "AWS_SECRET_ACCESS_KEY";
    pub const AWS_SESSION: &str = "AWS_SESSION_TOKEN";
    pub const GOOGLE_FILE: &str = "GOOGLE_APPLICATION_CREDENTIALS";

    /// The one that holds the secret first.
    pub fn variables(&self) -> &'static [&'static str] {
        match self {
            Self::Aws(_) => &[Self::AWS_SECRET, Self::AWS_KEY_ID, Self::AWS_SESSION],
            Self::Google => &[Self::GOOGLE_FILE],
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Service {
    Search,
    Transcription,
    Speech,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServiceTerms {
    /// Without one, the agent's own model does the work.
    pub model: Option<String>,
    /// Dollars for a search, a minute that is heard, or a thousand characters that are spoken.
    pub price: f64,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Family {
    /// How its models' ids begin.
    prefixes: Vec<String>,
    /// What a request has before the id.
    #[serde(default)]
    id_prefix: String,
    api: Option<ApiName>,
    path: Option<String>,
    quirks: Option<Quirks>,
}

/// Dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnPrice {
    pub input: Usd,
    pub output: Usd,
    pub cached: Option<Usd>,
}

impl Profile {
    pub(super) fn added(name: Provider, url: String, api: ApiName, key: Option<String>) -> Self {
        Self {
            title: name.to_string(),
            key_page: url.clone(),
            name,
            url,
            path: String::new(),
            api,
            url_variables: Vec::new(),
            region: None,
            key_variables: key.into_iter().collect(),
            key_header: (api == ApiName::Messages).then(|| "x-api-key".into()),
            token_variable: None,
            signing: None,
            account: BTreeMap::new(),
            model_list: usual_model_list(),
            has_open_list: false,
            key_check: None,
            default_model: None,
            window: usual_window(),
            reasons: false,
            is_vendor: false,
            catalogs: Vec::new(),
            services: BTreeMap::new(),
            quirks: Quirks::default(),
            families: Vec::new(),
            is_added: true,
            prices: BTreeMap::new(),
        }
    }

    pub fn default_model(&self) -> Option<ModelName> {
        Some(self.name.model(self.default_model.as_ref()?))
    }

    /// Every variable that may hold a part of its key, the usual one first.
    pub fn secret_variables(&self) -> impl Iterator<Item = &str> {
        let keys = self.key_variables.iter().chain(&self.token_variable);
        let signing = self.signing.iter().flat_map(Signing::variables);
        keys.map(String::as_str).chain(signing.map(|name| &**name))
    }

    pub fn takes_key(&self) -> bool {
        self.secret_variables().next().is_some()
    }

    /// Whether it has a key of one line, for which the user can be asked.
    pub fn takes_typed_key(&self) -> bool {
        !self.key_variables.is_empty()
    }

    /// The variable to name to a user who needs a key.
    pub fn key_variable(&self) -> &str {
        self.secret_variables().next().unwrap_or("its key")
    }

    pub fn url_variable(&self) -> String {
        let name = self.name.as_str().to_uppercase().replace('-', "_");
        format!("{name}_BASE_URL")
    }

    /// An added provider has none, since its address is the user's choice already.
    pub fn url_variables(&self) -> Vec<String> {
        let all = std::iter::once(self.url_variable()).chain(self.url_variables.clone());
        all.filter(|_| !self.is_added).collect()
    }

    /// The provider's own address, if it has one for everybody.
    pub fn own_url(&self, region: Option<&str>) -> Option<String> {
        let url = match &self.region {
            Some(regions) => {
                let region = region.unwrap_or(&regions.default);
                let listed = regions.urls.get(region).cloned();
                listed.unwrap_or_else(|| self.url.replace("{region}", region))
            }
            None => self.url.clone(),
        };
        Some(url).filter(|url| !url.contains('{'))
    }

    /// Takes an address as the provider's own SDK would, and also with or without the API's path.
    pub fn read_url(&self, text: &str) -> Option<String> {
        let own_path = self.url.splitn(4, '/').nth(3);
        let own_path = own_path.map(|it| format!("/{it}")).unwrap_or_default();
        let url = self.api.read_url(text, &own_path)?;
        Some(url.strip_suffix(&self.path).unwrap_or(&url).into())
    }

    pub fn api_of(&self, id: &str) -> ApiName {
        self.family(id).and_then(|it| it.api).unwrap_or(self.api)
    }

    pub fn path_of(&self, id: &str) -> &str {
        let own = self.family(id).and_then(|it| it.path.as_ref());
        own.unwrap_or(&self.path)
    }

    pub fn quirks_of(&self, id: &str) -> &Quirks {
        let own = self.family(id).and_then(|it| it.quirks.as_ref());
        own.unwrap_or(&self.quirks)
    }

    /// The model's id as a request has it.
    pub fn full_id(&self, id: &str) -> String {
        let prefix = self.family(id).map_or("", |it| &it.id_prefix);
        format!("{prefix}{id}")
    }

    fn family(&self, id: &str) -> Option<&Family> {
        let mut families = self.families.iter();
        families.find(|family| family.prefixes.iter().any(|it| id.starts_with(it)))
    }
}

impl ApiName {
    /// An address of this API without a closing slash. One without a path gets the `usual` one.
    pub fn read_url(self, text: &str, usual: &str) -> Option<String> {
        let url = BaseUrl::parse(text)?;
        let base = url.as_str();
        let missing = if url.url().path() == "/" {
            usual
        } else if self == Self::Messages && !base.ends_with(VERSION) {
            VERSION
        } else {
            ""
        };
        Some(format!("{base}{missing}"))
    }
}

fn usual_model_list() -> String {
    "/models".into()
}

fn usual_window() -> u32 {
    128_000
}
