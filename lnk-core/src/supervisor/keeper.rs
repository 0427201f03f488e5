//! The one owner of the harness's starts, restarts and end.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::plan::Plan;
use super::protocol::Target;
use super::run::Run;
use super::{Mode, Phase, Supervisor};
use crate::agent::Config;
use crate::report::Report;
use crate::switch::Switched;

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
/// How long a supervisor that was started for a switch waits to be told of it.
const ORDER_TIME: Duration = Duration::from_secs(20);

pub type Answer<T> = oneshot::Sender<Result<T, Report>>;

/// Each is answered once the phase shows its effect.
pub enum Order {
    /// Restart if the settings or keys have changed, or the agent has failed.
    Refresh(Answer<()>),
    Restart(Answer<()>),
    Switch(Target, Answer<Switched>),
    Sleep,
}

/// What the keeper does next.
enum Next {
    Start,
    Attend(Arc<Run>),
    Retry(Report),
    /// Trying again would change nothing.
    Fail(Report),
    /// Nothing runs until an order comes.
    Wait,
    Exit(Result<(), Report>),
}

pub struct Keeper {
    supervisor: Arc<Supervisor>,
    orders: mpsc::UnboundedReceiver<Order>,
    mode: Mode,
    /// How many times in a row the harness has crashed.
    crashes: usize,
}

impl Keeper {
    pub fn new(
        supervisor: Arc<Supervisor>,
        orders: mpsc::UnboundedReceiver<Order>,
        mode: Mode,
    ) -> Self {
        Self {
            supervisor,
            orders,
            mode,
            crashes: 0,
        }
    }

    pub async fn keep(mut self) -> Result<(), Report> {
        let first = match self.mode {
            Mode::ForSwitch => timeout(ORDER_TIME, self.orders.recv()).await.ok().flatten(),
            Mode::Detached | Mode::Foreground => None,
        };
        let mut next = match first {
            Some(order) => self.obey_while_down(order, Next::Exit(Ok(()))).await,
            None => Next::Start,
        };
        loop {
            next = match next {
                Next::Start => self.start().await,
                Next::Attend(run) => self.attend(run).await,
                Next::Retry(error) => self.retry(error).await,
                Next::Fail(error) => self.fail(error),
                Next::Wait => match self
                    .supervisor
                    .stopping
                    .run_until_cancelled(self.orders.recv())
                    .await
                    .flatten()
                {
                    Some(order) => self.obey_while_down(order, Next::Wait).await,
                    None => Next::Exit(Ok(())),
                },
                Next::Exit(outcome) => return outcome,
            };
        }
    }

    /// Takes a harness from nothing to one that is proven to answer.
    async fn start(&self) -> Next {
        let supervisor = &self.supervisor;
        if supervisor.stopping.is_cancelled() {
            return Next::Exit(Ok(()));
        }
        let config = supervisor.settings.settled().await;
        let plan = supervisor.updated_plan(Config::clone(&config));
        let run = match async { Run::spawn(supervisor, plan.await?).await }.await {
            Err(_) if supervisor.stopping.is_cancelled() => return Next::Exit(Ok(())),
            Ok(run) => Arc::new(run),
            Err(error) => return Next::Fail(error),
        };
        let (label, began) = (run.plan.harness.label(), Instant::now());
        tracing::info!(
            "starting {label} in the {} sandbox",
            supervisor.confiner.sandbox.tier()
        );
        supervisor.enter(Phase::Starting(format!("starting {label}")));

        let prepared = async {
            let (remarks, _) = match supervisor.move_in(&run).await {
                Err(error) if !run.plugin.has_ended() => return Next::Fail(error),
                Err(error) => return Next::Retry(error),
                Ok(moved_in) => moved_in,
            };
            remarks
                .kept_both
                .iter()
                .for_each(|remark| tracing::info!("kept both: {remark}"));
            remarks
                .not_carried
                .iter()
                .for_each(|remark| tracing::info!("not carried: {remark}"));
            match run.dry_turn().await {
                Ok(_) => Next::Attend(Arc::clone(&run)),
                Err(_) if run.plugin.has_ended() => Next::Retry(run.plugin.death().await),
                Err(error) if began.elapsed() < SLOW_START => Next::Retry(error),
                Err(error) => Next::Fail(error),
            }
        };
        let next = supervisor
            .stopping
            .run_until_cancelled(prepared)
            .await
            .unwrap_or(Next::Exit(Ok(())));
        if !matches!(next, Next::Attend(_)) {
            run.plugin.end().await;
        }
        next
    }

