//! Exporting, restoring, forking and deleting an agent.

mod delete;
mod export;
mod restore;

pub use self::delete::{Archived, archive_and_delete, destroy};
pub use self::export::Exporter;
pub use self::restore::{Consent, Restore, fork};
