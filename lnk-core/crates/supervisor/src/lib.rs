//! The supervisor: one process for each running agent, between its harness and the world.

mod attachments;
mod carry;
pub mod client;
mod clock;
mod commands;
mod dispatch;
mod hosts;
mod idle;
mod inbox;
mod keeper;
mod link_tool;
mod lock;
pub mod log;
mod permission;
mod plan;
pub mod protocol;
mod questions;
mod queue;
mod recovery;
mod restart;
mod revocation;
mod run;
mod scheduler;
mod server;
mod socket;
mod speak;
mod storage;
mod tickets;
mod turn;
mod unasked;
mod update;
mod updates;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use lnk_agent::journal::Journal;
use lnk_agent::sync::Shared;
use lnk_agent::{Agent, Layout, Report, Settings};
use lnk_chats::ChatConnections;
use lnk_harness::sandbox::Sandboxer;
use lnk_models::spend::Meter;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{RwLock, mpsc, oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::keeper::{Answer, HarnessManager, Order};
pub use self::lock::Lock;
use self::questions::Questions;
pub use self::queue::{MAX_MESSAGE_BYTES, MessageError};
use self::recovery::FailureStreaks;
use self::run::Run;
use self::storage::Storage;
use self::tickets::Queues;
use self::unasked::UnaskedLimit;

/// The hidden first argument that makes `lnk` a detached supervisor.
pub const DETACHED: &str = "__supervise";

#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum Mode {
    Detached,
    /// Detached, and about to be told to switch, so it does not start the harness that it has.
    ForSwitch,
    /// Logs to stderr too.
    Foreground,
}

#[derive(Clone)]
enum Phase {
    /// With what it is doing.
    Starting(String),
    Ready(Arc<Run>),
    Restarting(Report),
    /// It is tried again at a slow pace, and with each message or edit.
    Failed {
        error: Report,
        /// When the last try began.
        tried: Instant,
    },
    /// The harness is stopped for being idle.
    Asleep,
    Stopping,
}

impl Phase {
    /// What is being waited for, if anything is.
    fn step(&self) -> Option<String> {
        match self {
            Self::Starting(step) => Some(step.clone()),
            Self::Restarting(error) => Some(format!("restarting after: {}", error.message)),
            Self::Ready(_) | Self::Failed { .. } | Self::Asleep | Self::Stopping => None,
        }
    }

    /// Why the agent is down, if a try that began at `moment` or later has failed.
    fn failure_since(&self, moment: Instant) -> Option<Report> {
        match self {
            Self::Failed { error, tried } if *tried >= moment => Some(error.clone()),
            _ => None,
        }
    }

    fn run(self) -> Result<Arc<Run>, Report> {
        match self {
            Self::Ready(run) => Ok(run),
            Self::Restarting(error) | Self::Failed { error, .. } => Err(error),
            Self::Starting(step) => {
                Err(Report::new(format!("the agent is {step}")).hint("try again in a moment"))
            }
            Self::Asleep => Err(Report::new("the agent is asleep").hint("try again")),
            Self::Stopping => Err(stopping()),
        }
    }
}

struct Supervisor {
    layout: Layout,
    agent: Agent,
    settings: Settings,
    sandboxer: Sandboxer,
    journal: Arc<Journal>,
    meter: Arc<Meter>,
    phase: watch::Sender<Phase>,
    orders: mpsc::UnboundedSender<Order>,
    /// Each running turn holds it shared; whoever replaces the harness holds it alone.
    gate: RwLock<()>,
    queues: Shared<Queues>,
    questions: Shared<Questions>,
    bridge: ChatConnections,
    stopping: CancellationToken,
    /// The chats' tasks, and the callers': each gets to finish before the process exits.
    tasks: TaskTracker,
    callers: TaskTracker,
    unasked: Shared<UnaskedLimit>,
    streaks: Shared<FailureStreaks>,
    storage: Storage,
    restarts: AtomicU32,
    model_calls: Arc<AtomicU64>,
}

