//! What can go wrong with a chat.

use std::time::Duration;

use lnk_agent::config::Service;
use lnk_agent::journal::JournalError;
use lnk_agent::{Code, Report};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ChatError {
    #[error("it has no token")]
    #[diagnostic(code(not_found), help("run `lnk agent connect {0}`"))]
    NoToken(Service),
    #[error("{1} does not accept the token")]
    #[diagnostic(
        code(denied),
        help("copy it again, and give it to `lnk agent connect {0}`")
    )]
    BadToken(Service, &'static str),
    #[error("signal-cli is not installed, and Link needs it for Signal")]
    #[diagnostic(
        code(not_found),
        help(
            "get it from https://github.com/AsamK/signal-cli/releases, or with `brew install signal-cli`, and put it on your PATH"
        )
    )]
    NoSignalCli,
    #[error("its service is no longer connected")]
    #[diagnostic(code(conflict))]
    Disconnected,
    #[error("it is empty")]
    #[diagnostic(code(invalid))]
    EmptyFile,
    #[error("it is larger than the limit of 20 MiB")]
    #[diagnostic(code(limit_reached))]
    TooLarge,
}

/// A failed request to a service, by what is to be done about it. None holds a token.
#[derive(Debug, Clone)]
pub enum Fault {
    /// Try again soon.
    Passing(Report),
    /// Try again after this long.
    RateLimit(Duration),
    /// This request will never be taken.
    Rejected(Report),
    /// The bot may not use this chat, until somebody lets it.
    Barred(Report),
    /// Nothing will work until the owner acts.
    Fatal(Report),
}

pub type Result<T, E = Fault> = std::result::Result<T, E>;

impl Fault {
    pub(crate) fn passing(message: impl Into<String>) -> Self {
        Self::Passing(Report::new(message).with_code(Code::Unavailable))
    }

    pub(crate) fn rejected(message: impl Into<String>) -> Self {
        Self::Rejected(Report::new(message).with_code(Code::Failed))
    }

    pub(crate) fn barred(message: impl Into<String>) -> Self {
        Self::Barred(Report::new(message).with_code(Code::Denied))
    }

    pub(crate) fn fatal(message: impl Into<String>) -> Self {
        Self::Fatal(Report::new(message).with_code(Code::Denied))
    }

    pub(crate) fn too_large() -> Self {
        Self::Rejected(ChatError::TooLarge.into())
    }

    pub(crate) fn hint(mut self, hint: &str) -> Self {
        if let Self::Passing(it) | Self::Rejected(it) | Self::Barred(it) | Self::Fatal(it) =
            &mut self
        {
            it.remedy = Some(hint.to_owned().into());
        }
        self
    }
}

impl From<Fault> for Report {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::RateLimit(wait) => {
                Fault::passing(format!("the service asks for a pause of {wait:.0?}")).into()
            }
            Fault::Passing(report)
            | Fault::Rejected(report)
            | Fault::Barred(report)
            | Fault::Fatal(report) => report,
        }
    }
}

impl From<JournalError> for Fault {
    fn from(error: JournalError) -> Self {
        Self::Passing(error.into())
    }
}
