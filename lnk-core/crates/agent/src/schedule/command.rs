//! Adding, listing, pausing and removing schedules, for the user and for the agent alike.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Records, Run, RunOutcome};
use crate::config::schedule::{BadHours, Hours, Schedule, Timing, TimingError, Written};
use crate::config::{ConfigError, Span};
use crate::model::ModelName;
use crate::text::excerpt;
use crate::{Agent, BadName, ChatKey, Name};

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
    #[error("that time never comes within --between {0}")]
    #[diagnostic(
        code(invalid),
        help("change the hours or the times; an interval counts from now")
    )]
    OutsideHours(Hours),
    #[error("{0} runs only once, and has already run")]
    #[diagnostic(
        code(invalid),
        help("to run it again now, use `lnk agent schedule run {0}`")
    )]
    AlreadyRun(Name),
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
    #[error("your schedules can only use your own model")]
    #[diagnostic(code(denied))]
    OtherModel,
    #[error("{0}")]
    #[diagnostic(code(invalid))]
    Interval(String),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Hours(#[from] BadHours),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Name(#[from] BadName),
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
    pub between: Option<Hours>,
    /// The zone of its times. By default, the agent's.
    pub tz: Option<String>,
    /// The chat that gets the answer. By default, the owner's.
    pub to: Option<ChatKey>,
    pub model: Option<ModelName>,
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
            between,
            tz,
            to,
            model,
            text,
        } = self;
        check_text(&text)?;
        let (config, now) = (agent.config()?, crate::clock::now());
        let zone = Timing::zone(tz.as_deref(), &config.zone())?;
        let follows_setting = tz.is_none() && config.timezone.is_some();
        let at = at.map(|at| Timing::moment(&at, &zone, now)).transpose()?;
        let schedule = Schedule::try_from(Written {
            at: at.map(|at| {
                at.to_zoned_datetime(zone.clone())
                    .strftime("%Y-%m-%dT%H:%M:%S%:z")
                    .to_string()
            }),
            // By name, so that it stays right when the clocks change or the machine travels.
            tz: zone
                .iana_name()
                .filter(|_| !follows_setting)
                .map(str::to_owned),
            since: Timestamp::from_second(now.as_second()).ok(),
            by_agent: author == Author::Agent,
            cron,
            every,
            text,
            between,
            to,
            model,
            ..Written::default()
        })?
        .in_zone(&zone);
        check_comes(&schedule, schedule.written.since.unwrap_or(now))?;
        let existing = config.schedules;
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

pub(super) fn check_text(text: &str) -> Result<(), ScheduleError> {
    let fits = !text.trim().is_empty() && text.len() <= MAX_TEXT_BYTES;
    fits.then_some(()).ok_or(ScheduleError::Text)
}

pub(super) fn check_comes(schedule: &Schedule, now: Timestamp) -> Result<(), ScheduleError> {
    let next = schedule.timing.next_after(now).map(drop);
    next.ok_or_else(|| match schedule.written.between {
        Some(hours) if schedule.timing.next_by_rule(now).is_some() => {
            ScheduleError::OutsideHours(hours)
        }
        _ => ScheduleError::Never(schedule.timing.show(now)),
    })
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
    } else if schedule.written.model.is_some() {
        Err(ScheduleError::OtherModel)
    } else {
        Ok(())
    }
}

pub fn find(agent: &Agent, name: &Name) -> Result<Schedule, ScheduleError> {
    let missing = || ScheduleError::Missing(name.clone());
    agent
        .config()?
        .zoned_schedules()
        .remove(name)
        .ok_or_else(missing)
}

pub fn remove(agent: &Agent, name: &Name, author: Author) -> Result<(), ScheduleError> {
    if !find(agent, name)?.written.by_agent && author == Author::Agent {
        return Err(ScheduleError::Owners(name.clone()));
    }
    Ok(agent
        .config_file()
        .set_entry("schedules", name.as_str(), None::<&Schedule>)?)
}

/// The times that pass while a schedule is paused are neither run nor missed.
pub fn set_paused(agent: &Agent, name: &Name, paused: bool) -> Result<Listed, ScheduleError> {
    let (mut schedule, now) = (find(agent, name)?, crate::clock::now());
    let before = Listed::of(
        name.clone(),
        schedule.clone(),
        &mut Records::read(agent)?,
        now,
    );
    if !paused && before.next.is_none() {
        check_comes(&schedule, now).map_err(|never| match before.last {
            Some(_) if !schedule.timing.repeats() => ScheduleError::AlreadyRun(name.clone()),
            _ => never,
        })?;
    }
    let key = format!("schedules.{name}.paused");
    agent.config_file().set(&key, &paused.to_string())?;
    schedule.written.paused = paused;
    let mut records = Records::read(agent)?;
    Ok(Listed::of(name.clone(), schedule, &mut records, now))
}

/// Changes nothing: a time that has passed stays due.
pub fn list(agent: &Agent) -> Result<Vec<Listed>, ScheduleError> {
    let (mut records, now) = (Records::read(agent)?, crate::clock::now());
    Ok(agent
        .config()?
        .zoned_schedules()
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
        let between = self.written.between.map(|hours| format!(", {hours}"));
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
                .unwrap_or_else(|| "once".into())
                + &between.unwrap_or_default(),
            self.next_shown(),
            last.unwrap_or_else(|| "-".into()) + &missed.unwrap_or_default(),
            excerpt(&self.written.text, 60),
        ]
    }
}
