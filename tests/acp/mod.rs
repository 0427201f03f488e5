//! Harnesses that are described by a manifest.

mod own;
pub mod shipped;
mod tour;
