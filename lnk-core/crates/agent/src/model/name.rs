//! The names of providers and of models.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The providers of Link 0.1.0, to which any other prefix was part of a local model's name.
const ORIGINAL: [&str; 3] = ["anthropic", "openai", "openrouter"];
const LOCAL: [&str; 2] = ["local", "ollama"];
const HOSTED: &str = "hosted";
const ECHO: &str = "echo";
const LIGHT: [&str; 2] = ["light", "light_model"];

/// What comes before the slash in a hosted model's name. Link need not know such a provider.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Provider(String);

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error(
    "{0:?} is not a provider's name: use up to 40 small letters, digits, `-` and `_`, starting with a letter, and not local, ollama, hosted or echo"
)]
#[diagnostic(code(invalid))]
pub struct BadProviderName(String);

impl Provider {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether its prefix has always meant this provider, and never a local model.
    pub fn is_original(&self) -> bool {
        ORIGINAL.contains(&self.as_str())
    }

    /// The name of its key among an agent's secrets.
    pub fn secret_name(&self) -> String {
        if self.is_original() {
            self.to_string()
        } else {
            format!("provider-{self}")
        }
    }

    pub fn model(&self, id: &str) -> ModelName {
        ModelName::Hosted {
            provider: self.clone(),
            id: id.into(),
        }
    }
}

impl TryFrom<String> for Provider {
    type Error = BadProviderName;

    fn try_from(name: String) -> Result<Self, BadProviderName> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
        let is_reserved = LOCAL.contains(&name.as_str()) || [HOSTED, ECHO].contains(&name.as_str());
        let is_valid = name.len() <= 40
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(is_plain);
        if is_valid && !is_reserved {
            Ok(Self(name))
        } else {
            Err(BadProviderName(name))
        }
    }
}

impl FromStr for Provider {
    type Err = BadProviderName;

    fn from_str(name: &str) -> Result<Self, BadProviderName> {
        name.to_owned().try_into()
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A model, as settings name it. A name that the user types may also be a local model's that only
/// looks hosted, so it goes through `lnk_models::selection::resolve` before it is used.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
#[error("{0:?} is not a model: write PROVIDER/ID, a local model's name or echo")]
pub struct BadModelName(String);

impl ModelName {
    pub fn provider(&self) -> Option<&Provider> {
        match self {
            Self::Hosted { provider, .. } => Some(provider),
            Self::Echo | Self::Local(_) => None,
        }
    }

    /// The local model that Link 0.1.0 took this name for, if it now looks hosted.
    pub fn local_namesake(&self) -> Option<Self> {
        let is_newer = self.provider().is_some_and(|it| !it.is_original());
        is_newer.then(|| Self::Local(self.to_string()))
    }

    /// The model of a name written `hosted/PROVIDER/ID`, which is never a local one.
    pub fn stated_as_hosted(&self) -> Option<Self> {
        let Self::Local(name) = self else { return None };
        let model: Self = name.strip_prefix(HOSTED)?.strip_prefix('/')?.parse().ok()?;
        model.provider().is_some().then_some(model)
    }

    /// Whether it is the word by which a schedule names the agent's `light_model`.
    pub fn means_light(&self) -> bool {
        matches!(self, Self::Local(name) if LIGHT.contains(&name.as_str()))
    }
}

impl FromStr for ModelName {
    type Err = BadModelName;

    fn from_str(name: &str) -> Result<Self, BadModelName> {
        if name == ECHO {
            return Ok(Self::Echo);
        }
        let (prefix, rest) = name.split_once('/').unwrap_or_default();
        let (model, id) = match prefix.parse::<Provider>() {
            Ok(provider) => (provider.model(rest), rest),
            // For a local name that would be taken for something else, as `openai/gpt-oss-20b` is.
            Err(_) if LOCAL.contains(&prefix) => (Self::Local(rest.into()), rest),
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
            Self::Echo => f.write_str(ECHO),
            Self::Hosted { provider, id } => write!(f, "{provider}/{id}"),
            Self::Local(id) if id.contains('/') || id == ECHO => write!(f, "local/{id}"),
            Self::Local(id) => f.write_str(id),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_name_is_written_so_that_no_provider_can_claim_it() {
        for id in ["deepseek/x", "openai/x", "Qwen/x", "echo", "qwen3"] {
            let local = ModelName::Local(id.into());
            assert_eq!(local.to_string().parse::<ModelName>().unwrap(), local);
        }
    }
}
