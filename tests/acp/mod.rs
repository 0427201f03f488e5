//! Harnesses that are described by a manifest.

mod microclaw;
mod own;
mod program;
pub mod shipped;
mod tour;
