//! Adding, listing and removing schedules, for the user and for the agent alike.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Records, Run, RunOutcome};
use crate::config::schedule::{Schedule, Timing, TimingError, Written};
use crate::config::{ConfigError, Span};
use crate::text::excerpt;
use crate::{Agent, ChatKey, Name};

const MAX_TEXT_BYTES: usize = 16 << 10;
const AGENTS_MOST: usize = 20;
const AGENTS_SHORTEST_GAP: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Author {
    User,
    Agent,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ScheduleError {
    #[error("a schedule's text must not be empty, or longer than 16 KiB")]
    #[diagnostic(code(invalid))]
    Text,
    #[error("that time never comes; it is now {0}")]
    #[diagnostic(code(invalid))]
    Never(String),
    #[error("there is already a schedule named {0}")]
    #[diagnostic(code(already_exists))]
    Exists(Name),
    #[error("there is no schedule named {0}")]
    #[diagnostic(code(not_found), help("`lnk agent schedule list` shows them"))]
    Missing(Name),
    #[error("you have 20 schedules, which is the most; remove one first")]
    #[diagnostic(code(limit_reached))]
    TooMany,
    #[error("your schedules may run every 15 minutes at most")]
    #[diagnostic(code(denied))]
    TooOften,
    #[error("your schedules can only answer in the owner's chat")]
    #[diagnostic(code(denied))]
    OtherChat,
    #[error("{0} is the owner's schedule, which only the owner can remove")]
    #[diagnostic(code(denied))]
    Owners(Name),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Timing(#[from] TimingError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] std::io::Error),
}

/// A schedule to add. It has exactly one of `cron`, `every` and `at`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Add {
    pub name: Name,
    pub cron: Option<String>,
    pub every: Option<Span>,
    /// As the user wrote it: `2027-01-31 09:00`, `tomorrow 09:00` or `20m`.
    pub at: Option<String>,
    /// The zone of `cron` or `at`. By default, this machine's.
    pub tz: Option<String>,
    /// The chat that gets the answer. By default, the owner's.
    pub to: Option<ChatKey>,
    pub text: String,
}

#[derive(Serialize)]
pub struct Listed {
    pub name: Name,
    #[serde(flatten)]
    pub written: Written,
    pub next: Option<Timestamp>,
    pub last: Option<Timestamp>,
    pub last_outcome: Option<String>,
    pub missed: u32,
    #[serde(skip)]
    timing: Timing,
}

impl Add {
    pub fn apply(self, agent: &Agent, author: Author) -> Result<Listed, ScheduleError> {
        let Self {
            name,
            cron,
            every,
            at,
            tz,
            to,
            text,
        } = self;
        if text.trim().is_empty() || text.len() > MAX_TEXT_BYTES {
            return Err(ScheduleError::Text);
        }
        let (now, zone) = (crate::clock::now(), Timing::zone(tz.as_deref())?);
        let at = at.map(|at| Timing::moment(&at, &zone, now)).transpose()?;
        let schedule = Schedule::try_from(Written {
            at: at.map(|at| {
                at.to_zoned_datetime(zone.clone())
                    .strftime("%Y-%m-%dT%H:%M:%S%:z")
                    .to_string()
            }),
            // By name, so that it stays right when the clocks change or the machine travels.
            tz: zone.iana_name().map(str::to_owned),
            since: Timestamp::from_second(now.as_second()).ok(),
            by_agent: author == Author::Agent,
            cron,
            every,
            text,
            to,
            ..Written::default()
        })?;
        if schedule
            .timing
            .next_after(schedule.written.since.unwrap_or(now))
            .is_none()
        {
            return Err(ScheduleError::Never(schedule.timing.show(now)));
        }
        let existing = agent.config()?.schedules;
        if existing.contains_key(&name) {
            return Err(ScheduleError::Exists(name));
        }
        if author == Author::Agent {
            check_agents_limits(
                &schedule,
                existing
                    .values()
                    .filter(|other| other.written.by_agent)
                    .count(),
                now,
            )?;
        }
        agent
            .config_file()
            .set_entry("schedules", name.as_str(), Some(&schedule))?;
        Ok(Listed::of(name, schedule, &mut Records::default(), now))
    }
}

fn check_agents_limits(
    schedule: &Schedule,
    made: usize,
    now: Timestamp,
) -> Result<(), ScheduleError> {
    let gap = schedule.timing.shortest_gap(now);
    if made >= AGENTS_MOST {
        Err(ScheduleError::TooMany)
    } else if gap.is_some_and(|gap| gap < AGENTS_SHORTEST_GAP) {
        Err(ScheduleError::TooOften)
    } else if schedule.written.to.is_some() {
        Err(ScheduleError::OtherChat)
    } else {
        Ok(())
    }
}

pub fn find(agent: &Agent, name: &Name) -> Result<Schedule, ScheduleError> {
    let missing = || ScheduleError::Missing(name.clone());
    agent.config()?.schedules.remove(name).ok_or_else(missing)
}

pub fn remove(agent: &Agent, name: &Name, author: Author) -> Result<(), ScheduleError> {
    if !find(agent, name)?.written.by_agent && author == Author::Agent {
        return Err(ScheduleError::Owners(name.clone()));
    }
    Ok(agent
        .config_file()
        .set_entry("schedules", name.as_str(), None::<&Schedule>)?)
}

/// Changes nothing: a time that has passed stays due.
pub fn list(agent: &Agent) -> Result<Vec<Listed>, ScheduleError> {
    let (mut records, now) = (Records::read(agent)?, crate::clock::now());
    Ok(agent
        .config()?
        .schedules
        .into_iter()
        .map(|(name, schedule)| Listed::of(name, schedule, &mut records, now))
        .collect())
}

impl Listed {
    pub const HEADING: [&str; 5] = ["NAME", "WHEN", "NEXT", "LAST", "TEXT"];

    fn of(name: Name, schedule: Schedule, records: &mut Records, now: Timestamp) -> Self {
        let record = records.of(&name, &schedule, now).clone();
        let due = schedule.due(record.cursor, now).run;
        // After the clock was set back, a time that has run is still to come.
        let last = record.last.as_ref().map(|last| &last.source);
        let next = due
            .into_iter()
            .chain(schedule.timing.times_after(now))
            .find(|time| last != Some(&Run::source(&name, *time)));
        Self {
            next: next.filter(|_| !schedule.written.paused),
            last: record.last.as_ref().map(|run| run.at),
            last_outcome: record.last.map(|run| match run.outcome {
                None => "running".into(),
                Some(RunOutcome::Ok) => "ok".into(),
                Some(RunOutcome::Failed(error)) => error,
            }),
            missed: record.missed,
            written: schedule.written,
            timing: schedule.timing,
            name,
        }
    }

    pub fn next_shown(&self) -> String {
        let none = if self.written.paused {
            "paused"
        } else {
            "never"
        };
        self.next
            .map_or_else(|| none.into(), |next| self.timing.show(next))
    }

    pub fn row(&self) -> [String; 5] {
        let every = self
            .written
            .every
            .map(|every| format!("every {}", String::from(every)));
        let last = self
            .last
            .zip(self.last_outcome.as_ref())
            .map(|(at, outcome)| format!("{}: {}", self.timing.show(at), excerpt(outcome, 40)));
        let missed = (self.missed > 0).then(|| format!(" ({} missed)", self.missed));
        [
            self.name.to_string(),
            self.written
                .cron
                .clone()
                .or(every)
                .unwrap_or_else(|| "once".into()),
            self.next_shown(),
            last.unwrap_or_else(|| "-".into()) + &missed.unwrap_or_default(),
            excerpt(&self.written.text, 60),
        ]
    }
}
