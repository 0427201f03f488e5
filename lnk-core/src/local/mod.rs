//! Models on the user's own servers: finding one, and settling its window.

pub mod address;
mod probe;

use std::{fmt, io};

use futures::future::join_all;
use hyper::HeaderMap;
use link_plugin::manifest::{Dialect, HarnessManifest};
use secrecy::ExposeSecret;
use serde::Serialize;

pub use self::address::Address;
use self::probe::{OLDEST_OLLAMA, Probe};
use crate::keys::{self, Credential};
use crate::relay::ClientError;
use crate::text::excerpt;

pub const HOW_TO_GET_ONE: &str = "install Ollama from https://ollama.com and run `ollama pull qwen3`, or name a running server with `lnk up models --url URL`";
/// A window takes memory, so none larger is asked for unless a harness or the user needs it.
const MODEST_WINDOW: u32 = 32_768;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum LocalError {
    #[error("cannot use OLLAMA_HOST")]
    OllamaHost(#[source] address::BadAddress),
    #[error("{model} is taken for a local model, and no model server answers at {places}")]
    #[diagnostic(help(
        "{HOW_TO_GET_ONE}. A hosted model is anthropic/ID, openai/ID or openrouter/VENDOR/ID; `echo` needs no server or key"
    ))]
    NoServer { model: String, places: String },
    #[error("no local server has the model {model}; they have: {offered}")]
    #[diagnostic(help(
        "get it first, as with `ollama pull {model}`. A hosted model is anthropic/ID, openai/ID or openrouter/VENDOR/ID"
    ))]
    Missing { model: String, offered: String },
    #[error("{model} cannot call tools, which {harness} needs")]
    #[diagnostic(help("`lnk up models` shows which models can"))]
    NoTools { model: String, harness: String },
    #[error("{harness} needs a context window of {needed} tokens, and {model} has {window}")]
    #[diagnostic(help(
        "give it a larger one in its server, or choose another from `lnk up models`"
    ))]
    Window {
        model: String,
        harness: String,
        needed: u32,
        window: u32,
    },
    #[error("{model} is not loaded in LM Studio, so its window is not known")]
    #[diagnostic(help("load it with `lms load {model} --context-length {window}`"))]
    NotLoaded { model: String, window: u32 },
    #[error("Ollama cannot load {model}: {reason}")]
    Load { model: String, reason: String },
    #[error("Ollama {0} may cut a long prompt without saying so")]
    #[diagnostic(help("update Ollama to {OLDEST_OLLAMA} or later"))]
    OldOllama(semver::Version),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(into = "&str")]
pub enum Kind {
    Ollama,
    #[strum(serialize = "LM Studio")]
    LmStudio,
    #[strum(serialize = "llama.cpp")]
    LlamaCpp,
    #[strum(serialize = "vLLM")]
    Vllm,
    Jan,
    #[strum(serialize = "OpenAI-style server")]
    Other,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Server {
    pub kind: Kind,
    #[serde(rename = "url")]
    pub address: Address,
    #[serde(skip)]
    credential: Option<Credential>,
}

impl Server {
    /// The key that it demands, if any.
    pub fn key(&self) -> Option<&str> {
        self.credential.as_ref().map(|it| it.key.expose_secret())
    }

    /// All that a request needs to be let in.
    pub fn headers(&self) -> HeaderMap {
        keys::sensitive(
            self.key()
                .map(|key| ("authorization", format!("Bearer {key}"))),
        )
    }

    /// Only Ollama's own API can set its window, and refuse a prompt that is too long.
    pub fn dialect(&self) -> Dialect {
        match self.kind {
            Kind::Ollama => Dialect::Ollama,
            _ => Dialect::OpenaiChat,
        }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", <&str>::from(self.kind), self.address)
    }
}

/// A model as its server describes it. `None` is what the server does not say.
#[derive(Debug, Clone, Serialize)]
pub struct LocalModel {
    pub id: String,
    pub window: Option<u32>,
    pub tools: Option<bool>,
    pub vision: bool,
}

impl LocalModel {
    /// Refuses a model that the harness cannot work with.
    pub fn check(&self, server: &Server, harness: &HarnessManifest) -> Result<(), LocalError> {
        let (model, needed) = (self.id.clone(), harness.model.min_window);
        match self.window {
            Some(window) if window < needed => Err(LocalError::Window {
                model,
                harness: harness.title.clone(),
                needed,
                window,
            }),
            _ if self.tools == Some(false) => Err(LocalError::NoTools {
                model,
                harness: harness.title.clone(),
            }),
            None if server.kind == Kind::LmStudio => Err(LocalError::NotLoaded {
                model,
                window: usual_window(harness),
            }),
            _ => Ok(()),
        }
    }
}

pub struct Listing {
    pub server: Server,
    pub models: Vec<LocalModel>,
}

/// A model that is ready for a harness.
pub struct Ready {
    pub server: Server,
    /// Its `window` is the one that the server says is in force.
    pub model: LocalModel,
    /// What the harness is told.
    pub window: u32,
}

/// The servers that answer at `places`, in that order.
pub async fn survey(places: &[Address]) -> Result<Vec<Listing>, LocalError> {
    let probes = places.iter().cloned().map(Probe::new);
    let probes: Vec<_> = probes.collect::<Result<_, _>>()?;
    let listings = join_all(probes.iter().map(Probe::list)).await;
    Ok(listings.into_iter().flatten().collect())
}

/// Finds the model `name`, and settles its window: the user's `chosen` one, if it can have that.
pub async fn prepare(
    places: &[Address],
    name: &str,
    harness: &HarnessManifest,
    chosen: Option<u32>,
) -> Result<Ready, LocalError> {
    let (server, mut model) = find(places, name).await?;
    model.check(&server, harness)?;
    let at_most =
        |wanted: u32, model: &LocalModel| model.window.map_or(wanted, |it| it.min(wanted));
    let mut wanted = chosen.or(model.window).unwrap_or(usual_window(harness));
    if server.kind == Kind::Ollama {
        wanted = at_most(chosen.unwrap_or(usual_window(harness)), &model);
        let probe = Probe::new(server.address.clone())?;
        model.window = probe.load(&model.id, wanted).await?;
        model.check(&server, harness)?;
    }
    Ok(Ready {
        window: at_most(wanted, &model),
        server,
        model,
    })
}

/// `a, b, c`
pub fn listed(places: &[Address]) -> String {
    Vec::from_iter(places.iter().map(Address::to_string)).join(", ")
}

async fn find(places: &[Address], name: &str) -> Result<(Server, LocalModel), LocalError> {
    let (listings, model) = (survey(places).await?, name.to_owned());
    if listings.is_empty() {
        let places = listed(places);
        return Err(LocalError::NoServer { model, places });
    }
    let mut offered = Vec::new();
    for Listing { server, models } in listings {
        for model in models {
            let mut spellings = [name, name.trim_end_matches(":latest")].into_iter();
            if spellings.any(|name| model.id.eq_ignore_ascii_case(name)) {
                return Ok((server, model));
            }
            offered.push(model.id);
        }
    }
    let offered = if offered.is_empty() {
        "none".into()
    } else {
        excerpt(&offered.join(", "), 300)
    };
    Err(LocalError::Missing { model, offered })
}

fn usual_window(harness: &HarnessManifest) -> u32 {
    let needed = harness.model.min_window.max(MODEST_WINDOW);
    needed.checked_next_power_of_two().unwrap_or(needed)
}
