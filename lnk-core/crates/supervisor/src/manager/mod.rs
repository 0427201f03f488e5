//! The one owner of the harness's starts, restarts and end.

mod launcher;
mod restart;
mod switch;
mod update;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use lnk_agent::Report;
use lnk_agent::config::Config;
use lnk_harness::switch::Switched;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

pub use self::launcher::Launcher;
use self::restart::RestartPolicy;
use crate::Mode;
use crate::harness::{HarnessHandle, Order, Phase, Responder, Step};
use crate::memory::MemorySync;
use crate::outbound::Outbound;
use crate::protocol::Target;
use crate::queue::TurnQueue;
use crate::run::Run;
use crate::threads::{self, Panicked};

/// A start that takes this long to fail is not tried again at once.
const SLOW_START: Duration = Duration::from_secs(240);
/// How long a supervisor that was started for a switch waits to be told of it.
const ORDER_TIME: Duration = Duration::from_secs(20);
/// How often an agent that has failed looks for an edit.
const EDIT_POLL: Duration = Duration::from_secs(1);

/// What the manager does next.
enum Next {
    Start(Cause),
    Attend(Arc<Run>),
    /// Try again in a moment, if the policy allows.
    Retry(Report),
    /// Try again only at a slow pace.
    Fail(Report),
    /// Nothing runs until an order comes, or an agent that has failed is due another try.
    Wait(Option<Pause>),
    Exit,
}

/// Why a harness is started.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    /// Somebody may be waiting at a terminal, and is to learn of a bad setting at once.
    Command,
    /// It has run on these settings before, so what keeps it from starting may soon pass.
    Recovery,
}

/// The wait of an agent that has failed.
#[derive(Clone)]
struct Pause {
    error: Report,
    until: Instant,
    /// The user's last edit of the agent's documents, when it failed.
    last_edit: Option<SystemTime>,
}

pub struct HarnessManager {
    launcher: Launcher,
    harness: Arc<HarnessHandle>,
    memory: Arc<MemorySync>,
    queue: Arc<TurnQueue>,
    outbound: Arc<Outbound>,
    orders: mpsc::UnboundedReceiver<Order>,
    policy: RestartPolicy,
    /// When the last start began, and on which settings.
    last_start: (Instant, Arc<Config>),
}

impl HarnessManager {
    pub fn new(
        launcher: Launcher,
        orders: mpsc::UnboundedReceiver<Order>,
        harness: &Arc<HarnessHandle>,
        memory: &Arc<MemorySync>,
        queue: &Arc<TurnQueue>,
        outbound: &Arc<Outbound>,
    ) -> Self {
        Self {
            last_start: (Instant::now(), launcher.settings.current()),
            policy: RestartPolicy::default(),
            harness: Arc::clone(harness),
            memory: Arc::clone(memory),
            queue: Arc::clone(queue),
            outbound: Arc::clone(outbound),
            launcher,
            orders,
        }
    }

    /// Returns when the agent is stopped, and for no failure but a panic.
    pub async fn run(self, mode: Mode) -> Result<(), Panicked> {
        let mut asleep = threads::run(self.begin(mode)).await?;
        // On a new thread, so that a sleeping agent does not keep the stack that a start has used.
        while let Some(manager) = asleep {
            asleep = threads::run(manager.until_next_sleep(Next::Wait(None))).await?;
        }
        Ok(())
    }

    async fn begin(mut self, mode: Mode) -> Option<Self> {
        let first = match mode {
            Mode::ForSwitch => timeout(ORDER_TIME, self.orders.recv()).await.ok().flatten(),
            Mode::Detached | Mode::Foreground => None,
        };
        let next = match first {
            Some(order) => self.obey_while_down(order, Next::Exit).await,
            None => Next::Start(Cause::Command),
        };
        self.until_next_sleep(next).await
    }

    /// `None` if the agent is stopped first.
    async fn until_next_sleep(mut self, mut next: Next) -> Option<Self> {
        loop {
            next = match next {
                Next::Start(cause) => self.start(cause).await,
                Next::Attend(run) => run.enforcing_revocation(self.attend(&run)).await,
                Next::Retry(error) => self.retry(error).await,
                Next::Fail(error) => self.fail(error),
                Next::Wait(pause) => self.wait(pause).await,
                Next::Exit => return None,
            };
            if matches!(next, Next::Wait(None)) {
                return Some(self);
            }
        }
    }

