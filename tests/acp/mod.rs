//! Harnesses that are described by a manifest.

mod own;
mod shipped;
mod tour;
