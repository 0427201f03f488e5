//! A model as a harness is told of it: its API, its window, and the longest answer.

use std::num::NonZeroU32;

use link_plugin::manifest::{Dialect, HarnessManifest};
use link_plugin::setup::Model;
use lnk_agent::config::Config;
use lnk_agent::keys::Credential;
use lnk_agent::model::{ModelName, Provider};
use strum::IntoEnumIterator;

use crate::local::Ready;
use crate::model_info::{Billing, ModelInfo};
use crate::relay::{self, Source};
use crate::spend::prices::Price;

/// Every call pays for the whole chat, so a larger window is used only if the user asks for it.
const USUAL_WINDOW: u32 = 200_000;
/// Reasoning counts against an answer's limit.
const HOSTED_OUTPUT: u32 = 64_000;
const LOCAL_OUTPUT: u32 = 16_384;
/// The limits of older models, by how their ids begin, for a provider that does not state them.
const OLDER_OUTPUTS: [(&str, u32); 9] = [
    ("gpt-4.1", 32_768),
    ("gpt-4o", 16_384),
    ("gpt-4", 4096),
    ("gpt-3", 4096),
    ("gpt-5-chat", 16_384),
    ("claude-opus-4-0", 32_000),
    ("claude-opus-4-1", 32_000),
    ("claude-3-5", 8192),
    ("claude-3-haiku", 4096),
];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum FitError {
    #[error("{harness} does not speak the API of {model}; it works with {working}")]
    #[diagnostic(
        code(unsupported),
        help("add `--model MODEL` to `lnk agent start` or `lnk agent use`")
    )]
    Dialect {
        harness: String,
        model: ModelName,
        working: String,
    },
    #[error("{harness} needs a context window of {needed} tokens, and {model} has {window}")]
    #[diagnostic(
        code(unsupported),
        help(
            "choose another model with `lnk agent start --model MODEL`, or correct `context_window`"
        )
    )]
    Window {
        harness: String,
        model: ModelName,
        needed: u32,
        window: u32,
    },
    #[error("max_output is {max_output}, which leaves no room in a window of {window} tokens")]
    #[diagnostic(
        code(invalid),
        help("lower it with `lnk agent config set max_output TOKENS`")
    )]
    Output { max_output: u32, window: u32 },
}

/// The sizes that the user has set.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Limits {
    pub window: Option<u32>,
    pub max_output: Option<NonZeroU32>,
}

impl From<&Config> for Limits {
    fn from(config: &Config) -> Self {
        Self {
            window: config.context_window,
            max_output: config.max_output,
        }
    }
}

/// A model, before a harness is considered.
pub struct Offer {
    /// `None` for `echo`.
    pub source: Option<Source>,
    /// As the plugins know it.
    provider: String,
    id: String,
    window: u32,
    usual_output: u32,
    /// The model's own limit.
    longest_output: Option<u32>,
    vision: bool,
}

impl Offer {
    pub fn echo(limits: Limits) -> Self {
        Self {
            source: None,
            provider: "echo".into(),
            id: ModelName::Echo.to_string(),
            window: limits.window.unwrap_or(USUAL_WINDOW),
            usual_output: LOCAL_OUTPUT,
            longest_output: None,
            vision: true,
        }
    }

    pub fn hosted(
        provider: Provider,
        credential: Credential,
        id: &str,
        info: &ModelInfo,
        limits: Limits,
    ) -> Self {
        let listed = Price::of(provider, id).and_then(|price| price.window?.try_into().ok());
        let own = info.window.or(listed);
        let usual = own.map_or(provider.profile().window, |it| it.min(USUAL_WINDOW));
        let bare = id.rsplit('/').next().unwrap_or(id);
        let older = OLDER_OUTPUTS.iter().find(|it| bare.starts_with(it.0));
        Self {
            // To a harness, such an address is one more OpenAI-style server.
            provider: if credential.chat_only {
                "local".into()
            } else {
                provider.to_string()
            },
            source: Some(Source::Hosted(provider, credential)),
            id: id.into(),
            window: limits.window.unwrap_or(usual),
            usual_output: match info.billing {
                Billing::Free => LOCAL_OUTPUT,
                Billing::ByName | Billing::Unpriced => HOSTED_OUTPUT,
            },
            longest_output: info.max_output.or(older.map(|it| it.1)),
            vision: info.vision.unwrap_or(true),
        }
    }

    pub fn local(ready: Ready) -> Self {
        let provider = match ready.server.dialect() {
            Dialect::Ollama => "ollama",
            _ => "local",
        };
        Self {
            source: Some(Source::Local(ready.server)),
            provider: provider.into(),
            id: ready.model.id,
            window: ready.window,
            usual_output: LOCAL_OUTPUT,
            longest_output: None,
            vision: ready.model.vision,
        }
    }

    /// The model as the harness is told of it, if the harness can use it.
    pub fn fit(
        &self,
        name: &ModelName,
        harness: &HarnessManifest,
        limits: Limits,
    ) -> Result<Model, FitError> {
        let (needs, window) = (&harness.model, self.window);
        let dialect = match &self.source {
            None => needs.dialects.first().copied(),
            Some(source) => relay::dialect_for(source.dialect(), &needs.dialects),
        };
        let dialect = dialect.ok_or_else(|| unspoken(name, harness))?;
        if window < needs.min_window {
            return Err(FitError::Window {
                harness: harness.label(),
                model: name.clone(),
                needed: needs.min_window,
                window,
            });
        }
        Ok(Model {
            provider: self.provider.clone(),
            id: self.id.clone(),
            dialect,
            window,
            max_output: self.max_output(limits)?,
            vision: self.vision,
        })
    }

    fn max_output(&self, limits: Limits) -> Result<u32, FitError> {
        let window = self.window;
        let wanted = match limits.max_output {
            Some(chosen) => chosen.get(),
            None if window >= USUAL_WINDOW => self.usual_output,
            None => self.usual_output.min(window / 4),
        };
        match self.longest_output.map_or(wanted, |it| it.min(wanted)) {
            max_output if max_output < window => Ok(max_output),
            max_output => Err(FitError::Output { max_output, window }),
        }
    }
}

/// Refuses a model that the harness can be seen, from its name alone, to have no way to call.
pub fn check_dialect(model: &ModelName, harness: &HarnessManifest) -> Result<(), FitError> {
    let served = match model {
        ModelName::Echo => return Ok(()),
        ModelName::Hosted { provider, .. } => provider.profile().dialect,
        ModelName::Local(_) => Dialect::Ollama,
    };
    reaches(harness, served)
        .then_some(())
        .ok_or_else(|| unspoken(model, harness))
}

fn reaches(harness: &HarnessManifest, served: Dialect) -> bool {
    relay::dialect_for(served, &harness.model.dialects).is_some()
}

fn unspoken(model: &ModelName, harness: &HarnessManifest) -> FitError {
    let providers =
        Provider::iter().filter(|provider| reaches(harness, provider.profile().dialect));
    let mut working = Vec::from_iter(providers.map(|provider| format!("{provider}/…")));
    working.extend(reaches(harness, Dialect::Ollama).then(|| "local models".into()));
    working.push("echo".into());
    FitError::Dialect {
        harness: harness.label(),
        model: model.clone(),
        working: working.join(", "),
    }
}
