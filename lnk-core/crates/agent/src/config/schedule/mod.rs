//! The `[schedules.<name>]` tables: messages that reach the agent at set times.

mod hours;
mod timing;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::hours::{BadHours, Hours};
pub use self::timing::{Timing, TimingError};
use crate::ChatKey;
use crate::config::Span;
use crate::model::ModelName;

/// What a job answers when it has nothing to say. Not a harness's own marker, which would make
/// some harnesses ask the model again.
pub const QUIET: &str = "NOTHING_TO_REPORT";
/// How late a repeating job may be and still run.
const USUAL_LATENESS: std::time::Duration = std::time::Duration::from_secs(2 * 3600);

/// A `[schedules.<name>]` table of `agent.toml`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Schedule {
    pub timing: Timing,
    pub written: Written,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Written {
    pub cron: Option<String>,
    pub every: Option<Span>,
    pub at: Option<String>,
    /// It runs only in these hours.
    pub between: Option<Hours>,
    /// The zone of its times, by name. Without it, the agent's.
    pub tz: Option<String>,
    pub text: String,
    /// By default, the owner's chat.
    pub to: Option<ChatKey>,
    /// By default, the agent's.
    pub model: Option<ModelName>,
    /// A run that is later than this is recorded as missed.
    pub late: Option<Span>,
    /// When it was made, which is also where an interval counts from.
    pub since: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_agent: bool,
}

impl TryFrom<Written> for Schedule {
    type Error = TimingError;

    fn try_from(written: Written) -> Result<Self, TimingError> {
        Ok(Self {
            timing: Timing::of(&written, &TimeZone::system())?,
            written,
        })
    }
}

impl From<Schedule> for Written {
    fn from(schedule: Schedule) -> Self {
        schedule.written
    }
}

/// What is to be done about the times that have come since a schedule was last looked at.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Due {
    /// The latest of them, unless it is too late for that.
    pub run: Option<Timestamp>,
    pub missed: u32,
}

impl Schedule {
    /// The schedule, with `zone` for its times unless it names one.
    pub fn in_zone(self, zone: &TimeZone) -> Self {
        let timing = Timing::of(&self.written, zone).unwrap_or(self.timing);
        Self { timing, ..self }
    }

    /// The times after `cursor` and up to `now`.
    pub fn due(&self, cursor: Timestamp, now: Timestamp) -> Due {
        let Some((latest, count)) = self.timing.latest_between(cursor, now) else {
            return Due::default();
        };
        // A reminder is worth having however late it is.
        let limit = self
            .written
            .late
            .map(|late| late.0)
            .or(self.timing.repeats().then_some(USUAL_LATENESS));
        let lateness = now.duration_since(latest);
        let in_time = limit.is_none_or(|limit| lateness.unsigned_abs() <= limit)
            && (lateness < SignedDuration::from_mins(1) || self.timing.is_in_hours(now));
        Due {
            run: in_time.then_some(latest),
            missed: count - u32::from(in_time),
        }
    }

