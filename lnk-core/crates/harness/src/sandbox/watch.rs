//! Running a sandbox's watchdog, and telling the owner what it has done.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use lnk_agent::config::{self, Config};
use lnk_agent::sync::Shared;
use lnk_agent::{Agent, notices};
use sandbox_profiles::{Breach, Limits, Resource, Watchdog};

use super::Sandboxer;

/// In this time the owner is told nothing twice, and only a few things.
const QUIET_TIME: Duration = Duration::from_secs(600);
const MOST_NOTICES: usize = 5;

/// What the owner has lately been told, and when.
pub(super) type Told = Arc<Shared<Vec<(String, Instant)>>>;

/// What an agent's settings mean for each of its sandboxes.
#[derive(Debug, Clone)]
pub(super) struct Terms {
    pub zone: Option<String>,
    limits: config::Limits,
    /// The agent's private folder.
    records: PathBuf,
    /// `None` where the caller tells the owner.
    told: Option<Told>,
}

impl Sandboxer {
    /// Each sandbox that the result starts has the agent's limits to itself, and its time zone.
    pub fn for_agent(&self, agent: &Agent, config: &Config) -> Self {
        self.on_terms(agent, config, Some(Arc::clone(&self.told)))
    }

    /// The same for the owner's own command. See [`Process::breach`](super::Process::breach).
    pub fn for_owner(&self, agent: &Agent, config: &Config) -> Self {
        self.on_terms(agent, config, None)
    }

    fn on_terms(&self, agent: &Agent, config: &Config, told: Option<Told>) -> Self {
        let zone = config.zone().iana_name().map(String::from);
        let terms = Terms {
            // A zone without a name is a rule, such as `EST5`.
            zone: zone.or_else(|| std::env::var("TZ").ok()),
            limits: config.limits,
            records: agent.private(),
            told,
        };
        Self {
            terms: Some(terms),
            ..self.clone()
        }
    }
}

impl Terms {
    pub fn limits(&self) -> Limits {
        Limits {
            memory: self.limits.memory.0,
            processes: self.limits.processes.0,
            disk: self.records.clone(),
        }
    }

    fn report(&self, breach: &Breach) -> String {
        let text = self.describe(breach);
        let Some(told) = &self.told else { return text };
        tracing::warn!("{text}");
        let mut told = told.lock();
        told.retain(|(_, at)| at.elapsed() < QUIET_TIME);
        if told.len() < MOST_NOTICES && told.iter().all(|(earlier, _)| *earlier != text) {
            match notices::leave(&self.records, &text) {
                Ok(()) => told.push((text.clone(), Instant::now())),
                Err(error) => tracing::warn!("cannot tell the owner: {error}"),
            }
        }
        text
    }

    fn describe(&self, breach: &Breach) -> String {
        let (what, resource) = match breach {
            Breach::Command(resource, name) => {
                let is_plain = |c: &char| c.is_ascii_alphanumeric() || "-_. ".contains(*c);
                let name = String::from_iter(name.chars().filter(is_plain));
                (format!("Link ended the command `{name}`"), *resource)
            }
            Breach::Sandbox(resource) => ("Link restarted the harness".into(), *resource),
            Breach::OutOfMemory => ("The kernel ended a process".into(), Resource::Memory),
            Breach::DiskFull => {
                return "The disk is full. Link goes on with a little space that it had set aside; \
                        free some soon."
                    .into();
            }
        };
        let config::Limits { memory, processes } = self.limits;
        let (amount, setting) = match resource {
            Resource::Memory => (format!("{memory} of memory"), "memory SIZE"),
            Resource::Processes => (format!("{} processes", processes.0), "processes NUMBER"),
            Resource::Disk => {
                return format!("{what}, which was filling the disk. Free some space.");
            }
        };
        format!(
            "{what}, because the sandbox went past its limit of {amount}. To allow more, run \
             `lnk agent config set limits.{setting}`."
        )
    }
}

pub(super) enum Order {
    SpareRunning,
    Stop,
}

/// A thread of its own, since a check reads files and must be on time.
pub(super) struct Watch {
    pub orders: mpsc::Sender<Order>,
    thread: JoinHandle<Option<(String, Instant)>>,
}

impl Watch {
    pub fn start(mut watchdog: Watchdog, terms: Terms) -> io::Result<Self> {
        let (orders, received) = mpsc::channel();
        let thread = thread::Builder::new().spawn(move || {
            let mut last = None;
            loop {
                match received.recv_timeout(watchdog.pause()) {
                    Ok(Order::SpareRunning) => watchdog.spare_running(),
                    Ok(Order::Stop) | Err(RecvTimeoutError::Disconnected) => break,
                    Err(RecvTimeoutError::Timeout) => {
                        for breach in watchdog.check() {
                            last = Some((terms.report(&breach), Instant::now()));
                        }
                    }
                }
            }
            let by_kernel = watchdog.kernel_breach();
            by_kernel
                .map(|breach| (terms.report(&breach), Instant::now()))
                .or(last)
        })?;
        Ok(Self { orders, thread })
    }

    /// Returns the last breach, in words, and its time.
    pub fn stop(self) -> Option<(String, Instant)> {
        self.orders.send(Order::Stop).ok();
        self.thread.join().ok().flatten()
    }
}