    /// Stays with a harness that answers. Returns when none of it is left.
    async fn attend(&mut self, run: Arc<Run>) -> Next {
        let (supervisor, since) = (Arc::clone(&self.supervisor), Instant::now());
        tracing::info!("ready");
        *run.resting.lock() = run.processes().unwrap_or_default();
        *run.last_active.lock() = since.into_std();
        let next = loop {
            supervisor.enter(Phase::Ready(Arc::clone(&run)));
            let order = tokio::select! {
                biased;
                () = supervisor.stopping.cancelled() => {
                    supervisor.enter(Phase::Stopping);
                    break Next::Exit(Ok(()));
                }
                error = run.plugin.death() => {
                    supervisor.enter(Phase::Restarting(error.clone()));
                    break Next::Retry(error);
                }
                Some(order) = self.orders.recv() => order,
            };
            if let Some(next) = self.obey(order, &run).await {
                return next;
            }
        };
        if since.elapsed() >= STEADY {
            self.crashes = 0;
        }
        self.retire(&run).await;
        next
    }

    /// Returns what comes next, if the order has ended `run`. One that cannot be carried out
    /// leaves it running as it is.
    async fn obey(&mut self, order: Order, run: &Run) -> Option<Next> {
        let supervisor = Arc::clone(&self.supervisor);
        let (needed, answer) = match order {
            Order::Switch(to, answer) => return self.switch(Some(run), &to, answer).await,
            Order::Refresh(answer) => (
                supervisor
                    .plan()
                    .await
                    .map(|plan| plan.update.is_some() || !plan.runs_like(&run.plan)),
                answer,
            ),
            Order::Restart(answer) => (Ok(true), answer),
            Order::Sleep => return self.sleep(run).await,
        };
        // What has been taken away goes, even if the agent then cannot start.
        let must_end = || {
            run.plan
                .config
                .grants_more_than(&supervisor.settings.current())
        };
        if needed != Ok(true) && !must_end() {
            answer.send(needed.map(drop)).ok();
            return None;
        }
        supervisor.enter(Phase::Starting(
            "restarting, once running turns have ended".into(),
        ));
        answer.send(Ok(())).ok();
        self.retire(run).await;
        self.crashes = 0;
        Some(Next::Start)
    }

    async fn obey_while_down(&mut self, order: Order, otherwise: Next) -> Next {
        self.crashes = 0;
        match order {
            Order::Switch(to, answer) => self.switch(None, &to, answer).await.unwrap_or(otherwise),
            Order::Sleep => otherwise,
            Order::Refresh(answer) | Order::Restart(answer) => {
                self.supervisor.enter(Phase::Starting("starting".into()));
                answer.send(Ok(())).ok();
                Next::Start
            }
        }
    }

    async fn switch(
        &mut self,
        old: Option<&Run>,
        to: &Target,
        answer: Answer<Switched>,
    ) -> Option<Next> {
        let before = self.supervisor.phase();
        let (run, switched) = match self.supervisor.switch(old, to).await {
            Ok(done) => done,
            Err(error) => {
                tracing::warn!("did not switch to {}: {}", to.harness, error.message);
                self.supervisor.enter(before);
                answer.send(Err(error)).ok();
                return None;
            }
        };
        if let Some(old) = old {
            old.plugin.end().await;
        }
        tracing::info!("switched from {} to {}", switched.from, switched.to);
        self.crashes = 0;
        self.supervisor.enter(Phase::Ready(Arc::clone(&run)));
        answer.send(Ok(switched)).ok();
        Some(Next::Attend(run))
    }

    async fn sleep(&self, run: &Run) -> Option<Next> {
        // A message may have come since the order was given.
        if !self.supervisor.is_idle(run, Duration::ZERO) {
            return None;
        }
        tracing::info!("asleep");
        self.supervisor.enter(Phase::Asleep);
        self.retire(run).await;
        Some(Next::Wait)
    }

    async fn retire(&self, run: &Run) {
        // Running turns end first: by themselves, with the harness, or by being cancelled.
        drop(self.supervisor.gate.write().await);
        run.plugin.end().await;
    }

    async fn retry(&mut self, error: Report) -> Next {
        let Some(delay) = DELAYS.get(self.crashes) else {
            return Next::Fail(error);
        };
        self.crashes += 1;
        tracing::warn!("{}; restarting in {delay:?}", error.message);
        self.supervisor.restarts.fetch_add(1, Ordering::Relaxed);
        self.supervisor.enter(Phase::Restarting(error));
        self.supervisor
            .stopping
            .run_until_cancelled(sleep(*delay))
            .await;
        Next::Start
    }

    fn fail(&self, error: Report) -> Next {
        tracing::error!("the agent has failed: {}", error.message);
        let notice = format!(
            "The agent has failed, and stays down until it is started again. {}",
            error.message
        );
        self.supervisor.notify_owner(&notice);
        self.supervisor.enter(Phase::Failed(error.clone()));
        // A service manager is to see the failure.
        if self.mode == Mode::Foreground {
            Next::Exit(Err(error))
        } else {
            Next::Wait
        }
    }
}

impl Supervisor {
    pub async fn plan(&self) -> Result<Plan, Report> {
        Plan::make(self, Config::clone(&*self.settings.settled().await)).await
    }
}
