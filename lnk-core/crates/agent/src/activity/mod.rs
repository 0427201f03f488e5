//! The record of what the agent did, as Link saw it from outside the sandbox.
//!
//! The relay, the proxy and the meter tell a [`Recorder`], which decides whose work each thing was.
//! A thread of its own masks and stores that, so none of them waits for the disk. [`page`]
//! reads it.

mod entry;
mod event;
mod read;
mod recorder;
#[cfg(test)]
mod tests;
mod text;
mod undo;
mod writer;

pub use self::entry::{
    AskedBy, Cost, Entry, Host, HostOutcome, Options, Page, SecretUse, ToolCall, ToolOutcome,
    TurnSummary,
};
pub use self::read::{ActivityError, MAX_TURNS, page};
pub use self::recorder::{Call, Recorder, Scope, TurnRecording};
pub use self::text::Style;
pub use self::undo::record_undo;
pub use self::writer::Masker;
use crate::database::{Durability, OnDamage, Schema};

static SCHEMA: Schema = Schema {
    file: "activity.sqlite",
    contents: "the agent's activity",
    migrations: &[include_str!("schema.sql")],
    // A turn's end waits for a commit.
    durability: Durability::Kill,
    on_damage: OnDamage::Salvage(include_str!("salvaged.sql")),
};
