//! An error as the user reads it.

use std::fmt;

use miette::Diagnostic;
use serde::{Deserialize, Serialize};

/// What happened, and what helps. Each module has its own error type; they become a `Report`
/// where they meet on their way to a person, which may be through the supervisor's socket.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Report {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            hint: None,
        }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self {
            hint: Some(hint.into()),
            ..self
        }
    }

    /// For an error from a library, which has no hint.
    pub fn plain(error: impl std::error::Error) -> Self {
        Self::new(link_plugin::describe(&error))
    }
}

impl<E: Diagnostic> From<E> for Report {
    fn from(error: E) -> Self {
        let hint = error.help().map(|hint| hint.to_string());
        Self {
            hint,
            ..Self::plain(error)
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.hint
            .iter()
            .try_for_each(|hint| write!(f, "\nhint: {hint}"))
    }
}
