//! The one owner of the harness's starts, restarts and end.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use link_plugin::asp::{Import, Skills, State};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};

use super::plan::Plan;
use super::run::Run;
use super::{Phase, Supervisor};
use crate::agent::{INSTRUCTIONS, PERSONA};
use crate::report::Report;

/// The waits before each restart. After the last, the agent has failed.
const DELAYS: [Duration; 4] = [
    Duration::from_millis(500),
    Duration::from_secs(1),
    Duration::from_secs(2),
    Duration::from_secs(4),
];
/// A harness that answered for this long starts the delays afresh.
const STEADY: Duration = Duration::from_secs(300);
/// A start that takes this long to fail is not tried again.
const SLOW_START: Duration = Duration::from_secs(240);

pub struct Order {
    pub kind: OrderKind,
    /// Answered once the phase shows the order's effect.
    pub taken: oneshot::Sender<Result<(), Report>>,
}

pub enum OrderKind {
    /// Restart if the settings or keys have changed, or the agent has failed.
    Refresh,
    Restart,
}

/// Why a run is over.
enum End {
    Stop,
    Order,
    Crash(Report),
    /// Trying again would change nothing.
    Fault(Report),
}

pub struct Keeper {
    pub supervisor: Arc<Supervisor>,
    pub orders: mpsc::UnboundedReceiver<Order>,
    /// Whether to return on failure, for a service manager to see, rather than wait for an order.
    pub exit_on_failure: bool,
}

impl Keeper {
    pub async fn keep(mut self) -> Result<(), Report> {
        let supervisor = Arc::clone(&self.supervisor);
        let mut delays = DELAYS.iter();
        loop {
            let (end, answered_for) = self.live_once().await;
            if answered_for >= STEADY || matches!(end, End::Order) {
                delays = DELAYS.iter();
            }
            let error = match (end, delays.as_slice().first()) {
                (End::Stop, _) => return Ok(()),
                (End::Order, _) => continue,
                (End::Crash(error), Some(delay)) => {
                    delays.next();
                    tracing::warn!("{}; restarting in {delay:?}", error.message);
                    supervisor.restarts.fetch_add(1, Ordering::Relaxed);
                    supervisor.enter(Phase::Restarting(error));
                    match supervisor.stopping.run_until_cancelled(sleep(*delay)).await {
                        Some(()) => continue,
                        None => return Ok(()),
                    }
                }
                (End::Crash(error) | End::Fault(error), _) => error,
            };

            tracing::error!("the agent has failed: {}", error.message);
            supervisor.notify_owner(&format!(
                "The agent has failed, and stays down until it is started again. {}",
                error.message
            ));
            supervisor.enter(Phase::Failed(error.clone()));
            if self.exit_on_failure {
                return Err(error);
            }
            let Some(Some(order)) = supervisor
                .stopping
                .run_until_cancelled(self.orders.recv())
                .await
            else {
                return Ok(());
            };
            supervisor.enter(Phase::Starting("starting".into()));
            order.taken.send(Ok(())).ok();
            delays = DELAYS.iter();
        }
    }

    /// Starts the harness and stays with it. Returns, when none of it is left, why it ended and
    /// for how long it could answer.
    async fn live_once(&mut self) -> (End, Duration) {
        let supervisor = Arc::clone(&self.supervisor);
        let spawned = async { Run::spawn(&supervisor, supervisor.plan().await?).await };
        let run = match spawned.await {
            Ok(run) => Arc::new(run),
            Err(error) => return (End::Fault(error), Duration::ZERO),
        };
        let label = run.plan.harness.label();
        tracing::info!(
            "starting {label} in the {} sandbox",
            supervisor.confiner.sandbox.tier()
        );
        supervisor.enter(Phase::Starting(format!("starting {label}")));

        let prepared = supervisor.stopping.run_until_cancelled(prepare(&run)).await;
        let ready_at = Instant::now();
        let end = match prepared {
            None => End::Stop,
            Some(Err(end)) => end,
            Some(Ok(())) => {
                tracing::info!("ready");
                supervisor.enter(Phase::Ready(Arc::clone(&run)));
                self.attend(&run).await
            }
        };
        if matches!(end, End::Stop) {
            supervisor.enter(Phase::Stopping);
        }
        // Running turns end first: with the harness, or by being cancelled.
        drop(supervisor.gate.write().await);
        run.end().await;
        (end, ready_at.elapsed())
    }

    async fn attend(&mut self, run: &Run) -> End {
        let supervisor = &self.supervisor;
        loop {
            let order = tokio::select! {
                biased;
                () = supervisor.stopping.cancelled() => return End::Stop,
                error = run.death() => {
                    supervisor.enter(Phase::Restarting(error.clone()));
                    return End::Crash(error);
                }
                Some(order) = self.orders.recv() => order,
            };
            // Settings that cannot run leave the harness running as it is.
            let restart = match order.kind {
                OrderKind::Refresh => supervisor
                    .plan()
                    .await
                    .map(|plan| !plan.runs_like(&run.plan)),
                OrderKind::Restart => Ok(true),
            };
            if restart == Ok(true) {
                supervisor.enter(Phase::Starting(
                    "restarting, once running turns have ended".into(),
                ));
                order.taken.send(Ok(())).ok();
                return End::Order;
            }
            order.taken.send(restart.map(drop)).ok();
        }
    }
}

impl Supervisor {
    async fn plan(&self) -> Result<Plan, Report> {
        Plan::make(self, self.agent.config()?).await
    }
}

/// Takes a run from a bare plugin to a harness that is proven to answer.
async fn prepare(run: &Run) -> Result<(), End> {
    let began = Instant::now();
    let settled = async {
        run.configure().await?;
        run.call(&Import {
            state: own_state(run)?,
        })
        .await
    };
    settled.await.map_err(|error| {
        if run.has_ended() {
            End::Crash(error)
        } else {
            End::Fault(error)
        }
    })?;
    let Err(error) = run.dry_turn().await else {
        return Ok(());
    };
    let error = if run.has_ended() {
        run.death().await
    } else {
        error
    };
    Err(if began.elapsed() < SLOW_START {
        End::Crash(error)
    } else {
        End::Fault(error)
    })
}

fn own_state(run: &Run) -> Result<State, Report> {
    Ok(State {
        persona: Some(run.agent.documents(&PERSONA)?),
        instructions: Some(run.agent.documents(&INSTRUCTIONS)?),
        skills: Some(Skills {
            folder: Some(run.agent.skills()),
            ..Skills::default()
        }),
        ..State::default()
    })
}
