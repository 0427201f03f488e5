//! Harnesses that are described by a manifest.

mod shipped;
