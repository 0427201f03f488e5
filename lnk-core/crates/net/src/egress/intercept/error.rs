//! Why interception cannot begin, and why Link answers a request in the server's place.

use std::io;

use hyper::{Method, StatusCode};
use lnk_agent::config::VariableName;
use lnk_agent::secrets::SecretError;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum SetupError {
    #[error("cannot make a certificate for the hosts of the agent's secrets")]
    #[diagnostic(code(failed))]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up HTTPS for the agent's secrets")]
    #[diagnostic(code(failed))]
    Tls(#[from] rustls::Error),
}

/// The text goes to the sandbox and to the log, so it quotes nothing that a server sent.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the request names another host than its connection does")]
    OtherHost,
    #[error(
        "the secret {name} is read-only, and this {method} request could change something; the owner can allow that with `{command}`"
    )]
    ReadOnly {
        name: VariableName,
        method: Method,
        command: String,
    },
    #[error(
        "the secret {name} has no value for its settings; the owner can give it one with `{command}`"
    )]
    NoValue { name: VariableName, command: String },
    #[error(transparent)]
    Store(#[from] SecretError),
    #[error("the request is too long with the secret in it")]
    TooLong,
    #[error(
        "HTTPS with the server failed ({0}); if its certificate is the owner's own, SSL_CERT_FILE must name that when the agent starts"
    )]
    Handshake(io::Error),
    #[error("the answer is in an encoding or protocol that Link cannot search for secrets")]
    Unreadable,
}

impl Refusal {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::OtherHost => StatusCode::MISDIRECTED_REQUEST,
            Self::ReadOnly { .. } | Self::NoValue { .. } | Self::Store(_) => StatusCode::FORBIDDEN,
            Self::TooLong => StatusCode::URI_TOO_LONG,
            Self::Handshake(_) | Self::Unreadable => StatusCode::BAD_GATEWAY,
        }
    }
}