    /// Takes a harness from nothing to one that is proven to answer.
    async fn start(&mut self, cause: Cause) -> Next {
        if self.harness.stopping.is_cancelled() {
            return Next::Exit;
        }
        let config = self.launcher.settings.settled().await;
        self.last_start = (Instant::now(), Arc::clone(&config));
        let launched = async {
            self.launcher
                .launch(self.updated_plan(&config).await?)
                .await
        };
        let run = match launched.await {
            Err(_) if self.harness.stopping.is_cancelled() => return Next::Exit,
            Ok(run) => Arc::new(run),
            Err(error) if cause == Cause::Recovery => return Next::Retry(error),
            Err(error) => return Next::Fail(error),
        };
        let (label, began) = (run.plan.harness.label(), Instant::now());
        tracing::info!(
            "starting {label} in the {} sandbox",
            self.launcher.sandboxer.sandbox.tier()
        );
        self.harness
            .enter(Phase::Starting(Step::Launching { label }));

        let prepared = async {
            let (remarks, _) = match self.memory.move_in(&run).await {
                Err(error) if !run.plugin.has_ended() => return Next::Fail(error),
                Err(error) => return Next::Retry(error),
                Ok(moved_in) => moved_in,
            };
            for remark in remarks.kept_both {
                tracing::info!("kept both: {remark}");
            }
            for remark in remarks.not_carried {
                tracing::info!("not carried: {remark}");
            }
            match run.dry_turn().await {
                Ok(_) => Next::Attend(Arc::clone(&run)),
                Err(_) if run.plugin.has_ended() => Next::Retry(run.plugin.death().await),
                Err(error) if began.elapsed() < SLOW_START => Next::Retry(error),
                Err(error) => Next::Fail(error),
            }
        };
        let next = self
            .harness
            .stopping
            .run_until_cancelled(run.enforcing_revocation(prepared))
            .await
            .unwrap_or(Next::Exit);
        if !matches!(next, Next::Attend(_)) {
            run.plugin.end().await;
        }
        next
    }

    /// Stays with a harness that answers. Returns when none of it is left.
    async fn attend(&mut self, run: &Arc<Run>) -> Next {
        let since = Instant::now();
        tracing::info!("ready");
        if self.policy.came_up() {
            self.outbound.notify_owner("The agent is running again.");
        }
        run.mark_ready();
        let next = loop {
            self.harness.enter(Phase::Ready(Arc::clone(run)));
            let order = tokio::select! {
                biased;
                () = self.harness.stopping.cancelled() => {
                    self.harness.enter(Phase::Stopping);
                    break Next::Exit;
                }
                error = run.plugin.death() => {
                    self.harness.enter(Phase::Restarting(error.clone()));
                    break Next::Retry(error);
                }
                Some(order) = self.orders.recv() => order,
            };
            if let Some(next) = self.obey(order, run).await {
                return next;
            }
        };
        self.policy.ran_for(since.elapsed());
        self.retire(run).await;
        next
    }

    /// Returns what comes next, if the order has ended `run`. One that cannot be carried out
    /// leaves it running as it is.
    async fn obey(&mut self, order: Order, run: &Run) -> Option<Next> {
        let (needed, answer) = match order {
            Order::Switch(to, answer) => return self.switch(Some(run), &to, answer).await,
            Order::Refresh(answer) => (
                self.launcher
                    .current_plan()
                    .await
                    .map(|plan| plan.update.is_some() || !plan.runs_like(&run.plan)),
                answer,
            ),
            Order::Restart(answer) => (Ok(true), answer),
            Order::Sleep => return self.sleep(run).await,
            Order::Wake => return None,
        };
        // What has been taken away goes, even if the agent then cannot start.
        let is_revoked = run.revocation.observe(self.launcher.settings.current());
        if needed != Ok(true) && !is_revoked {
            answer.send(needed.map(drop)).ok();
            return None;
        }
        self.harness.enter(Phase::Starting(Step::DrainingToRestart));
        answer.send(Ok(())).ok();
        self.retire(run).await;
        self.policy.reset();
        Some(Next::Start(Cause::Command))
    }

