//! How an operation asks its user, and shows how far it has come.

use async_trait::async_trait;
use secrecy::SecretString;

/// What each front end implements. Text comes unescaped, and may hold words of a harness or a model.
#[async_trait]
pub trait Ui: Send + Sync {
    /// Shows what is being waited for, until the result is dropped.
    fn progress(&self) -> Box<dyn Progress>;

    /// Something to know on the way, such as where a new agent was made.
    fn note(&self, text: &str);

    /// Something that went wrong without stopping the operation.
    fn warn(&self, text: &str);

    /// Shows an address for a phone to scan, as a QR code where that can be drawn.
    fn qr_code(&self, address: &str) {
        self.note(address);
    }

    /// Whether somebody is there to answer.
    fn can_ask(&self) -> bool;

    /// Whether the user has said yes to every question in advance, as with `--yes`.
    fn assumes_yes(&self) -> bool {
        false
    }

    /// Succeeds only with the user's yes.
    async fn confirm(&self, question: &str) -> Result<(), AskError>;

    /// Returns the index of the choice. The first is the default.
    async fn choose(&self, question: &str, _choices: &[&str]) -> Result<usize, AskError> {
        Err(AskError::Unattended(question.into()))
    }

    /// Asks for a line of text, which may be empty.
    async fn line(&self, question: &str) -> Result<String, AskError> {
        Err(AskError::Unattended(question.into()))
    }

    /// Asks for a key or token, without showing it.
    async fn secret(&self, prompt: &str) -> Result<SecretString, AskError>;
}

pub trait Progress: Send + Sync {
    fn step(&self, step: &str);

    /// More bytes of the current step have arrived.
    fn received(&self, bytes: u64);
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum AskError {
    #[error("there is no terminal to ask: {0}")]
    #[diagnostic(code(needs_input), help("pass --yes to confirm"))]
    Unattended(String),
    #[error("nothing was changed")]
    #[diagnostic(code(cancelled))]
    Declined,
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] std::io::Error),
}

/// For work that nobody watches: it logs what it is told, and answers no question.
pub struct Unattended;

#[async_trait]
impl Ui for Unattended {
    fn progress(&self) -> Box<dyn Progress> {
        Box::new(Self)
    }

    fn note(&self, text: &str) {
        tracing::info!("{text}");
    }

    fn warn(&self, text: &str) {
        tracing::warn!("{text}");
    }

    fn can_ask(&self) -> bool {
        false
    }

    async fn confirm(&self, question: &str) -> Result<(), AskError> {
        Err(AskError::Unattended(question.into()))
    }

    async fn secret(&self, prompt: &str) -> Result<SecretString, AskError> {
        Err(AskError::Unattended(prompt.into()))
    }
}

impl Progress for Unattended {
    fn step(&self, _: &str) {}

    fn received(&self, _: u64) {}
}
