//! What has become of each schedule. Only the supervisor writes it.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use jiff::Timestamp;
use link_plugin::files;
use serde::{Deserialize, Serialize};

use super::{Schedule, Written};
use crate::agent::{Agent, Name};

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
    pub outcome: Option<String>,
}

impl Records {
    pub fn read(agent: &Agent) -> io::Result<Self> {
        files::read_json(&path(agent))
    }

    pub fn save(&self, agent: &Agent) -> io::Result<()> {
        files::write(&path(agent), serde_json::to_vec(self)?).map(drop)
    }

    /// The schedule's record, begun or brought in line with it.
    pub fn of(&mut self, name: &Name, schedule: &Schedule, now: Timestamp) -> &mut Record {
        let written = &schedule.written;
        let fresh = Record {
            written: written.clone(),
            cursor: written.since.unwrap_or(now),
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
        record
    }
}

fn path(agent: &Agent) -> PathBuf {
    agent.private().join("schedules.json")
}
