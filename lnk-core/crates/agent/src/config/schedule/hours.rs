//! The part of each day in which a schedule may run.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

/// Written as `08:00-22:00`. It holds its start but not its end, and may pass midnight.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Hours {
    start: Time,
    end: Time,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[diagnostic(code(invalid))]
#[error("{0:?} is not two different times of day, such as 08:00-22:00")]
pub struct BadHours(String);

impl Hours {
    pub(super) fn hold(self, time: Timestamp, zone: &TimeZone) -> bool {
        let (Self { start, end }, time) = (self, time.to_zoned_datetime(zone.clone()).time());
        if start < end {
            start <= time && time < end
        } else {
            start <= time || time < end
        }
    }

    /// When they next begin.
    pub(super) fn start_after(self, time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let today = time.to_zoned_datetime(zone.clone()).date();
        let days = [today, today.checked_add(jiff::Span::new().days(1)).ok()?].into_iter();
        let mut starts = days.filter_map(|day| zone.to_timestamp(day.to_datetime(self.start)).ok());
        starts.find(|start| *start > time)
    }
}

impl FromStr for Hours {
    type Err = BadHours;

    fn from_str(text: &str) -> Result<Self, BadHours> {
        let time = |text: &str| match text.trim() {
            "24:00" => Some(Time::MIN),
            text => Time::strptime("%H:%M", text).ok(),
        };
        let times = text.split_once(['-', '–']);
        let times = times.and_then(|(start, end)| time(start).zip(time(end)));
        match times {
            Some((start, end)) if start != end => Ok(Self { start, end }),
            _ => Err(BadHours(text.into())),
        }
    }
}

impl TryFrom<String> for Hours {
    type Error = BadHours;

    fn try_from(text: String) -> Result<Self, BadHours> {
        text.parse()
    }
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [start, end] = [self.start, self.end].map(|time| time.strftime("%H:%M"));
        write!(f, "{start}-{end}")
    }
}

impl From<Hours> for String {
    fn from(hours: Hours) -> Self {
        hours.to_string()
    }
}
