//! Whole agents: creating, exporting, publishing and deleting one, and uninstalling Link from under all.

mod artifact;
mod create;
mod delete;
mod export;
mod outgoing;
mod pull;
mod push;
mod restore;
mod uninstall;

pub use self::create::{CreateError, CreateOptions, Created, create};
pub use self::delete::{DeleteError, DeleteOptions, Deleted, delete};
pub use self::export::{Export, ExportError, export};
pub use self::pull::{PullError, Pulled};
pub use self::push::{PushError, PushOptions, Pushed, push};
pub use self::restore::RestoreError;
pub use self::uninstall::{Uninstalled, uninstall};

/// Every agent's name. It asks no supervisor, so it never waits.
pub fn names(context: crate::Context<'_>) -> Result<Vec<lnk_agent::Name>, crate::Cause> {
    let agents = lnk_agent::Agent::all(context.layout)?;
    Ok(agents.iter().map(|agent| agent.name().clone()).collect())
}
