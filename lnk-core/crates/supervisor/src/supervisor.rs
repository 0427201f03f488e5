//! Wiring the parts together, and stopping them in order.

use std::io;
use std::sync::{Arc, Once};
use std::time::Duration;

use lnk_agent::activity::Recorder;
use lnk_agent::journal::Journal;
use lnk_agent::{Agent, Layout, Report, Settings};
use lnk_chats::ChatConnections;
use lnk_harness::sandbox::Sandboxer;
use lnk_models::spend::Meter;
use lnk_tools::browser::Browser;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::activity::start_recorder;
use crate::approvals::Approvals;
use crate::control::ControlServer;
use crate::dispatch::Dispatcher;
use crate::events::Events;
use crate::folder_watch::FolderWatch;
use crate::harness::{HarnessHandle, Phase};
use crate::inbound::Inbound;
use crate::link::LinkCommand;
use crate::manager::{HarnessManager, Launcher};
use crate::media::MediaReader;
use crate::memory::MemorySync;
use crate::metrics::Metrics;
use crate::model_command::ModelCommand;
use crate::need::NeedCommand;
use crate::origin::Origins;
use crate::outbound::Outbound;
use crate::queue::{MessageError, TurnQueue};
use crate::scheduler::Scheduler;
use crate::status::StatusReporter;
use crate::ticker::Ticker;
use crate::versions::HomeVersions;
use crate::web::Web;
use crate::{Lock, Mode, log, socket, threads};

/// How long callers have to read their last replies.
const LAST_REPLIES: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
enum SuperviseError {
    #[error("the supervisor met a bug of its own")]
    #[diagnostic(code(failed), help("`lnk agent logs` names it"))]
    Panicked,
}

/// Runs the agent until it is stopped. `listening` is called once a client can reach it.
pub async fn supervise(
    layout: Layout,
    agent: Agent,
    lock: Lock,
    mode: Mode,
    metrics: Option<TcpListener>,
    listening: impl FnOnce(),
) -> Result<(), Report> {
    log::init(&agent, mode == Mode::Foreground).map_err(Report::io)?;
    let (supervisor, manager) = Supervisor::start(&layout, &agent, metrics)?;
    listening();

    let outcome = manager.run(mode).await;
    let outcome = outcome.map_err(|_| SuperviseError::Panicked.into());
    supervisor.wind_down().await;
    // Released by the exit itself, so that a free lock means that no process is left.
    std::mem::forget(lock);
    outcome
}

/// What it takes to stop the parts.
struct Supervisor {
    harness: Arc<HarnessHandle>,
    queue: Arc<TurnQueue>,
    outbound: Arc<Outbound>,
    events: Events,
    browser: Arc<Browser>,
    activity: Recorder,
    /// The chats' workers and the ticker, and the callers' connections.
    tasks: TaskTracker,
    callers: TaskTracker,
}

