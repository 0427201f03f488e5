//! The budget's day, which no change of time zone or clock ends early.

use std::fmt;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

/// Short of 24 hours by the start of summer time, and some.
const SHORTEST: SignedDuration = SignedDuration::from_hours(22);
/// A day seems longer than this only if the clock has been set back.
const LONGEST: SignedDuration = SignedDuration::from_hours(48);
/// Two clocks that differ by less are taken to agree.
const TOLERANCE: SignedDuration = SignedDuration::from_mins(1);

/// A time by the one clock that nobody can set, and that lasts until the machine restarts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Uptime {
    pub boot: String,
    pub seconds: i64,
}

pub struct Now {
    pub time: ZonedDateTime,
    pub uptime: Option<Uptime>,
}

impl Now {
    pub fn read(zone: TimeZone) -> Self {
        // Only Linux names its boots.
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
        Self {
            time: Timestamp::now().to_zoned_datetime(zone),
            uptime: boot
                .zip(sysinfo::System::uptime().ok())
                .map(|(boot, seconds)| Uptime {
                    boot,
                    seconds: seconds.cast_signed(),
                }),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Day {
    /// What its calls are filed under.
    pub date: Date,
    pub ends: Timestamp,
    pub ends_by_uptime: Option<Uptime>,
}

impl Day {
    /// The day called `date`, which ends at the next midnight.
    pub fn first(date: Date, now: &Now) -> Result<Self, jiff::Error> {
        Ok(Self::until(
            date,
            midnight_after(&now.time)?.timestamp(),
            now,
        ))
    }

    /// The day that it is `now`, if this was the last.
    pub fn at(&self, now: &Now) -> Result<Self, jiff::Error> {
        let by_clock = self.ends.duration_since(now.time.timestamp());
        let uptimes = self.ends_by_uptime.as_ref().zip(now.uptime.as_ref());
        let by_uptime = uptimes
            .filter(|(end, now)| end.boot == now.boot)
            .map(|(end, now)| SignedDuration::from_secs(end.seconds.saturating_sub(now.seconds)));
        let was_set = by_uptime.filter(|left| left.saturating_sub(by_clock).abs() > TOLERANCE);
        let left = was_set.unwrap_or(by_clock);
        if left > LONGEST {
            Self::first(self.date, now)
        } else if !left.is_positive() {
            let still_needed = SHORTEST.saturating_add(left).max(SignedDuration::ZERO);
            let earliest_end = now.time.checked_add(still_needed)?;
            let ends = midnight_after(&earliest_end)?.timestamp();
            Ok(Self::until(earliest_end.date(), ends, now))
        } else if was_set.is_none() && by_uptime.is_some() {
            Ok(self.clone())
        } else {
            let ends = now.time.timestamp().checked_add(left)?;
            Ok(Self::until(self.date, ends, now))
        }
    }

    fn until(date: Date, ends: Timestamp, now: &Now) -> Self {
        let left = ends.duration_since(now.time.timestamp()).as_secs();
        Self {
            date,
            ends,
            ends_by_uptime: now.uptime.clone().map(|now| Uptime {
                seconds: now.seconds + left,
                ..now
            }),
        }
    }

    /// When it ends, for a person.
    pub fn end(&self, zone: TimeZone) -> impl fmt::Display + use<> {
        let end = self.ends.to_zoned_datetime(zone.clone());
        let is_usual = midnight_after(&Now::read(zone).time).is_ok_and(|midnight| midnight == end);
        if is_usual {
            "midnight".into()
        } else {
            end.strftime("%Y-%m-%d %H:%M").to_string()
        }
    }
}

fn midnight_after(time: &ZonedDateTime) -> Result<ZonedDateTime, jiff::Error> {
    time.date()
        .tomorrow()?
        .to_zoned_datetime(time.time_zone().clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The clock shows `time` in the zone `offset`, `hours` after the boot.
    fn now(time: &str, offset: &str, boot: &str, hours: i64) -> Now {
        Now {
            time: format!("2027-{time}:00{offset}[{offset}]").parse().unwrap(),
            uptime: Some(Uptime {
                boot: boot.into(),
                seconds: hours * 3600,
            }),
        }
    }

    fn dates<const N: usize>(times: [Now; N]) -> [String; N] {
        let noon = now("03-10T12", "+00:00", "a", 0);
        let mut day = Day::first(noon.time.date(), &noon).unwrap();
        times.map(|now| {
            day = day.at(&now).unwrap();
            day.date.strftime("%m-%d").to_string()
        })
    }

    #[test]
    fn a_day_ends_at_midnight_whether_or_not_the_machine_restarts() {
        let seen = dates([
            now("03-10T23", "+00:00", "a", 11),
            now("03-11T00", "+00:00", "a", 12),
            now("03-12T09", "+00:00", "b", 13),
            now("03-13T00", "+00:00", "b", 28),
        ]);
        assert_eq!(seen, ["03-10", "03-11", "03-12", "03-13"]);
    }

    #[test]
    fn a_new_zone_neither_ends_the_day_nor_shortens_the_next() {
        let seen = dates([
            now("03-11T02", "+14:00", "a", 0),
            now("03-11T14", "+14:00", "a", 12),
            now("03-12T01", "+14:00", "a", 23),
            now("03-13T00", "+14:00", "a", 46),
        ]);
        assert_eq!(seen, ["03-10", "03-12", "03-12", "03-13"]);
    }

    #[test]
    fn a_clock_that_is_set_ahead_and_back_neither_ends_the_day_nor_holds_it_for_ever() {
        let seen = dates([
            now("04-09T13", "+00:00", "a", 1),
            now("03-10T14", "+00:00", "b", 0),
            now("03-11T00", "+00:00", "b", 10),
        ]);
        assert_eq!(seen, ["03-10", "03-10", "03-11"]);
    }
}
