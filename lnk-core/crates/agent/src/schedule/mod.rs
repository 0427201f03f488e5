//! Managing schedules, and the record of their runs.

mod adopt;
pub mod command;
mod record;

pub use self::adopt::{AdoptedJobs, adopt};
pub use self::record::{Record, Records, Run, RunOutcome};
