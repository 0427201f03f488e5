//! Models, and the providers that serve them.

mod suggest;

use std::fmt;
use std::str::FromStr;

use link_plugin::manifest::Dialect;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

pub use self::suggest::{Misnomer, closest};

/// The prefixes that mean a hosted model in stored settings. Link 0.1.0 wrote a local model such as
/// `deepseek/x` without `local/`, so this list can grow only with a new format of `agent.toml`.
const STORED_PROVIDERS: [Provider; 3] =
    [Provider::Anthropic, Provider::OpenAi, Provider::OpenRouter];

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumIter, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Provider {
    Anthropic,
    OpenAi,
    OpenRouter,
}

/// The facts about one provider.
pub struct Profile {
    pub title: &'static str,
    pub key_variable: &'static str,
    /// For a key that goes as a bearer token, where the usual one does not.
    pub token_variable: Option<&'static str>,
    /// The variables that say which account pays, each with its header.
    pub account: &'static [(&'static str, &'static str)],
    pub url_variable: &'static str,
    pub origin: &'static str,
    /// Where its API lies under the origin.
    pub api_path: &'static str,
    /// Its list of models, under the API.
    pub model_list: &'static str,
    /// A free request that only a good key may make, where the list is open to all.
    pub key_check: Option<&'static str>,
    pub key_page: &'static str,
    pub dialect: Dialect,
    /// One that the pinned harnesses know.
    pub default_model: &'static str,
    /// In tokens; for a model whose own is not known.
    pub window: u32,
}

impl Provider {
    pub const fn profile(self) -> &'static Profile {
        match self {
            Self::Anthropic => &Profile {
                title: "Anthropic",
                key_variable: "ANTHROPIC_API_KEY",
                token_variable: Some("ANTHROPIC_AUTH_TOKEN"),
                account: &[("ANTHROPIC_WORKSPACE_ID", "anthropic-workspace-id")],
                url_variable: "ANTHROPIC_BASE_URL",
                origin: "https://api.anthropic.com",
                api_path: "/v1",
                model_list: "/models?limit=1000",
                key_check: None,
                key_page: "https://platform.claude.com/settings/keys",
                dialect: Dialect::AnthropicMessages,
                default_model: "claude-sonnet-5",
                window: 200_000,
            },
            Self::OpenAi => &Profile {
                title: "OpenAI",
                key_variable: "OPENAI_API_KEY",
                token_variable: None,
                account: &[
                    ("OPENAI_ORG_ID", "openai-organization"),
                    ("OPENAI_PROJECT_ID", "openai-project"),
                ],
                url_variable: "OPENAI_BASE_URL",
                origin: "https://api.openai.com",
                api_path: "/v1",
                model_list: "/models",
                key_check: None,
                key_page: "https://platform.openai.com/api-keys",
                dialect: Dialect::OpenaiResponses,
                default_model: "gpt-6-sol",
                window: 200_000,
            },
            Self::OpenRouter => &Profile {
                title: "OpenRouter",
                key_variable: "OPENROUTER_API_KEY",
                token_variable: None,
                account: &[],
                url_variable: "OPENROUTER_BASE_URL",
                origin: "https://openrouter.ai",
                api_path: "/api/v1",
                model_list: "/models",
                key_check: Some("/key"),
                key_page: "https://openrouter.ai/keys",
                dialect: Dialect::OpenaiChat,
                default_model: "anthropic/claude-sonnet-5",
                window: 128_000,
            },
        }
    }

    pub fn default_model(self) -> ModelName {
        ModelName::Hosted {
            provider: self,
            id: self.profile().default_model.into(),
        }
    }

    /// The provider's own API, without a closing slash.
    pub fn api_url(self) -> String {
        format!("{}{}", self.profile().origin, self.profile().api_path)
    }

    /// The variables that may hold a key, which no child of `lnk` inherits.
    pub fn key_variables() -> impl Iterator<Item = &'static str> {
        Self::iter()
            .map(Self::profile)
            .flat_map(|profile| [Some(profile.key_variable), profile.token_variable])
            .flatten()
    }
}

/// What follows `--model`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum ModelName {
    /// Built in: repeats the message.
    Echo,
    Hosted {
        provider: Provider,
        id: String,
    },
    /// On one of the user's own servers.
    Local(String),
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[diagnostic(code(invalid))]
#[error(
    "{0:?} is not a model: write anthropic/ID, openai/ID, openrouter/VENDOR/ID, a local model's name or echo"
)]
pub struct BadModelName(String);

impl ModelName {
    /// Any prefix but one of `providers` is part of a local model's name.
    fn parse(
        name: &str,
        providers: impl IntoIterator<Item = Provider>,
    ) -> Result<Self, BadModelName> {
        if name == "echo" {
            return Ok(Self::Echo);
        }
        let (prefix, rest) = name.split_once('/').unwrap_or_default();
        let (model, id) = match providers.into_iter().find(|it| it.to_string() == prefix) {
            Some(provider) => {
                let id = rest.into();
                (Self::Hosted { provider, id }, rest)
            }
            // For a local name that would be taken for something else, as `openai/gpt-oss-20b` is.
            None if matches!(prefix, "local" | "ollama") => (Self::Local(rest.into()), rest),
            None => (Self::Local(name.into()), name),
        };
        let is_id = (1..=200).contains(&id.len())
            && id
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.:/@+~".contains(c));
        is_id
            .then_some(model)
            .ok_or_else(|| BadModelName(name.into()))
    }
}

impl FromStr for ModelName {
    type Err = BadModelName;

    fn from_str(name: &str) -> Result<Self, BadModelName> {
        Self::parse(name, Provider::iter())
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Echo => f.write_str("echo"),
            Self::Hosted { provider, id } => write!(f, "{provider}/{id}"),
            // Whatever comes before a slash may one day be a provider's name.
            Self::Local(id) if id.contains('/') || id == "echo" => write!(f, "local/{id}"),
            Self::Local(id) => f.write_str(id),
        }
    }
}

impl TryFrom<String> for ModelName {
    type Error = BadModelName;

    fn try_from(name: String) -> Result<Self, BadModelName> {
        Self::parse(&name, STORED_PROVIDERS)
    }
}

impl From<ModelName> for String {
    fn from(name: ModelName) -> Self {
        name.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_name_means_what_it_meant_when_it_was_written() {
        let stored = |name: &str| ModelName::try_from(name.to_owned()).unwrap();
        for id in ["deepseek/x", "gemini/x", "groq/x", "google/gemma", "qwen3"] {
            let local = ModelName::Local(id.into());
            assert_eq!(stored(id), local);
            assert_eq!(local.to_string().parse::<ModelName>().unwrap(), local);
        }
        for model in Provider::iter().map(Provider::default_model) {
            let why = "a new provider needs a stored form that no old file has";
            assert_eq!(stored(&model.to_string()), model, "{why}");
        }
    }
}