    /// The message that the agent gets.
    pub fn message(&self, name: &str, due: Timestamp, now: Timestamp) -> String {
        let is_late = now.duration_since(due).as_secs() >= 300;
        let late =
            is_late.then(|| format!(" It is late: it was due at {}.", self.timing.show(due)));
        format!(
            "[From your schedule \"{name}\", at {}.{} Your answer is sent to the user. If there is \
             nothing to tell them, answer only {QUIET}.]\n\n{}",
            self.timing.show(now),
            late.unwrap_or_default(),
            self.written.text
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::Records;

    fn schedule(toml: &str) -> Schedule {
        toml::from_str(&format!("text = 'x'\ntz = 'Europe/Berlin'\n{toml}")).unwrap()
    }

    fn time(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    /// The runs of a supervisor that looks every ten minutes.
    fn runs(schedule: &Schedule, from: &str, hours: i64) -> Vec<Timestamp> {
        let at = |step: i64| time(from) + jiff::SignedDuration::from_mins(step * 10);
        (0..hours * 6)
            .filter_map(|step| schedule.due(at(step), at(step + 1)).run)
            .collect()
    }

    #[test]
    fn nine_stays_nine_across_a_clock_change() {
        let weekdays = schedule("cron = '0 9 * * 1-5'");
        assert_eq!(
            runs(&weekdays, "2026-10-23T00:00+02", 90),
            [time("2026-10-23T09:00+02"), time("2026-10-26T09:00+01")]
        );
    }

    #[test]
    fn between_keeps_a_job_to_its_hours_past_midnight_and_when_it_is_late() {
        let nightly = schedule("every = '1h'\nbetween = '23:00-01:00'");
        assert_eq!(
            runs(&nightly, "2026-10-24T12:00+02", 40),
            ["24T23:00+02", "25T00:00+02", "25T23:00+01", "26T00:00+01"]
                .map(|it| time(&format!("2026-10-{it}")))
        );
        let (slept, woke) = (time("2026-06-01T23:30+02"), time("2026-06-02T01:30+02"));
        assert_eq!(
            nightly.due(slept, woke),
            Due {
                run: None,
                missed: 1
            }
        );
        let never = schedule("cron = '0 9 * * *'\nbetween = '10:00-24:00'");
        assert_eq!(never.timing.next_after(slept), None);
    }

    #[test]
    fn a_time_that_is_skipped_or_repeated_runs_once() {
        for cron in ["30 2 * * *", "30 2,14 * * *"] {
            for night in ["2026-03-29T00:00+01", "2026-10-25T00:00+02"] {
                assert_eq!(
                    runs(&schedule(&format!("cron = '{cron}'")), night, 8).len(),
                    1,
                    "{cron} on {night}"
                );
            }
        }
    }

    #[test]
    fn after_a_long_sleep_one_run_catches_up_and_the_rest_are_missed() {
        let (slept, woke) = (time("2026-06-01T08:00+02"), time("2026-06-04T09:30+02"));
        let daily = schedule("cron = '0 9 * * *'");
        assert_eq!(
            daily.due(slept, woke),
            Due {
                run: Some(time("2026-06-04T09:00+02")),
                missed: 3
            }
        );
        assert!(
            daily
                .message("a", time("2026-06-04T09:00+02"), woke)
                .contains("was due at Thu 2026-06-04 09:00")
        );
        let hourly = schedule("every = '1h'\nsince = '2026-06-01T06:00:00Z'");
        assert_eq!(
            hourly.due(slept, woke),
            Due {
                run: Some(time("2026-06-04T09:00+02")),
                missed: 72
            }
        );
    }

    #[test]
    fn a_clock_that_was_behind_for_a_while_makes_nothing_due_again() {
        let (name, daily) = ("a".parse().unwrap(), schedule("cron = '0 9 * * *'"));
        let (mut records, right) = (Records::default(), time("2026-06-01T09:30+02"));
        records.of(&name, &daily, right);
        let wrong = time("2020-01-01T00:00Z");
        assert_eq!(records.of(&name, &daily, wrong).cursor, wrong);
        let cursor = records.of(&name, &daily, right).cursor;
        assert_eq!(daily.due(cursor, right), Due::default());
    }

    #[test]
    fn a_morning_job_does_not_run_at_night_but_a_reminder_does() {
        let (stopped, started) = (time("2026-06-01T08:00+02"), time("2026-06-01T22:00+02"));
        assert_eq!(
            schedule("cron = '0 11 * * *'").due(stopped, started),
            Due {
                run: None,
                missed: 1
            }
        );
        for lenient in [
            "cron = '0 11 * * *'\nlate = '12h'",
            "at = '2026-06-01 11:00'",
        ] {
            assert_eq!(
                schedule(lenient).due(stopped, started).run,
                Some(time("2026-06-01T11:00+02"))
            );
        }
    }
}
