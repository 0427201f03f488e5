//! A model as a harness is told of it: its API, its window, and the longest answer.

use std::num::NonZeroU32;

use link_plugin::manifest::HarnessManifest;
use link_plugin::setup::Model;
use lnk_agent::config::Config;
use lnk_agent::model::ModelName;

use crate::catalog::Entry;
use crate::hosted::Hosted;
use crate::local::Ready;
use crate::model_info::{Billing, ModelInfo};
use crate::relay::{self, Source, Target};
use crate::spend::Tariff;

/// Every call pays for the whole chat, so a larger window is used only if the user asks for it.
const USUAL_WINDOW: u32 = 200_000;
/// Reasoning counts against an answer's limit.
const HOSTED_OUTPUT: u32 = 64_000;
const LOCAL_OUTPUT: u32 = 16_384;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum FitError {
    #[error("{0} speaks no model API")]
    #[diagnostic(code(unsupported))]
    NoApi(String),
    #[error("{model} cannot call tools, which {harness} needs")]
    #[diagnostic(code(unsupported), help("choose another model"))]
    NoTools { harness: String, model: ModelName },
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
    source: Option<Source>,
    tariff: Tariff,
    id: String,
    window: u32,
    usual_output: u32,
    /// The model's own limit.
    longest_output: Option<u32>,
    vision: bool,
    tools: bool,
    reasoning: bool,
    cache_markers: bool,
}

impl Offer {
    pub fn echo(limits: Limits) -> Self {
        Self {
            source: None,
            tariff: Tariff::Free,
            id: ModelName::Echo.to_string(),
            window: limits.window.unwrap_or(USUAL_WINDOW),
            usual_output: LOCAL_OUTPUT,
            longest_output: None,
            vision: true,
            tools: true,
            reasoning: false,
            cache_markers: false,
        }
    }

    /// What the provider has said of the model comes before the catalog, which may be older.
    pub fn hosted(hosted: Hosted, info: &ModelInfo, limits: Limits) -> Self {
        let Hosted { profile, id, .. } = &hosted;
        let listed = Entry::of(profile, id);
        // Another service at a provider's place has its own models, of which nothing is known.
        let is_newer = listed.is_none() && !hosted.credential.chat_only;
        let listed = listed.unwrap_or_default();
        let own = info.window.or(listed.window);
        let usual = own.map_or(profile.window, |it| it.min(USUAL_WINDOW));
        Self {
            tariff: Tariff::hosted(profile, id, info.billing),
            id: id.clone(),
            window: limits.window.unwrap_or(usual),
            usual_output: match info.billing {
                Billing::Free => LOCAL_OUTPUT,
                Billing::ByName | Billing::Unpriced => HOSTED_OUTPUT,
            },
            longest_output: info.max_output.or(listed.max_output),
            vision: info.vision.or(listed.vision).unwrap_or(true),
            tools: info.tools.or(listed.tools).unwrap_or(true),
            reasoning: listed.reasoning.unwrap_or(is_newer && profile.reasons),
            cache_markers: hosted.takes_cache_markers(),
            source: Some(Source::Hosted(hosted)),
        }
    }

    pub fn local(ready: Ready, billing: Billing) -> Self {
        Self {
            source: Some(Source::Local(ready.server)),
            tariff: Tariff::local(billing),
            id: ready.model.id,
            window: ready.window,
            vision: ready.model.vision,
            ..Self::echo(Limits::default())
        }
    }

    /// The model as the harness is to call it, if the harness can use it.
    pub fn fit(
        self,
        name: &ModelName,
        harness: &HarnessManifest,
        limits: Limits,
    ) -> Result<Target, FitError> {
        let (needs, window) = (&harness.model, self.window);
        let dialect = match &self.source {
            None => needs.dialects.first().copied(),
            Some(source) => relay::dialect_for(source.dialect(), &needs.dialects),
        };
        let dialect = dialect.ok_or_else(|| FitError::NoApi(harness.label()))?;
        if !self.tools {
            return Err(FitError::NoTools {
                harness: harness.label(),
                model: name.clone(),
            });
        }
        if window < needs.min_window {
            return Err(FitError::Window {
                harness: harness.label(),
                model: name.clone(),
                needed: needs.min_window,
                window,
            });
        }
        Ok(Target {
            name: name.clone(),
            model: Model {
                max_output: self.max_output(limits)?,
                id: self.id,
                dialect,
                window,
                vision: self.vision,
                reasoning: self.reasoning,
                cache_markers: self.cache_markers,
            },
            source: self.source,
            tariff: self.tariff,
        })
    }

    fn max_output(&self, limits: Limits) -> Result<u32, FitError> {
        let window = self.window;
        let wanted = match limits.max_output {
            Some(chosen) => chosen.get(),
            None if window >= USUAL_WINDOW => self.usual_output,
            None => self.usual_output.min(window / 4),
        };
        if wanted >= window {
            let max_output = wanted;
            return Err(FitError::Output { max_output, window });
        }
        Ok(self.longest_output.map_or(wanted, |it| it.min(wanted)))
    }
}
