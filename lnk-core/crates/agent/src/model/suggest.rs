//! What was probably meant by a model's name that no server has.

use super::registry::Providers;
use crate::text::closest;

/// Other names that people give a provider.
const ALIASES: [(&str, &str); 10] = [
    ("alibaba", "dashscope"),
    ("amazon-bedrock", "bedrock"),
    ("aws", "bedrock"),
    ("claude", "anthropic"),
    ("google", "gemini"),
    ("google-vertex", "vertex"),
    ("grok", "xai"),
    ("kimi", "moonshot"),
    ("openai-api", "openai"),
    ("x-ai", "xai"),
];
/// An alias with which the names of local models begin too.
const VENDOR: &str = "google";
/// How the ids of hosted models begin, and their provider.
const FAMILIES: [(&str, &str); 7] = [
    ("claude-", "anthropic"),
    ("gpt-", "openai"),
    ("o1", "openai"),
    ("o3", "openai"),
    ("o4", "openai"),
    ("gemini-", "gemini"),
    ("grok-", "xai"),
];

/// A name that reads as a local model's, and looks like a hosted one's.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misnomer {
    #[error("Link has no provider named {prefix}")]
    Provider {
        prefix: String,
        meant: Option<String>,
    },
    #[error("the name does not say which provider serves it")]
    NoProvider { meant: String },
    #[error("a local model can have such a name too")]
    Namesake { name: String, key_variable: String },
}

impl Misnomer {
    pub fn of(name: &str) -> Option<Self> {
        let Some((prefix, id)) = name.split_once('/') else {
            let (_, provider) = FAMILIES
                .into_iter()
                .find(|(start, _)| name.starts_with(start) && !name.starts_with("gpt-oss"))?;
            let meant = format!("{provider}/{name}");
            return Some(Self::NoProvider { meant });
        };
        let profiles = Providers::built_in();
        if let Some(profile) = profiles.iter().find(|it| it.name.as_str() == prefix) {
            return (!profile.name.is_original()).then(|| Self::Namesake {
                name: name.into(),
                key_variable: profile.key_variable().into(),
            });
        }
        let names = profiles.iter().map(|it| it.name.as_str());
        let provider = provider_by_alias(prefix).or_else(|| closest(prefix, names));
        Some(Self::Provider {
            meant: provider.map(|provider| format!("{provider}/{id}")),
            prefix: prefix.into(),
        })
    }

    /// Local servers do have models whose names begin with a vendor's, such as `google/…`.
    pub fn is_surely_one(&self) -> bool {
        match self {
            Self::Provider { prefix, meant } => meant.is_some() && prefix != VENDOR,
            Self::NoProvider { .. } => true,
            Self::Namesake { .. } => false,
        }
    }

    pub fn hint(&self) -> String {
        let question = match self {
            Self::Namesake { name, key_variable } => {
                return format!(
                    "start the server; or, for the provider's own model, set {key_variable} and run `lnk agent start --model hosted/{name}`"
                );
            }
            Self::Provider { meant: None, .. } => String::new(),
            Self::Provider {
                meant: Some(meant), ..
            }
            | Self::NoProvider { meant } => format!("did you mean {meant}? "),
        };
        format!(
            "{question}A hosted model is PROVIDER/ID. `lnk provider list` shows the providers, \
             and `lnk provider add NAME --url URL` adds one"
        )
    }
}

/// Link's name for a provider that others call `alias`.
pub fn provider_by_alias(alias: &str) -> Option<&'static str> {
    let found = ALIASES.into_iter().find(|(it, _)| *it == alias);
    found.map(|(_, provider)| provider)
}
