//! How an operation passes on the error of a layer below it.

use std::fmt::Display;

use lnk_agent::Report;

/// An error from below, with its code and its remedy. An operation that has refusals of its own
/// holds it in the variant `Below` of its error type.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Cause(Report);

impl Cause {
    pub fn of(error: impl Into<Report>) -> Self {
        Self(error.into())
    }
}

impl miette::Diagnostic for Cause {
    fn code(&self) -> Option<Box<dyn Display + '_>> {
        Some(Box::new(
            serde_json::json!(self.0.code).as_str()?.to_owned(),
        ))
    }

    fn help(&self) -> Option<Box<dyn Display + '_>> {
        Some(Box::new(self.0.remedy.as_ref()?))
    }
}

/// The errors that `?` turns into a [`Cause`].
pub trait Below {
    fn cause(self) -> Cause;
}

impl<E: Below> From<E> for Cause {
    fn from(error: E) -> Self {
        error.cause()
    }
}

impl Below for std::io::Error {
    fn cause(self) -> Cause {
        Cause(Report::io(self))
    }
}

macro_rules! below {
    ($($error:ty,)*) => {$(
        impl Below for $error {
            fn cause(self) -> Cause {
                Cause::of(self)
            }
        }
    )*};
}

below!(
    Report,
    lnk_agent::AgentError,
    lnk_agent::activity::ActivityError,
    lnk_agent::archive::ArchiveError,
    lnk_agent::archive::staged::StageError,
    lnk_agent::config::ConfigError,
    lnk_agent::config::DeclaredError,
    lnk_agent::config::ShareError,
    lnk_agent::contract::ContractError,
    lnk_agent::database::DatabaseError,
    lnk_agent::journal::JournalError,
    lnk_agent::keys::KeyError,
    lnk_agent::memory::MemoryError,
    lnk_agent::model::ProviderError,
    lnk_agent::ports::PortError,
    lnk_agent::schedule::command::ScheduleError,
    lnk_agent::secrets::BadValue,
    lnk_agent::secrets::SecretError,
    lnk_agent::ui::AskError,
    lnk_agent::versions::VersionsError,
    lnk_chats::Fault,
    lnk_harness::ConnectionError,
    lnk_harness::plugin::AddError,
    lnk_harness::plugin::PluginError,
    lnk_harness::plugin::SignatureError,
    lnk_harness::sandbox::SandboxError,
    lnk_harness::switch::AdoptError,
    lnk_harness::switch::SyncError,
    lnk_harness::update::UpdateError,
    lnk_models::local::LocalError,
    lnk_models::selection::ModelError,
    lnk_registry::RegistryError,
    lnk_supervisor::client::ClientError,
    lnk_tools::AddError,
    lnk_tools::SetupError,
    lnk_tools::programs::ProgramError,
    lnk_tools::oauth::OAuthError,
    lnk_tools::browser::BrowserError,
    lnk_tools::web::search::SearchError,
    lnk_tools::skills::SkillError,
);

/// Lets `?` put an error from below into the variant `Below(Cause)`.
macro_rules! causes {
    ($error:ty) => {
        impl<E: $crate::error::Below> From<E> for $error {
            fn from(error: E) -> Self {
                Self::Below(error.cause())
            }
        }

        impl From<$crate::Cause> for $error {
            fn from(cause: $crate::Cause) -> Self {
                Self::Below(cause)
            }
        }
    };
}

pub(crate) use causes;
