//! An error as it reaches a person, through any front end.

use std::fmt;

use miette::Diagnostic;
use serde::{Deserialize, Serialize};

use crate::Remedy;

/// What kind of error it is. An error type names one for each variant, as in
/// `#[diagnostic(code(not_found))]`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    /// An argument, a setting or a file that the user wrote is wrong.
    Invalid,
    NotFound,
    AlreadyExists,
    /// It cannot be done in the state that the agent is in.
    Conflict,
    /// A rule of Link's or the owner's forbids it, or a service refused a credential.
    Denied,
    /// The user said no, or cancelled it.
    Cancelled,
    /// It needs an answer that the front end cannot ask for.
    NeedsInput,
    Unsupported,
    /// A budget or a stated limit has been reached.
    LimitReached,
    /// Stored data is damaged.
    Damaged,
    /// A file or a system call failed.
    Io,
    /// Another program or service failed.
    Failed,
    /// A server or process is away or busy for now.
    Unavailable,
    TimedOut,
    DiskFull,
    /// From a record, or a supervisor, that gives no code.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Code {
    /// Whether the same request may succeed later with nothing changed by the user.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Unavailable | Self::TimedOut | Self::DiskFull)
    }
}

/// What happened, and what helps. Each module has its own error type; they become a `Report` where
/// they meet on their way to a person, which may be through the supervisor's socket.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    #[serde(default)]
    pub code: Code,
    pub message: String,
    #[serde(default, rename = "hint", skip_serializing_if = "Option::is_none")]
    pub remedy: Option<Remedy>,
}

impl Report {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            code: Code::Unknown,
            message: message.into(),
            remedy: None,
        }
    }

    /// `Io` becomes `DiskFull` where that is the cause.
    pub fn with_code(self, code: Code) -> Self {
        let is_full = code == Code::Io && tells_of_full_disk(&self.message);
        let code = if is_full { Code::DiskFull } else { code };
        Self { code, ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self {
            remedy: Some(hint.into().into()),
            ..self
        }
    }

    /// For an error from a library, which has no code.
    pub fn plain(error: impl std::error::Error) -> Self {
        Self::new(link_plugin::describe(&error))
    }

    pub fn io(error: std::io::Error) -> Self {
        Self::plain(error).with_code(Code::Io)
    }

    pub fn is_transient(&self) -> bool {
        self.code.is_transient()
    }
}

impl<E: Diagnostic> From<E> for Report {
    fn from(error: E) -> Self {
        let code = error.code().and_then(|code| code.to_string().parse().ok());
        Self {
            remedy: error.help().map(|help| help.to_string().into()),
            ..Self::plain(error).with_code(code.unwrap_or_default())
        }
    }
}

/// Goes by the text, which is all that a child process or a wrapping error leaves of the cause.
pub fn tells_of_full_disk(message: &str) -> bool {
    let message = message.to_lowercase();
    [
        "no space left on device",
        "quota exceeded",
        "database or disk is full",
    ]
    .iter()
    .any(|sign| message.contains(sign))
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.remedy
            .iter()
            .try_for_each(|remedy| write!(f, "\nhint: {remedy}"))
    }
}

#[cfg(test)]
mod tests {
    use nix::errno::Errno;

    use super::*;
    use crate::AgentError;

    #[test]
    fn a_typed_error_gives_its_code_and_only_a_full_disk_is_passing() {
        let report = |errno: Errno| Report::from(AgentError::Io(errno.into()));
        assert_eq!(report(Errno::EACCES).code, Code::Io);
        assert!(!report(Errno::EACCES).is_transient());
        assert!(report(Errno::ENOSPC).is_transient());
    }
}
