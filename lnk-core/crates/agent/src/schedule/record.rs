//! What has become of each schedule. Only the supervisor writes it.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use link_plugin::files;
use serde::{Deserialize, Serialize};

use crate::config::schedule::{Schedule, Written};
use crate::{Agent, Name};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Records {
    pub schedules: BTreeMap<Name, Record>,
    /// When the schedules that the agent made have run in the last day.
    pub agents_runs: Vec<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The schedule as it was then, so that one with new times starts afresh.
    pub written: Written,
    /// Every time up to this one has been dealt with.
    pub cursor: Timestamp,
    /// Where the cursor was when the clock was set back, until the clock is there again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rewound_from: Option<Timestamp>,
    pub last: Option<Run>,
    pub missed: u32,
    /// The owner has been told that it fails.
    pub failing: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub at: Timestamp,
    /// Its message's name in the journal.
    pub source: String,
    /// `None` until its turn has ended.
    pub outcome: Option<RunOutcome>,
}

/// How a run ended. It is stored as `ok`, or as the error.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunOutcome {
    Ok,
    #[serde(untagged)]
    Failed(String),
}

impl Run {
    pub fn finish(&mut self, outcome: RunOutcome) {
        self.outcome = Some(outcome);
    }

    /// The journal's name for a schedule's run at `due`.
    pub fn source(name: &Name, due: Timestamp) -> String {
        format!("schedule:{name}:{due}")
    }
}

impl Record {
    /// A clock that is set back takes the cursor along, or nothing would run until it had caught up.
    fn follow_clock(&mut self, now: Timestamp) {
        if self.cursor > now {
            self.rewound_from = self.rewound_from.max(Some(self.cursor));
            self.cursor = now;
        } else if let Some(from) = self.rewound_from.take_if(|from| *from <= now) {
            // If it was wrong only for a while, the times up to there were not missed.
            self.cursor = self.cursor.max(from);
        }
    }
}

impl Records {
    pub fn read(agent: &Agent) -> io::Result<Self> {
        files::read_json(&path(agent))
    }

    pub fn save(&self, agent: &Agent) -> io::Result<()> {
        agent.write(&path(agent), serde_json::to_vec(self)?)
    }

    /// Keeps only the last day of `agents_runs`, and none that a clock set back leaves in the future.
    pub fn forget_old_runs(&mut self, now: Timestamp) {
        let day = SignedDuration::ZERO..SignedDuration::from_hours(24);
        self.agents_runs
            .retain(|run| day.contains(&now.duration_since(*run)));
    }

    /// The schedule's record, begun or brought in line with it.
    pub fn of(&mut self, name: &Name, schedule: &Schedule, now: Timestamp) -> &mut Record {
        let written = &schedule.written;
        let fresh = Record {
            written: written.clone(),
            cursor: written.since.unwrap_or(now),
            rewound_from: None,
            last: None,
            missed: 0,
            failing: false,
        };
        let record = self
            .schedules
            .entry(name.clone())
            .or_insert_with(|| fresh.clone());
        let times = |it: &Written| {
            (
                it.cron.clone(),
                it.every,
                it.at.clone(),
                it.tz.clone(),
                it.between,
                it.paused,
            )
        };
        if record.written.since != written.since {
            *record = fresh;
        } else if times(&record.written) != times(written) {
            // Times that it did not have, or was paused for, were not missed.
            record.cursor = now;
        }
        record.written = written.clone();
        record.follow_clock(now);
        record
    }
}

fn path(agent: &Agent) -> PathBuf {
    agent.private().join("schedules.json")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outcome_is_stored_as_one_string() {
        let failed = RunOutcome::Failed("no key".into());
        for (outcome, stored) in [(RunOutcome::Ok, r#""ok""#), (failed, r#""no key""#)] {
            assert_eq!(serde_json::to_string(&outcome).unwrap(), stored);
            assert_eq!(serde_json::from_str::<RunOutcome>(stored).unwrap(), outcome);
        }
    }
}
