//! The record of every model call, in SQLite.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use lnk_agent::config::Usd;
use lnk_agent::database::{Database, DatabaseError, Durability, OnDamage, Schema};
use lnk_agent::{Agent, Settings};
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::Serialize;

use super::Usage;
use super::day::{Day, Now, Uptime};

static SCHEMA: Schema = Schema {
    file: "spending.sqlite",
    contents: "the agent's spending",
    migrations: &[
        include_str!("schema.sql"),
        include_str!("schema-2.sql"),
        include_str!("schema-3.sql"),
    ],
    durability: Durability::PowerCut,
    on_damage: OnDamage::Refuse(
        "without it Link cannot keep the budget: stop the agent, move the file away, and start the agent again, which counts today's spending from zero",
    ),
};
const SUMS: &str = "count(*), sum(estimated), sum(input), sum(output), sum(cache_read), sum(cache_write), sum(nano_usd), sum(saved_nano_usd)";

type Result<T> = std::result::Result<T, DatabaseError>;

/// What counts against each cap.
#[derive(Debug, Clone, Copy, Default)]
pub struct Spent {
    pub usd: Usd,
    pub unpriced_tokens: u64,
}

impl Spent {
    pub(super) fn without(self, part: Self) -> Self {
        Self {
            usd: Usd(self.usd.0.saturating_sub(part.usd.0)),
            unpriced_tokens: self.unpriced_tokens.saturating_sub(part.unpriced_tokens),
        }
    }
}

/// What a call is held to have used.
pub struct Charge {
    pub usage: Usage,
    pub cost: Usd,
    /// What it would have cost more with no cache, in billionths of a dollar.
    pub saved: i64,
    pub estimated: bool,
    pub latency: Option<Duration>,
}

#[derive(Debug, Default, Serialize)]
pub struct Total {
    pub calls: u64,
    /// How many of the calls have no count from the provider.
    pub estimated: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub usd: Usd,
    /// What the calls would have cost more with no cache. It is negative if they would have cost less.
    pub cache_saved_usd: f64,
}

#[derive(Debug, Serialize)]
pub struct Entry {
    pub at: Timestamp,
    pub chat: String,
    pub model: String,
    /// `None` for a call that is running, or was when Link was killed.
    pub latency_ms: Option<u32>,
    #[serde(flatten)]
    pub total: Total,
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Grouping {
    Day,
    Chat,
    Model,
}

/// The settings, if the agent has any that can be read, give the zone of its day.
pub struct Ledger(Database, Option<Settings>);

impl Ledger {
    pub fn open(agent: &Agent) -> Result<Self> {
        Database::open(agent, &SCHEMA).map(|database| Self(database, Settings::open(agent).ok()))
    }

    pub(super) fn zone(&self) -> TimeZone {
        let config = self.1.as_ref().map(Settings::current);
        config.map_or_else(TimeZone::system, |config| config.zone())
    }

    /// The budget's day.
    pub fn today(&self) -> Result<Day> {
        self.0
            .run(|connection| Ok(days(connection, self.zone())?.1))
    }

    /// The budget's day, whose end is from now on fixed.
    pub fn open_day(&self) -> Result<Day> {
        self.0.run(|connection| {
            let (stored, day) = days(connection, self.zone())?;
            if stored.as_ref() != Some(&day) {
                let uptime = day.ends_by_uptime.as_ref();
                let (boot, seconds) = uptime.map(|it| (&it.boot, it.seconds)).unzip();
                connection.execute(
                    "REPLACE INTO current_day VALUES (1, ?, ?, ?, ?)",
                    params![
                        day.date.to_string(),
                        day.ends.as_millisecond(),
                        boot,
                        seconds
                    ],
                )?;
            }
            Ok(day)
        })
    }

    /// Records a call before it is made, and returns its id. A power cut may lose it until [`Self::sync`].
    pub fn begin(&self, day: Date, call: Label<'_>, at_worst: &Charge) -> Result<i64> {
        let sql = "INSERT INTO calls (at_ms, day, chat, model, unpriced) VALUES (?, ?, ?, ?, ?)";
        let now = Timestamp::now().as_millisecond();
        self.0.transact_unsynced(|connection| {
            let values = params![now, day.to_string(), call.chat, call.model, call.unpriced];
            let id = connection.prepare_cached(sql)?.insert(values)?;
            charge(connection, id, at_worst)?;
            Ok(id)
        })
    }

    pub fn sync(&self) -> Result<()> {
        self.0.sync()
    }

    /// Replaces the charge of the call `id`, for which `held` was set aside.
    pub fn correct(&self, id: i64, held: Spent, actual: &Charge) -> Result<()> {
        let change = |connection: &Connection| charge(connection, id, actual);
        let tokens = actual.usage.read() + actual.usage.output;
        let has_more_tokens = held.unpriced_tokens > 0 && tokens > held.unpriced_tokens;
        if actual.cost.0 > held.usd.0 || has_more_tokens {
            self.0.run(change)
        } else {
            // If a power cut loses this, the budget only counts more than was spent.
            self.0.run_unsynced(change)
        }
    }

    pub fn spent(&self, day: Date) -> Result<Spent> {
        let sql = "SELECT sum(nano_usd), sum(unpriced_tokens) FROM days WHERE day = ?";
        let mut sums = self.since(day, sql, |row| {
            Ok(Spent {
                usd: Usd(number(row, 0)?),
                unpriced_tokens: number(row, 1)?,
            })
        })?;
        Ok(sums.pop().unwrap_or_default())
    }

