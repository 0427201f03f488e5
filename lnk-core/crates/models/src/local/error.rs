//! Why a local model cannot be used.

use std::io;

use hyper::StatusCode;
use lnk_agent::model::Misnomer;
use lnk_agent::secrets::SecretError;
use lnk_net::client::ClientError;

use super::address::{Address, BadAddress};
use super::key;
use super::probe::OLDEST_OLLAMA;

pub const HOW_TO_GET_ONE: &str = "install Ollama from https://ollama.com and run `ollama pull qwen3`, or name a running server with `lnk up models --url URL`";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum LocalError {
    #[error("cannot use OLLAMA_HOST")]
    OllamaHost(#[source] BadAddress),
    #[error("{model} is taken for a local model, and no model server answers at {places}")]
    #[diagnostic(help(
        "{HOW_TO_GET_ONE}. A hosted model is anthropic/ID, openai/ID or openrouter/VENDOR/ID; `echo` needs no server or key"
    ))]
    NoServer { model: String, places: String },
    #[error("no local server has the model {model}; they have: {offered}")]
    #[diagnostic(help(
        "{}get it first, as with `ollama pull {model}`. A hosted model is anthropic/ID, openai/ID or openrouter/VENDOR/ID",
        similar.as_ref().map(|it| format!("did you mean {it}? If not, ")).unwrap_or_default()
    ))]
    Missing {
        model: String,
        offered: String,
        similar: Option<String>,
    },
    #[error("{misnomer}, so {model} is taken for a local model, and {absence}")]
    #[diagnostic(help("{}", misnomer.hint()))]
    Misnamed {
        model: String,
        misnomer: Misnomer,
        absence: String,
    },
    #[error(
        "the server at {address} answered {status}: it needs a key, or refuses the one that it was given"
    )]
    #[diagnostic(help("set {} and run `lnk up models --url {address}`", key::VARIABLE))]
    NeedsKey {
        address: Address,
        status: StatusCode,
    },
    #[error("the server at {address} answered {status}")]
    #[diagnostic(help("it may still be starting; its log says more"))]
    Unwell {
        address: Address,
        status: StatusCode,
    },
    #[error("no model server answers at {0}")]
    #[diagnostic(help("start the server, or check its address"))]
    Silent(Address),
    #[error(
        "{0} is not on this machine or a private network, so Link cannot take its models to be free"
    )]
    #[diagnostic(help(
        "set OPENAI_BASE_URL and OPENAI_API_KEY, and run `lnk agent start --model openai/ID`"
    ))]
    NotNearby(Address),
    #[error("the key is empty, or holds a space or a character that no key has")]
    MalformedKey,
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
    #[diagnostic(transparent)]
    Secret(#[from] SecretError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl LocalError {
    /// Whether nothing is known to be wrong but that the server is not up yet.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::NoServer { .. } | Self::Unwell { .. } | Self::NotLoaded { .. } => true,
            Self::Misnamed { misnomer, .. } => !misnomer.is_surely_one(),
            _ => false,
        }
    }
}
