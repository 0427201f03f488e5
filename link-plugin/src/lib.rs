//! The contract between Link and a harness plugin.

pub mod manifest;
