//! When a schedule is due.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, civil};

use super::{Hours, Written};
use crate::config::Span;

/// Missed times are counted no further than this.
const MOST_COUNTED: usize = 10_000;
/// A schedule whose times miss its hours on so many days in a row is taken never to run.
const MOST_DAYS_SKIPPED: usize = 400;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[diagnostic(code(invalid))]
pub enum TimingError {
    #[error("a schedule needs exactly one of cron, every and at")]
    NotOne,
    #[error("between is for a schedule that repeats, not for one with at")]
    OnceBetween,
    #[error("{0:?} is not a time zone such as Europe/Berlin")]
    Zone(String),
    #[error("{0:?} is not a cron expression of five fields: {1}")]
    Cron(String, croner::CronError),
    #[error("{0:?} is not a time such as 2027-01-31 09:00, 09:00, tomorrow 09:00 or 20m")]
    Time(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Timing {
    rule: Rule,
    hours: Option<Hours>,
    pub zone: TimeZone,
}

#[derive(Debug, Clone, PartialEq)]
enum Rule {
    Cron(Box<Cron>),
    Every {
        period: SignedDuration,
        from: Timestamp,
    },
    At(Timestamp),
}

impl Timing {
    pub fn of(written: &Written, usual_zone: &TimeZone) -> Result<Self, TimingError> {
        let (zone, hours) = (
            Self::zone(written.tz.as_deref(), usual_zone)?,
            written.between,
        );
        let rule = match (&written.cron, written.every, &written.at) {
            (Some(cron), None, None) => {
                // So that a list of hours, too, runs once each on the nights that the clocks change.
                let parser = CronParser::builder()
                    .seconds(Seconds::Disallowed)
                    .year(Year::Disallowed)
                    .fixed_time_rule(FixedTimeRule::NoWildcard);
                Rule::Cron(Box::new(
                    parser
                        .build()
                        .parse(cron)
                        .map_err(|error| TimingError::Cron(cron.clone(), error))?,
                ))
            }
            (None, Some(every), None) => Rule::Every {
                period: SignedDuration::from_secs(every.0.as_secs().max(1).cast_signed()),
                from: written.since.unwrap_or(Timestamp::UNIX_EPOCH),
            },
            (None, None, Some(_)) if hours.is_some() => return Err(TimingError::OnceBetween),
            (None, None, Some(at)) => {
                Rule::At(absolute(at, &zone).ok_or_else(|| TimingError::Time(at.clone()))?)
            }
            _ => return Err(TimingError::NotOne),
        };
        Ok(Self { rule, hours, zone })
    }

    pub fn zone(name: Option<&str>, usual: &TimeZone) -> Result<TimeZone, TimingError> {
        name.map_or_else(
            || Ok(usual.clone()),
            |name| TimeZone::get(name).map_err(|_| TimingError::Zone(name.into())),
        )
    }

    /// Reads a time as someone would type it at `now`.
    pub fn moment(text: &str, zone: &TimeZone, now: Timestamp) -> Result<Timestamp, TimingError> {
        let lower = text.to_lowercase();
        let (day, time) = lower.split_at(lower.find(|it: char| it.is_ascii_digit()).unwrap_or(0));
        let day = day.trim().trim_end_matches("at").trim();
        let today = now.to_zoned_datetime(zone.clone()).date();
        let week = today.series(jiff::Span::new().days(1)).take(8).enumerate();
        let mut moments = week.filter_map(|(ahead, date)| {
            let is_named = match day {
                "" => true,
                "today" => ahead == 0,
                "tomorrow" => ahead == 1,
                weekday => date.strftime("%A").to_string().to_lowercase() == weekday,
            };
            let time = time_of_day(time).filter(|_| is_named)?;
            zone.to_timestamp(date.to_datetime(time)).ok()
        });
        let relative = || {
            now.checked_add(
                Span::try_from(text.trim_start_matches("in ").to_owned())
                    .ok()?
                    .0,
            )
            .ok()
        };
        moments
            .find(|moment| *moment > now)
            .or_else(|| absolute(text, zone))
            .or_else(relative)
            .ok_or_else(|| TimingError::Time(text.into()))
    }

    pub fn repeats(&self) -> bool {
        !matches!(self.rule, Rule::At(_))
    }

    pub fn next_after(&self, mut time: Timestamp) -> Option<Timestamp> {
        for _ in 0..MOST_DAYS_SKIPPED {
            let next = self.next_by_rule(time)?;
            if self.is_in_hours(next) {
                return Some(next);
            }
            let start = self.hours?.start_after(next, &self.zone)?;
            time = start.checked_sub(SignedDuration::from_nanos(1)).ok()?;
        }
        None
    }

    pub(super) fn is_in_hours(&self, time: Timestamp) -> bool {
        self.hours.is_none_or(|hours| hours.hold(time, &self.zone))
    }

    pub(crate) fn next_by_rule(&self, time: Timestamp) -> Option<Timestamp> {
        match &self.rule {
            Rule::Cron(cron) => {
                let from = Timestamp::from_second(time.as_second())
                    .ok()?
                    .to_zoned_datetime(self.zone.clone());
                Some(cron.find_next_occurrence(&from, false).ok()?.timestamp())
            }
            Rule::Every { period, from } => {
                // Also before `from`, which a clock that was ahead may have put in the future.
                let periods = time
                    .duration_since(*from)
                    .as_nanos()
                    .div_euclid(period.as_nanos());
                let periods = i64::try_from(periods).ok()?;
                from.checked_add(SignedDuration::from_secs((periods + 1) * period.as_secs()))
                    .ok()
            }
            Rule::At(at) => Some(*at).filter(|at| *at > time),
        }
    }

    /// The last time after `from` and up to `to`, and how many there are.
    pub(crate) fn latest_between(
        &self,
        from: Timestamp,
        to: Timestamp,
    ) -> Option<(Timestamp, u32)> {
        let times = |from| self.times_after(from).take_while(|time| *time <= to);
        let (latest, count) = times(from).take(MOST_COUNTED).zip(1..).last()?;
        // Past that many, only the last day or so is worth going through.
        let recent = to.checked_sub(SignedDuration::from_hours(26)).unwrap_or(to);
        Some((times(latest.max(recent)).last().unwrap_or(latest), count))
    }

    /// The shortest gap among its next runs.
    pub(crate) fn shortest_gap(&self, now: Timestamp) -> Option<Duration> {
        let times = Vec::from_iter(self.times_after(now).take(200));
        times
            .windows(2)
            .map(|pair| pair[1].duration_since(pair[0]).unsigned_abs())
            .min()
    }

    pub fn show(&self, time: Timestamp) -> String {
        time.to_zoned_datetime(self.zone.clone())
            .strftime("%a %Y-%m-%d %H:%M %Z")
            .to_string()
    }

    pub(crate) fn times_after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(self.next_after(time), |time| self.next_after(*time))
    }
}

/// `19:00`, `7pm` or `7:30 pm`.
fn time_of_day(text: &str) -> Option<civil::Time> {
    let text = text.replace(' ', "");
    let mut formats = ["%H:%M", "%I:%M%p", "%I%p"].into_iter();
    formats.find_map(|format| civil::Time::strptime(format, &text).ok())
}

/// A date and time with its own offset, or else in `zone`.
fn absolute(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    text.parse()
        .ok()
        .or_else(|| zone.to_timestamp(text.parse().ok()?).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typed_time_is_the_next_that_fits() {
        // A Saturday.
        let now = "2027-01-02T12:00Z".parse().unwrap();
        let moment = |text| Timing::moment(text, &TimeZone::UTC, now).ok();
        for (text, meant) in [
            ("09:00", "01-03T09:00"),
            ("at 7:30 PM", "01-02T19:30"),
            ("today 1pm", "01-02T13:00"),
            ("Tomorrow at 7pm", "01-03T19:00"),
            ("monday 09:00", "01-04T09:00"),
            ("saturday 12am", "01-09T00:00"),
            ("in 20m", "01-02T12:20"),
            ("2027-01-31 09:00", "01-31T09:00"),
        ] {
            assert_eq!(
                moment(text),
                format!("2027-{meant}Z").parse().ok(),
                "{text}"
            );
        }
        for text in ["today 9am", "someday 09:00", "tomorrow", "13pm", ""] {
            assert_eq!(moment(text), None, "{text}");
        }
    }
}