    /// How many calls have ended without a count on the day of the call `id`.
    pub fn estimates_on_day_of(&self, id: i64) -> Result<u64> {
        let sql = "SELECT count(*) FROM calls WHERE estimated AND latency_ms NOT NULL
                   AND day = (SELECT day FROM calls WHERE id = ?)";
        self.0
            .run(|connection| connection.query_row(sql, [id], |row| number(row, 0)))
    }

    /// True the first time for each `subject`.
    pub fn is_first_time(&self, subject: &str) -> Result<bool> {
        let sql = "INSERT OR IGNORE INTO told VALUES (?)";
        Ok(self.0.execute(sql, [subject])? == 1)
    }

    pub fn total(&self, since: Date) -> Result<Total> {
        let sql = format!("SELECT {SUMS} FROM calls WHERE day >= ?");
        Ok(self.since(since, &sql, total)?.pop().unwrap_or_default())
    }

    /// The dearest first.
    pub fn totals(&self, since: Date, by: Grouping) -> Result<Vec<(String, Total)>> {
        let sql = format!(
            "SELECT {SUMS}, {by} AS name FROM calls WHERE day >= ?
             GROUP BY name ORDER BY sum(nano_usd) DESC, name"
        );
        self.since(since, &sql, |row| Ok((row.get("name")?, total(row)?)))
    }

    pub fn entries(&self, since: Date) -> Result<Vec<Entry>> {
        let sql = format!("SELECT {SUMS}, * FROM calls WHERE day >= ? GROUP BY id ORDER BY id");
        self.since(since, &sql, |row| {
            Ok(Entry {
                at: Timestamp::from_millisecond(row.get("at_ms")?).unwrap_or_default(),
                chat: row.get("chat")?,
                model: row.get("model")?,
                latency_ms: row.get("latency_ms")?,
                total: total(row)?,
            })
        })
    }

    fn since<T>(
        &self,
        day: Date,
        sql: &str,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.0.query(sql, [day.to_string().as_str()], read)
    }
}

/// The day that is on record, and the day that it is now.
fn days(connection: &Connection, zone: TimeZone) -> rusqlite::Result<(Option<Day>, Day)> {
    let now = Now::read(zone);
    let date = |row: &Row<'_>| {
        row.get::<_, String>("day")?
            .parse::<Date>()
            .map_err(bad_time)
    };
    let read = |row: &Row<'_>| {
        let uptime = Option::zip(row.get("boot")?, row.get("ends_uptime")?);
        Ok(Day {
            date: date(row)?,
            ends: Timestamp::from_millisecond(row.get("ends_ms")?).map_err(bad_time)?,
            ends_by_uptime: uptime.map(|(boot, seconds)| Uptime { boot, seconds }),
        })
    };
    let mut current = connection.prepare_cached("SELECT * FROM current_day")?;
    let stored = current.query_row([], read).optional()?;
    let day = if let Some(stored) = &stored {
        stored.at(&now)
    } else {
        // The first format had no such record, and today's calls may be filed under another zone's date.
        let midnight = now.time.start_of_day().map_err(bad_time)?.timestamp();
        let sql = "SELECT day FROM calls WHERE at_ms >= ? ORDER BY id DESC";
        let filed = connection.query_row(sql, [midnight.as_millisecond()], date);
        Day::first(filed.optional()?.unwrap_or(now.time.date()), &now)
    };
    Ok((stored, day.map_err(bad_time)?))
}

fn bad_time(error: jiff::Error) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(0, rusqlite::types::Type::Text, Box::new(error))
}

/// Whose call it is.
#[derive(Clone, Copy)]
pub struct Label<'a> {
    pub chat: &'a str,
    pub model: &'a str,
    pub unpriced: bool,
}

fn charge(connection: &Connection, id: i64, charge: &Charge) -> rusqlite::Result<()> {
    let sql = "UPDATE calls SET input = ?, output = ?, cache_read = ?, cache_write = ?,
               nano_usd = ?, saved_nano_usd = ?, estimated = ?, latency_ms = ? WHERE id = ?";
    let (usage, stored) = (&charge.usage, |n: u64| i64::try_from(n).unwrap_or(i64::MAX));
    let latency = charge
        .latency
        .and_then(|it| u32::try_from(it.as_millis()).ok());
    connection.prepare_cached(sql)?.execute(params![
        stored(usage.input),
        stored(usage.output),
        stored(usage.cache_read),
        stored(usage.cache_write),
        stored(charge.cost.0),
        charge.saved,
        charge.estimated,
        latency,
        id
    ])?;
    Ok(())
}

/// Reads [`SUMS`].
fn total(row: &Row<'_>) -> rusqlite::Result<Total> {
    Ok(Total {
        calls: number(row, 0)?,
        estimated: number(row, 1)?,
        input_tokens: number(row, 2)?,
        output_tokens: number(row, 3)?,
        cache_read_tokens: number(row, 4)?,
        cache_write_tokens: number(row, 5)?,
        usd: Usd(number(row, 6)?),
        cache_saved_usd: row.get::<_, Option<f64>>(7)?.unwrap_or_default() / 1e9,
    })
}

/// The sum of no rows is NULL.
fn number(row: &Row<'_>, column: usize) -> rusqlite::Result<u64> {
    Ok(row
        .get::<_, Option<i64>>(column)?
        .map_or(0, i64::unsigned_abs))
}
