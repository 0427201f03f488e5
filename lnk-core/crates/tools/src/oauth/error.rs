//! Why a sign-in, or the renewal of one, failed.

use std::io;

use axum::http::StatusCode;
use lnk_agent::Name;
use lnk_agent::secrets::SecretError;
use url::Url;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum OAuthError {
    #[error("the server does not say how to sign in with OAuth")]
    #[diagnostic(
        code(unsupported),
        help("if it takes a token, add the tool again with --bearer or --header")
    )]
    NotOffered,
    #[error("the server's description of its sign-in is for another address, {0}")]
    #[diagnostic(code(denied))]
    Mismatch(String),
    #[error("the sign-in leads to {0}, which is not HTTPS or is on your own network")]
    #[diagnostic(code(denied))]
    Unsafe(Box<Url>),
    #[error("the sign-in server does not offer PKCE with S256, which MCP requires")]
    #[diagnostic(code(unsupported))]
    NoPkce,
    #[error("the sign-in server does not let Link register itself{0}")]
    #[diagnostic(
        code(needs_input),
        help(
            "register an app there with the redirect address http://127.0.0.1:PORT/callback, and run `lnk agent tool login NAME --client-id ID --port PORT`"
        )
    )]
    NoRegistration(String),
    #[error("the sign-in server said no: {0}")]
    #[diagnostic(code(denied))]
    Refused(String),
    #[error("the sign-in server answered with {0}")]
    #[diagnostic(code(unavailable))]
    Status(StatusCode),
    #[error("the sign-in server's answer is not what OAuth describes")]
    #[diagnostic(code(failed))]
    BadAnswer,
    #[error("cannot reach the server")]
    #[diagnostic(code(unavailable))]
    Http(#[source] reqwest::Error),
    #[error("nobody signed in within ten minutes")]
    #[diagnostic(code(timed_out))]
    TimedOut,
    #[error("the OAuth sign-in has ended; the owner can renew it with `lnk agent tool login {0}`")]
    #[diagnostic(code(denied))]
    Ended(Name),
    #[error("cannot listen for the end of the sign-in")]
    #[diagnostic(code(io), help("give another --port"))]
    Listen(#[source] io::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] SecretError),
}

impl From<reqwest::Error> for OAuthError {
    /// The address may hold a secret.
    fn from(error: reqwest::Error) -> Self {
        Self::Http(error.without_url())
    }
}
