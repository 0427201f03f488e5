//! Folders in OCI registries, stored as ORAS stores them.
//!
//! It must not know what a folder's files mean.

mod client;
mod credentials;
mod digest;
mod error;
mod folder;
mod manifest;
mod reference;
mod sign_in;
mod transfer;
mod transport;

pub use self::error::RegistryError;
pub use self::folder::{File, Folder, LIMITS};
pub use self::reference::Reference;
pub use self::transfer::{Artifact, push};