impl Supervisor {
    /// Starts every part but the harness's manager.
    fn start(
        layout: &Layout,
        agent: &Agent,
        metrics: Option<TcpListener>,
    ) -> Result<(Self, HarnessManager), Report> {
        let settings = Settings::open(agent)?;
        let activity = start_recorder(layout, agent, &settings)?;
        let (meter, notices) = Meter::open(agent, &settings, &activity)?;
        let journal = Arc::new(Journal::open(agent)?);
        let sandboxer = Sandboxer::probe(layout)?;
        let (events, tasks, callers) = (Events::default(), TaskTracker::new(), TaskTracker::new());

        let (harness, orders) = HarnessHandle::new(&events);
        let chats = ChatConnections::new(layout, agent, &settings, &journal);
        let outbound = Arc::new(Outbound::new(agent, &journal, chats, &events));
        let (queue, waiting_chats) = TurnQueue::open(&journal, &outbound, &events)?;
        let approvals = Arc::new(Approvals::new(agent, &queue, &outbound, &events));
        let memory = Arc::new(MemorySync {
            agent: agent.clone(),
            settings: settings.clone(),
            sandboxer: sandboxer.clone(),
            journal: journal.clone(),
            harness: harness.clone(),
            outbound: outbound.clone(),
            records: Default::default(),
        });
        let web = Web::new(&sandboxer, agent, &settings, &meter, &approvals, &activity);
        let browser = web.browser.clone();
        let media = Arc::new(MediaReader {
            own_calls: lnk_models::own_calls::OwnCalls::new(layout, agent, &settings, &meter),
            agent: agent.clone(),
            settings: settings.clone(),
            sandboxer: sandboxer.clone(),
            outbound: outbound.clone(),
        });
        let link = Arc::new(LinkCommand {
            media: media.clone(),
            web,
            need: Arc::new(NeedCommand {
                agent: agent.clone(),
                sandboxer: sandboxer.clone(),
                approvals: approvals.clone(),
                outbound: outbound.clone(),
                open: Arc::default(),
            }),
            serial: Arc::default(),
            origins: Origins {
                harness: harness.clone(),
                queue: queue.clone(),
            },
            agent: agent.clone(),
            journal: journal.clone(),
            outbound: outbound.clone(),
        });
        let scheduler = Arc::new(Scheduler {
            agent: agent.clone(),
            settings: settings.clone(),
            journal: journal.clone(),
            queue: queue.clone(),
            outbound: outbound.clone(),
        });
        let status = Arc::new(StatusReporter {
            agent: agent.clone(),
            settings: settings.clone(),
            sandboxer: sandboxer.clone(),
            harness: harness.clone(),
            outbound: outbound.clone(),
            model_calls: Arc::default(),
        });
        if let Some(listener) = metrics {
            let metrics = Metrics {
                status: status.clone(),
                journal: journal.clone(),
                queue: queue.clone(),
                meter: meter.clone(),
            };
            tokio::spawn(metrics.serve(listener));
        }
        let model = Arc::new(ModelCommand {
            agent: agent.clone(),
            settings: settings.clone(),
            sandboxer: sandboxer.clone(),
            harness: harness.clone(),
            outages: Arc::default(),
            changing: Default::default(),
        });
        let inbound = Arc::new(Inbound {
            model: model.clone(),
            agent: agent.clone(),
            settings: settings.clone(),
            journal: journal.clone(),
            queue: queue.clone(),
            harness: harness.clone(),
            approvals: approvals.clone(),
            outbound: outbound.clone(),
            status: status.clone(),
        });
        let folder = Arc::new(FolderWatch {
            agent: agent.clone(),
            outbound: outbound.clone(),
            stopping: harness.stopping.clone(),
            told: Once::new(),
        });
        let dispatcher = Arc::new(Dispatcher {
            folder: folder.clone(),
            agent: agent.clone(),
            journal: journal.clone(),
            queue: queue.clone(),
            harness: harness.clone(),
            memory: memory.clone(),
            approvals: approvals.clone(),
            outbound: outbound.clone(),
            media,
            activity: activity.clone(),
            versions: HomeVersions::start(agent, &outbound),
            streaks: Default::default(),
            tasks: tasks.clone(),
        });
        let ticker = Ticker {
            folder,
            agent: agent.clone(),
            settings: settings.clone(),
            harness: harness.clone(),
            queue: queue.clone(),
            outbound: outbound.clone(),
            scheduler: scheduler.clone(),
            inbound: inbound.clone(),
            browser: browser.clone(),
        };
        let launcher = Launcher {
            agent: agent.clone(),
            settings,
            sandboxer,
            journal,
            meter,
            outages: model.outages.clone(),
            model_calls: status.model_calls.clone(),
            approvals: approvals.clone(),
            link: link.clone(),
            activity: activity.clone(),
        };
        let manager = HarnessManager::new(launcher, orders, &harness, &memory, &queue, &outbound);

        tokio::spawn(pass_on(notices, outbound.clone()));
        stop_on_signals(&harness.stopping).map_err(Report::io)?;
        inbound.refresh_connections();
        let listener = socket::listen(agent).map_err(Report::io)?;
        let server = Arc::new(ControlServer {
            events: events.clone(),
            harness: harness.clone(),
            queue: queue.clone(),
            approvals,
            status,
            inbound,
            scheduler,
            memory,
            link,
        });
        tokio::spawn(server.serve(listener, callers.clone()));
        tokio::spawn(dispatcher.run(waiting_chats));
        threads::spawn(tasks.track_future(ticker.run()));
        let supervisor = Self {
            harness,
            queue,
            outbound,
            events,
            browser,
            activity,
            tasks,
            callers,
        };
        Ok((supervisor, manager))
    }

    async fn wind_down(self) {
        self.harness.stopping.cancel();
        self.harness.enter(Phase::Stopping);
        self.tasks.close();
        self.tasks.wait().await;
        self.browser.close().await;
        self.outbound.chats.close().await;
        lnk_agent::sync::unblock(move || self.activity.flush()).await;
        self.queue
            .hold_up(None, &MessageError::KeptForNextStart.into());
        self.events.close();
        self.callers.close();
        tokio::time::timeout(LAST_REPLIES, self.callers.wait())
            .await
            .ok();
        tracing::info!("stopped");
    }
}

async fn pass_on(mut notices: mpsc::UnboundedReceiver<String>, outbound: Arc<Outbound>) {
    while let Some(text) = notices.recv().await {
        let outbound = Arc::clone(&outbound);
        lnk_agent::sync::unblock(move || outbound.notify_owner(&text)).await;
    }
}

fn stop_on_signals(stopping: &CancellationToken) -> io::Result<()> {
    for kind in [
        SignalKind::terminate(),
        SignalKind::interrupt(),
        SignalKind::hangup(),
    ] {
        let (mut signals, stopping) = (signal(kind)?, stopping.clone());
        tokio::spawn(async move {
            signals.recv().await;
            stopping.cancel();
        });
    }
    Ok(())
}
