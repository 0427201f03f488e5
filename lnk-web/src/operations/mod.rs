//! What each page can ask for. A form's values arrive as they were typed.
//!
//! There is no operation that sets any setting, runs a command, or names a variable of this
//! process: each would let a session read a key.

pub mod access;
pub mod activity;
pub mod agents;
pub mod chat;
pub mod memory;
pub mod schedules;
pub mod spending;
