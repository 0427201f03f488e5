//! Why an MCP server could not be asked. The harness gets it as a JSON-RPC error, so it needs no code.

use std::io;

use axum::http::StatusCode;
use lnk_agent::Name;
use lnk_harness::sandbox::SandboxError;

use crate::oauth::OAuthError;
use crate::rpc;

#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Http(reqwest::Error),
    #[error(transparent)]
    Rpc(#[from] rpc::Error),
    #[error("it did not answer in three minutes")]
    StartTimeout,
    #[error(
        "the server refused Link's credentials, or wants some (401). The owner can sign in \
         with OAuth by `lnk agent tool login {0}`, or add the tool again with --bearer or --header"
    )]
    Unauthorized(Name),
    #[error(transparent)]
    OAuth(#[from] OAuthError),
    #[error(
        "the server points to {0}, and Link goes only to the host that the tool was added with; \
         if you trust that address, add the tool again with it"
    )]
    OtherOrigin(String),
    #[error("the server redirects without end")]
    RedirectLoop,
    #[error("the server answered with {0}")]
    Status(StatusCode),
    #[error("the server named no address for messages")]
    NoEndpoint,
    #[error("a message of the server was larger than 16 MiB")]
    TooLarge,
}

impl From<reqwest::Error> for ToolError {
    /// The address may hold a secret.
    fn from(error: reqwest::Error) -> Self {
        Self::Http(error.without_url())
    }
}
