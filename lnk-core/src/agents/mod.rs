//! Whole agents: creating, exporting and deleting one, and uninstalling Link from under all.

mod create;
mod delete;
mod export;
mod restore;
mod uninstall;

pub use self::create::{CreateError, CreateOptions, Created, create};
pub use self::delete::{DeleteError, DeleteOptions, Deleted, delete};
pub use self::export::{Export, ExportError, export};
pub use self::restore::RestoreError;
pub use self::uninstall::{Uninstalled, uninstall};