/// Runs the agent until it is stopped. `listening` is called once the command line can reach it.
pub async fn supervise(
    layout: Layout,
    agent: Agent,
    mode: Mode,
    listening: impl FnOnce(),
) -> Result<(), Report> {
    let lock = Lock::take(&agent).await.map_err(Report::plain)?;
    let lock = lock.ok_or_else(|| {
        Report::new("the agent is already running").hint("stop it first with `lnk agent stop`")
    })?;
    log::init(&agent, mode == Mode::Foreground).map_err(Report::plain)?;
    let (orders, order_queue) = mpsc::unbounded_channel();
    let settings = Settings::open(&agent)?;
    let (meter, notices) = Meter::open(&agent, &settings)?;
    let journal = Arc::new(Journal::open(&agent)?);
    let supervisor = Arc::new(Supervisor {
        sandboxer: Sandboxer::probe(&layout)?,
        bridge: ChatConnections::new(&layout, &agent, &settings, &journal),
        journal,
        phase: watch::Sender::new(Phase::Starting("starting".into())),
        gate: RwLock::default(),
        queues: Shared::default(),
        questions: Shared::default(),
        stopping: CancellationToken::new(),
        tasks: TaskTracker::new(),
        callers: TaskTracker::new(),
        unasked: Shared::default(),
        streaks: Shared::default(),
        storage: Storage::of(&agent),
        restarts: AtomicU32::default(),
        model_calls: Arc::default(),
        layout,
        agent,
        settings,
        meter,
        orders,
    });
    tokio::spawn(Arc::clone(&supervisor).pass_on(notices));
    supervisor.stop_on_signals().map_err(Report::plain)?;
    supervisor.refresh_connections();
    for chat in supervisor.journal.waiting_chats()? {
        supervisor.work_through(chat);
    }
    let listener = socket::listen(&supervisor.agent).map_err(Report::plain)?;
    tokio::spawn(Arc::clone(&supervisor).serve(listener));
    tokio::spawn(Arc::clone(&supervisor).keep_time());
    listening();

    HarnessManager::new(Arc::clone(&supervisor), order_queue)
        .keep(mode)
        .await;
    supervisor.wind_down().await;
    // Released by the exit itself, so that a free lock means that no process is left.
    std::mem::forget(lock);
    Ok(())
}

fn stopping() -> Report {
    Report::new("the agent is stopping").hint("start it again with `lnk agent start`")
}

impl Supervisor {
    fn phase(&self) -> Phase {
        self.phase.borrow().clone()
    }

    fn enter(&self, phase: Phase) {
        self.phase.send_replace(phase);
    }

    /// Waits out a start or restart, showing its steps.
    async fn settled(&self, mut show: impl FnMut(&str)) -> Phase {
        let mut phases = self.phase.subscribe();
        loop {
            let phase = phases.borrow_and_update().clone();
            match phase.step() {
                Some(step) => show(&step),
                None => return phase,
            }
            phases.changed().await.ok();
        }
    }

    async fn order<T>(&self, order: impl FnOnce(Answer<T>) -> Order) -> Result<T, Report> {
        let (sender, answer) = oneshot::channel();
        self.orders.send(order(sender)).ok();
        answer.await.unwrap_or_else(|_| Err(stopping()))
    }

    async fn restart(&self) {
        tracing::warn!("the harness no longer responds, so it is restarted");
        self.order(Order::Restart).await.ok();
    }

    async fn pass_on(self: Arc<Self>, mut notices: mpsc::UnboundedReceiver<String>) {
        while let Some(text) = notices.recv().await {
            self.notify_owner(&text);
        }
    }

    fn stop_on_signals(&self) -> std::io::Result<()> {
        for kind in [
            SignalKind::terminate(),
            SignalKind::interrupt(),
            SignalKind::hangup(),
        ] {
            let (mut signals, stopping) = (signal(kind)?, self.stopping.clone());
            tokio::spawn(async move {
                signals.recv().await;
                stopping.cancel();
            });
        }
        Ok(())
    }

    async fn wind_down(&self) {
        self.stopping.cancel();
        self.enter(Phase::Stopping);
        self.tasks.close();
        self.tasks.wait().await;
        self.bridge.close().await;
        self.dismiss_waiters();
        self.callers.close();
        tokio::time::timeout(Duration::from_secs(1), self.callers.wait())
            .await
            .ok();
        tracing::info!("stopped");
    }
}
