//! The thread that masks events, stores them, and keeps the record within its size.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{io, thread};

use rusqlite::{Connection, OptionalExtension, params};

use super::SCHEMA;
use super::event::{Clip, Event, What};
use crate::Agent;
use crate::database::{Database, DatabaseError};

const MAX_RECORD_BYTES: i64 = 64 << 20;
/// How many events are held while the record cannot be written, as on a full disk.
const MAX_HELD: usize = 1000;
const RETRY: Duration = Duration::from_secs(2);
/// A disk that hangs must not hold an answer back for longer.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// Knows the values of the agent's secrets.
pub trait Masker: Send + 'static {
    /// Learns of the secrets that have been saved since the last call.
    fn refresh(&mut self);

    /// `text` with each byte of a secret overwritten.
    fn mask(&self, text: &str) -> String;
}

enum Job {
    Write(Event),
    /// Its sender is dropped once what came before it has been dealt with.
    Flush(Sender<()>),
}

/// The thread ends with the last clone. The default has none, and drops all that it is given.
#[derive(Clone, Default)]
pub struct Writer(Option<Sender<Job>>);

impl Writer {
    pub fn start(agent: &Agent, masker: impl Masker) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let store = Store {
            agent: agent.clone(),
            database: None,
            masker,
        };
        thread::Builder::new().spawn(move || store.run(&queue))?;
        Ok(Self(Some(jobs)))
    }

    pub fn write(&self, event: Event) {
        self.send(Job::Write(event));
    }

    pub fn flush(&self) {
        let (done, wait) = mpsc::channel();
        self.send(Job::Flush(done));
        wait.recv_timeout(FLUSH_TIMEOUT).ok();
    }

    fn send(&self, job: Job) {
        if let Some(jobs) = &self.0 {
            jobs.send(job).ok();
        }
    }
}

struct Store<M> {
    agent: Agent,
    database: Option<Database>,
    masker: M,
}

impl<M: Masker> Store<M> {
    fn run(mut self, queue: &Receiver<Job>) {
        let mut held = Vec::new();
        loop {
            let is_failing = !held.is_empty();
            let first = match queue.recv_timeout(if is_failing { RETRY } else { Duration::MAX }) {
                Err(RecvTimeoutError::Disconnected) => return,
                job => job.ok(),
            };
            let mut waiting = Vec::new();
            for job in first.into_iter().chain(queue.try_iter()) {
                match job {
                    Job::Write(event) => held.push(event),
                    Job::Flush(done) => waiting.push(done),
                }
            }
            if held.is_empty() {
                continue;
            }
            match self.store(&held) {
                Ok(()) => held = Vec::new(),
                Err(error) if !is_failing => {
                    tracing::warn!("activity: {}", link_plugin::describe(&error));
                }
                Err(_) if held.len() > MAX_HELD => {
                    let lost = held.drain(MAX_HELD..).len();
                    tracing::error!("activity: {lost} events could not be recorded");
                }
                Err(_) => {}
            }
        }
    }

    fn store(&mut self, events: &[Event]) -> Result<(), DatabaseError> {
        let database = match &mut self.database {
            Some(database) => database,
            none => none.insert(Database::open(&self.agent, &SCHEMA)?),
        };
        if events.iter().any(|it| has_text(&it.what)) {
            self.masker.refresh();
        }
        let masked = |clip: &Clip| clip.masked(|text| self.masker.mask(text));
        database.transact(|connection| {
            for event in events {
                insert(connection, event, masked)?;
            }
            trim(connection, MAX_RECORD_BYTES)
        })
    }
}

/// Stores an event whose text is Link's own, from outside the thread.
pub fn write_unmasked(agent: &Agent, event: &Event) -> Result<(), DatabaseError> {
    let text = |clip: &Clip| clip.masked(str::to_owned);
    Database::open(agent, &SCHEMA)?.transact(|connection| insert(connection, event, text))
}

fn has_text(what: &What) -> bool {
    !matches!(what, What::Ended | What::Spent(_) | What::Overflowed)
}

fn insert(
    connection: &Connection,
    event: &Event,
    masked: impl Fn(&Clip) -> String,
) -> rusqlite::Result<()> {
    let (entry, at) = (entry_of(connection, event)?, event.at.as_millisecond());
    let execute = |sql, values: &[&dyn rusqlite::ToSql]| {
        connection.prepare_cached(sql)?.execute(values).map(drop)
    };
    let signed = |number: u64| i64::try_from(number).unwrap_or(i64::MAX);
    match &event.what {
        What::Began {
            turn,
            asked_by,
            message,
            harness,
        } => execute(
            "UPDATE entries SET turn = ?, asked_by = ?, message = ?, harness = ? WHERE id = ?",
            params![
                turn,
                <&str>::from(asked_by),
                masked(message),
                harness,
                entry
            ],
        ),
        What::Ended => Ok(()),
        What::Called {
            number,
            name,
            arguments,
        } => execute(
            "REPLACE INTO tool_calls (entry, number, at_ms, name, arguments) VALUES (?, ?, ?, ?, ?)",
            params![entry, number, at, masked(name), masked(arguments)],
        ),
        What::Returned {
            number,
            outcome,
            result,
        } => execute(
            "UPDATE tool_calls SET outcome = ?, result = ? WHERE entry = ? AND number = ?",
            params![<&str>::from(outcome), masked(result), entry, number],
        ),
        What::Dialled {
            host,
            outcome,
            ambiguous,
        } => execute(
            "INSERT INTO hosts VALUES (?, ?, ?, ?)",
            params![entry, masked(host), <&str>::from(outcome), ambiguous],
        ),
        What::UsedSecret {
            name,
            host,
            ambiguous,
        } => execute(
            "INSERT INTO secret_uses VALUES (?, ?, ?, ?)",
            params![entry, name, masked(host), ambiguous],
        ),
        What::Spent(cost) => execute(
            "UPDATE entries SET calls = calls + ?, tokens = tokens + ?, nano_usd = nano_usd + ?,
             estimated = estimated OR ? WHERE id = ?",
            params![
                cost.calls,
                signed(cost.tokens),
                signed(cost.usd.0),
                cost.estimated,
                entry
            ],
        ),
        What::Overflowed => execute(
            "UPDATE entries SET incomplete = 1 WHERE id = ?",
            params![entry],
        ),
    }
}

/// Makes the event's entry if need be, and returns its id.
fn entry_of(connection: &Connection, event: &Event) -> rusqlite::Result<i64> {
    let (tag, at) = (event.tag.0, event.at.as_millisecond());
    let sql = "UPDATE entries SET until_ms = ? WHERE tag = ? RETURNING id";
    let known = connection
        .prepare_cached(sql)?
        .query_row([at, tag], |row| row.get(0));
    if let Some(id) = known.optional()? {
        return Ok(id);
    }
    let sql = "INSERT INTO entries (tag, chat, at_ms, until_ms) VALUES (?, ?, ?, ?)";
    let chat = event.chat.as_ref().map(crate::ChatKey::as_str);
    connection
        .prepare_cached(sql)?
        .insert(params![tag, chat, at, at])
}

/// Drops the oldest entries until the rest fit. SQLite uses their pages again.
pub(super) fn trim(connection: &Connection, limit: i64) -> rusqlite::Result<()> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    let sql = "DELETE FROM entries WHERE id = (SELECT min(id) FROM entries)
               AND id < (SELECT max(id) FROM entries)";
    while (pragma("page_count")? - pragma("freelist_count")?) * pragma("page_size")? > limit
        && connection.prepare_cached(sql)?.execute([])? > 0
    {}
    Ok(())
}
