//! Why there are no search results. The agent reads these, so the hints name the owner.

use lnk_agent::secrets::SecretError;
use lnk_agent::ui::AskError;
use reqwest::StatusCode;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum SearchError {
    #[error("a search takes from 1 to {0} characters")]
    #[diagnostic(code(invalid))]
    QueryLength(usize),
    #[error("the agent's `network` setting is \"none\", which allows no search")]
    #[diagnostic(
        code(denied),
        help("the owner can change that with `lnk agent config set network public`")
    )]
    NoNetwork,
    #[error("the agent's `web.search` setting is \"none\"")]
    #[diagnostic(code(denied))]
    Off,
    #[error(
        "the agent's `network` setting is \"ask\", so it searches only once `web.search` is set"
    )]
    #[diagnostic(
        code(denied),
        help("the owner can allow it with `lnk agent config set web.search provider`")
    )]
    NotChosen,
    #[error("the agent's model has no provider that searches the web")]
    #[diagnostic(
        code(unsupported),
        help(
            "the owner can get a key from Brave or Tavily and run \
             `lnk agent config set web.search brave` (or `tavily`), or give that command the \
             address of a SearXNG server"
        )
    )]
    Unavailable,
    #[error("there is no key for {name}")]
    #[diagnostic(
        code(not_found),
        help(
            "get one at {page}, set {variable} to it, and run `lnk agent config set web.search {name}`"
        )
    )]
    NoKey {
        name: &'static str,
        variable: &'static str,
        page: &'static str,
    },
    #[error("the key for {0} is empty, or holds a space or a character that no key has")]
    #[diagnostic(code(invalid))]
    MalformedKey(&'static str),
    #[error("{0} is not an http or https address")]
    #[diagnostic(code(invalid))]
    BadAddress(&'static str),
    #[error("no answer from {0}")]
    #[diagnostic(code(unavailable))]
    Unreachable(&'static str, #[source] axum::BoxError),
    #[error("{service} answered {status}: {said}")]
    #[diagnostic(code(failed), help("{remedy}"))]
    Refused {
        service: &'static str,
        status: StatusCode,
        said: String,
        remedy: &'static str,
    },
    #[error("the answer of {0} is not a list of search results")]
    #[diagnostic(code(failed))]
    Malformed(&'static str),
    #[error("the provider's search failed: {0}")]
    #[diagnostic(code(failed))]
    Failed(String),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Ask(#[from] AskError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] SecretError),
}