    async fn wait(&mut self, pause: Option<Pause>) -> Next {
        let tried = Arc::clone(&self.last_start.1);
        let is_due = async {
            let Some(pause) = &pause else {
                return std::future::pending().await;
            };
            while Instant::now() < pause.until
                && self.launcher.settings.current() == tried
                && self.launcher.agent.last_edit() == pause.last_edit
            {
                sleep(EDIT_POLL).await;
            }
            pause.error.clone()
        };
        let order = tokio::select! {
            biased;
            () = self.harness.stopping.cancelled() => return Next::Exit,
            Some(order) = self.orders.recv() => order,
            error = is_due => {
                self.harness.enter_restart(error);
                return Next::Start(Cause::Recovery);
            }
        };
        self.obey_while_down(order, Next::Wait(pause)).await
    }

    async fn obey_while_down(&mut self, order: Order, otherwise: Next) -> Next {
        match order {
            Order::Switch(to, answer) => self.switch(None, &to, answer).await.unwrap_or(otherwise),
            Order::Sleep => otherwise,
            Order::Wake => {
                self.harness.enter(Phase::Starting(Step::Planning));
                Next::Start(Cause::Recovery)
            }
            Order::Refresh(answer) | Order::Restart(answer) => {
                self.policy.reset();
                self.harness.enter(Phase::Starting(Step::Planning));
                answer.send(Ok(())).ok();
                Next::Start(Cause::Command)
            }
        }
    }

    async fn switch(
        &mut self,
        old: Option<&Run>,
        to: &Target,
        answer: Responder<Switched>,
    ) -> Option<Next> {
        let before = self.harness.phase();
        let (run, switched) = match self.try_switch(old, to).await {
            Ok(done) => done,
            Err(error) => {
                tracing::warn!("did not switch to {}: {}", to.harness, error.message);
                self.harness.enter(before);
                answer.send(Err(error)).ok();
                return None;
            }
        };
        if let Some(old) = old {
            old.plugin.end().await;
        }
        tracing::info!("switched from {} to {}", switched.from, switched.to);
        self.policy.reset();
        self.harness.enter(Phase::Ready(Arc::clone(&run)));
        answer.send(Ok(switched)).ok();
        Some(Next::Attend(run))
    }

    async fn sleep(&mut self, run: &Run) -> Option<Next> {
        // A message may have come since the order was given.
        if !run.is_idle(Duration::ZERO) || self.queue.is_busy() {
            return None;
        }
        tracing::info!("asleep");
        self.harness.enter(Phase::Asleep);
        self.retire(run).await;
        self.policy.reset();
        Some(Next::Wait(None))
    }

    async fn retire(&self, run: &Run) {
        // Running turns end first: by themselves, with the harness, or by being cancelled.
        drop(self.harness.leases.exclusive().await);
        run.plugin.end().await;
    }

    async fn retry(&mut self, error: Report) -> Next {
        let Some(delay) = self.policy.quick_delay() else {
            return Next::Fail(error);
        };
        tracing::warn!("{}; restarting in {delay:?}", error.message);
        self.harness.enter_restart(error);
        self.harness
            .stopping
            .run_until_cancelled(sleep(delay))
            .await;
        Next::Start(Cause::Recovery)
    }

    fn fail(&mut self, error: Report) -> Next {
        let delay = self.policy.slow_delay();
        let error = self.outbound.storage.explain(error);
        tracing::error!(
            "the agent has failed: {}; next try in {delay:?}",
            error.message
        );
        if self.policy.went_down() {
            self.outbound.notify_owner(&format!(
                "The agent has failed: {}\n\nLink keeps trying to start it. To try now, send any \
                 message, or /restart.",
                error.message
            ));
        }
        self.harness.enter(Phase::Failed {
            error: error.clone(),
            tried: self.last_start.0,
        });
        Next::Wait(Some(Pause {
            error,
            until: Instant::now() + delay,
            last_edit: self.launcher.agent.last_edit(),
        }))
    }
}
