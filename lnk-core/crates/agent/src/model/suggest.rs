//! What was probably meant by a model's name that no server has.

use strum::IntoEnumIterator;

use super::Provider;

/// Services that people name as providers, each with its name as a vendor on OpenRouter.
const OTHER_SERVICES: [(&str, Option<&str>); 12] = [
    ("gemini", Some("google")),
    ("google", Some("google")),
    ("deepseek", Some("deepseek")),
    ("mistral", Some("mistralai")),
    ("moonshot", Some("moonshotai")),
    ("xai", Some("x-ai")),
    ("azure", None),
    ("bedrock", None),
    ("fireworks", None),
    ("groq", None),
    ("together", None),
    ("vertex", None),
];
/// How the ids of hosted models begin, and what goes before them.
const FAMILIES: [(&str, &str); 7] = [
    ("claude-", "anthropic"),
    ("gpt-", "openai"),
    ("o1", "openai"),
    ("o3", "openai"),
    ("o4", "openai"),
    ("gemini-", "openrouter/google"),
    ("grok-", "openrouter/x-ai"),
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
        let providers = Vec::from_iter(Provider::iter().map(|it| it.to_string()));
        // It was written with `local/` before it.
        if providers.iter().any(|provider| provider == prefix) {
            return None;
        }
        let service = OTHER_SERVICES.into_iter().find(|(it, _)| *it == prefix);
        let meant = match (service, prefix) {
            (Some((_, vendor)), _) => vendor.map(|vendor| format!("openrouter/{vendor}/{id}")),
            (None, "claude") => Some(format!("{}/{id}", Provider::Anthropic)),
            (None, _) => {
                let provider = closest(prefix, providers.iter().map(String::as_str))?;
                Some(format!("{provider}/{id}"))
            }
        };
        let prefix = prefix.into();
        Some(Self::Provider { prefix, meant })
    }

    /// Local servers do have models whose names begin with a vendor's, such as `google/…`.
    pub fn is_surely_one(&self) -> bool {
        !matches!(self, Self::Provider { prefix, .. } if OTHER_SERVICES.contains(&(prefix.as_str(), Some(prefix.as_str()))))
    }

    pub fn hint(&self) -> String {
        let question = match self {
            Self::Provider { meant: None, .. } => String::new(),
            Self::Provider {
                meant: Some(meant), ..
            }
            | Self::NoProvider { meant } => format!("did you mean {meant}? "),
        };
        format!(
            "{question}A hosted model is anthropic/ID, openai/ID or openrouter/VENDOR/ID. \
             For another service, use openai/ID and set OPENAI_BASE_URL"
        )
    }
}

/// The name among `known` that `typed` is a slip for, if there is one.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let distance = |name: &str| strsim::damerau_levenshtein(&typed, &name.to_lowercase());
    let most = (typed.len() / 4).clamp(1, 2);
    let names = known.into_iter().map(|name| (distance(name), name));
    let (distance, name) = names.min()?;
    (distance <= most).then_some(name)
}
