//! Link's operations, for any front end to call.
//!
//! It must not know the terminal or any other front end, nor any particular harness.

pub mod check;
mod context;
pub mod doctor;
pub mod editor;
pub mod portable;
pub mod service;
pub mod stray;

pub use self::context::Context;
