//! Why a local model cannot be used.

use std::io;

use hyper::StatusCode;
use lnk_agent::Code;
use lnk_agent::model::Misnomer;
use lnk_agent::secrets::SecretError;
use lnk_net::client::ClientError;
use miette::Diagnostic;
use semver::Version;

use super::server_address::{Address, BadAddress};

/// An older Ollama may ignore the request not to cut a prompt.
pub const OLDEST_OLLAMA: Version = Version::new(0, 13, 0);
pub const HOW_TO_GET_ONE: &str = "install Ollama from https://ollama.com and run `ollama pull qwen3`, or name a running server with `lnk up models --url URL`";

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum LocalError {
    #[error("cannot use OLLAMA_HOST")]
    #[diagnostic(code(invalid))]
    OllamaHost(#[source] BadAddress),
    #[error("{model} is taken for a local model, and no model server answers at {places}")]
    #[diagnostic(
        code(unavailable),
        help("{HOW_TO_GET_ONE}. A hosted model is PROVIDER/ID; `echo` needs no server or key")
    )]
    NoServer { model: String, places: String },
    #[error("no local server has the model {model}; they have: {offered}")]
    #[diagnostic(code(not_found), help(
        "{}get it first, as with `ollama pull {model}`. A hosted model is PROVIDER/ID",
        similar.as_ref().map(|it| format!("did you mean {it}? If not, ")).unwrap_or_default()
    ))]
    Missing {
        model: String,
        offered: String,
        similar: Option<String>,
    },
    #[error(transparent)]
    #[diagnostic(code(not_found), help("{}", _0.misnomer.hint()))]
    Misnamed(Misnamed),
    /// The name may be right after all, and its server not up yet.
    #[error(transparent)]
    #[diagnostic(code(unavailable), help("{}", _0.misnomer.hint()))]
    PerhapsMisnamed(Misnamed),
    #[error(
        "the server at {address} answered {status}: it needs a key, or refuses the one that it was given"
    )]
    #[diagnostic(
        code(denied),
        help("set LOCAL_API_KEY and run `lnk up models --url {address}`")
    )]
    NeedsKey {
        address: Address,
        status: StatusCode,
    },
    #[error("the server at {address} answered {status}")]
    #[diagnostic(code(unavailable), help("it may still be starting; its log says more"))]
    Unwell {
        address: Address,
        status: StatusCode,
    },
    #[error("no model server answers at {0}")]
    #[diagnostic(code(unavailable), help("start the server, or check its address"))]
    Silent(Address),
    #[error(
        "{0} is not on this machine or a private network, so Link cannot take its models to be free"
    )]
    #[diagnostic(
        code(denied),
        help("add it as a provider, with `lnk provider add NAME --url {0} --key-env VARIABLE`")
    )]
    NotNearby(Address),
    #[error("the key is empty, or holds a space or a character that no key has")]
    #[diagnostic(code(invalid))]
    MalformedKey,
    #[error("{model} cannot call tools, which {harness} needs")]
    #[diagnostic(code(unsupported), help("`lnk up models` shows which models can"))]
    NoTools { model: String, harness: String },
    #[error("{harness} needs a context window of {needed} tokens, and {model} has {window}")]
    #[diagnostic(
        code(unsupported),
        help("give it a larger one in its server, or choose another from `lnk up models`")
    )]
    Window {
        model: String,
        harness: String,
        needed: u32,
        window: u32,
    },
    #[error("{model} is not loaded in LM Studio, so its window is not known")]
    #[diagnostic(
        code(unavailable),
        help("load it with `lms load {model} --context-length {window}`")
    )]
    NotLoaded { model: String, window: u32 },
    #[error("Ollama cannot load {model}: {reason}")]
    #[diagnostic(code(failed))]
    Load { model: String, reason: String },
    #[error("Ollama {0} may cut a long prompt without saying so")]
    #[diagnostic(code(unsupported), help("update Ollama to {OLDEST_OLLAMA} or later"))]
    OldOllama(Version),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Secret(#[from] SecretError),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

impl LocalError {
    /// Whether nothing is known to be wrong but that the server is not up yet.
    pub fn is_transient(&self) -> bool {
        let code = self.code().and_then(|code| code.to_string().parse().ok());
        code.is_some_and(Code::is_transient)
    }
}

/// A local model that was not found, and whose name looks like a slip for a hosted one.
#[derive(Debug, thiserror::Error)]
#[error("{misnomer}, so {model} is taken for a local model, and {absence}")]
pub struct Misnamed {
    pub(super) model: String,
    pub(super) misnomer: Misnomer,
    pub(super) absence: String,
}

impl From<Misnamed> for LocalError {
    fn from(error: Misnamed) -> Self {
        if error.misnomer.is_surely_one() {
            Self::Misnamed(error)
        } else {
            Self::PerhapsMisnamed(error)
        }
    }
}
