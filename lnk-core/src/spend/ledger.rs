//! The record of every model call, in SQLite.

use std::io;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use rusqlite::{Connection, Row, TransactionBehavior, params};
use serde::Serialize;

use super::{Usage, Usd};
use crate::agent::Agent;

const FORMAT: u32 = 1;
const SUMS: &str = "count(*), sum(estimated), sum(input), sum(output), sum(cache_read), sum(cache_write), sum(nano_usd)";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum LedgerError {
    #[error("the agent's record of spending has format {0}, which this lnk does not know")]
    #[diagnostic(help("update lnk"))]
    UnknownFormat(u32),
    #[error("cannot use the agent's record of spending, .lnk/spending.sqlite")]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

type Result<T> = std::result::Result<T, LedgerError>;

/// What counts against each cap.
#[derive(Debug, Clone, Copy, Default)]
pub struct Spent {
    pub usd: Usd,
    pub unpriced_tokens: u64,
}

/// What a call is held to have used.
pub struct Charge {
    pub usage: Usage,
    pub cost: Usd,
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

pub struct Ledger(Connection);

impl Ledger {
    pub fn open(agent: &Agent) -> Result<Self> {
        fs_err::create_dir_all(agent.private())?;
        let mut connection = Connection::open(agent.private().join("spending.sqlite"))?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        match transaction.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => {
                transaction.execute_batch(include_str!("schema.sql"))?;
                transaction.pragma_update(None, "user_version", FORMAT)?;
            }
            FORMAT => {}
            unknown => return Err(LedgerError::UnknownFormat(unknown)),
        }
        transaction.commit()?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        Ok(Self(connection))
    }

    /// Records a call before it is made, and returns its id.
    pub fn begin(&mut self, day: Date, call: Label<'_>, at_worst: &Charge) -> Result<i64> {
        let transaction = self.0.transaction()?;
        let sql = "INSERT INTO calls (at_ms, day, chat, model, unpriced) VALUES (?, ?, ?, ?, ?)";
        let now = Timestamp::now().as_millisecond();
        let values = params![now, day.to_string(), call.chat, call.model, call.unpriced];
        let id = transaction.prepare_cached(sql)?.insert(values)?;
        charge(&transaction, id, at_worst)?;
        transaction.commit()?;
        Ok(id)
    }

    pub fn correct(&self, id: i64, actual: &Charge) -> Result<()> {
        charge(&self.0, id, actual)
    }

    pub fn spent(&self, day: Date) -> Result<Spent> {
        let sql = "SELECT sum(nano_usd), sum(unpriced_tokens) FROM days WHERE day = ?";
        Ok(self
            .0
            .prepare_cached(sql)?
            .query_row([day.to_string()], |row| {
                Ok(Spent {
                    usd: Usd(number(row, 0)?),
                    unpriced_tokens: number(row, 1)?,
                })
            })?)
    }

    /// True the first time for each `subject`.
    pub fn is_news(&self, subject: &str) -> Result<bool> {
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
        let mut statement = self.0.prepare(sql)?;
        let rows = statement.query_map([day.to_string()], read)?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }
}

/// Whose call it is.
#[derive(Clone, Copy)]
pub struct Label<'a> {
    pub chat: &'a str,
    pub model: &'a str,
    pub unpriced: bool,
}

fn charge(connection: &Connection, id: i64, charge: &Charge) -> Result<()> {
    let sql = "UPDATE calls SET input = ?, output = ?, cache_read = ?, cache_write = ?,
               nano_usd = ?, estimated = ?, latency_ms = ? WHERE id = ?";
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
    })
}

/// The sum of no rows is NULL.
fn number(row: &Row<'_>, column: usize) -> rusqlite::Result<u64> {
    Ok(row
        .get::<_, Option<i64>>(column)?
        .map_or(0, i64::unsigned_abs))
}
