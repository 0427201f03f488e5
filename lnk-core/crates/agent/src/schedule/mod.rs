//! Managing schedules, and the record of their runs.

pub mod command;
mod record;

pub use self::record::{Record, Records, Run, RunOutcome};
