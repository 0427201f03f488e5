//! Models, and the providers that serve them.

use std::fmt;
use std::str::FromStr;

use link_plugin::manifest::Dialect;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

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
    pub url_variable: &'static str,
    pub origin: &'static str,
    /// Where its API lies under the origin.
    pub api_path: &'static str,
    /// A free request, under the API, that only a good key may make.
    pub key_check: &'static str,
    pub key_page: &'static str,
    pub dialect: Dialect,
    /// One that the pinned harnesses know.
    pub default_model: &'static str,
    /// In tokens; what nearly all of its current models have at least.
    pub window: u32,
}

impl Provider {
    pub const fn profile(self) -> &'static Profile {
        match self {
            Self::Anthropic => &Profile {
                title: "Anthropic",
                key_variable: "ANTHROPIC_API_KEY",
                url_variable: "ANTHROPIC_BASE_URL",
                origin: "https://api.anthropic.com",
                api_path: "/v1",
                key_check: "/models",
                key_page: "https://platform.claude.com/settings/keys",
                dialect: Dialect::AnthropicMessages,
                default_model: "claude-sonnet-5",
                window: 200_000,
            },
            Self::OpenAi => &Profile {
                title: "OpenAI",
                key_variable: "OPENAI_API_KEY",
                url_variable: "OPENAI_BASE_URL",
                origin: "https://api.openai.com",
                api_path: "/v1",
                key_check: "/models",
                key_page: "https://platform.openai.com/api-keys",
                dialect: Dialect::OpenaiResponses,
                default_model: "gpt-6-sol",
                window: 200_000,
            },
            Self::OpenRouter => &Profile {
                title: "OpenRouter",
                key_variable: "OPENROUTER_API_KEY",
                url_variable: "OPENROUTER_BASE_URL",
                origin: "https://openrouter.ai",
                api_path: "/api/v1",
                key_check: "/key",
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

    /// The variables that may hold a key, which no child of `lnk` inherits.
    pub fn key_variables() -> impl Iterator<Item = &'static str> {
        Self::iter().map(|provider| provider.profile().key_variable)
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

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a model: write anthropic/ID, openai/ID, openrouter/VENDOR/ID, a local model's name or echo"
)]
pub struct BadModelName(String);

impl FromStr for ModelName {
    type Err = BadModelName;

    fn from_str(name: &str) -> Result<Self, BadModelName> {
        if name == "echo" {
            return Ok(Self::Echo);
        }
        let (prefix, rest) = name.split_once('/').unwrap_or_default();
        let (model, id) = match prefix.parse() {
            Ok(provider) => {
                let id = rest.into();
                (Self::Hosted { provider, id }, rest)
            }
            // For a local name that would be taken for something else, as `openai/gpt-oss-20b` is.
            Err(_) if matches!(prefix, "local" | "ollama") => (Self::Local(rest.into()), rest),
            Err(_) => (Self::Local(name.into()), name),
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

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Echo => f.write_str("echo"),
            Self::Hosted { provider, id } => write!(f, "{provider}/{id}"),
            Self::Local(id) if id.parse().is_ok_and(|bare: Self| bare == *self) => f.write_str(id),
            Self::Local(id) => write!(f, "local/{id}"),
        }
    }
}

impl TryFrom<String> for ModelName {
    type Error = BadModelName;

    fn try_from(name: String) -> Result<Self, BadModelName> {
        name.parse()
    }
}

impl From<ModelName> for String {
    fn from(name: ModelName) -> Self {
        name.to_string()
    }
}
