//! The harness as the other parts see it: its phase, leases on it, and orders for its manager.

mod leases;
mod phase;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use lnk_agent::Report;
use lnk_harness::switch::Switched;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::leases::{Lease, Leases};
pub use self::phase::{NotReady, Phase, Step};
use crate::events::Events;
use crate::protocol::Target;
use crate::run::Run;

pub type Responder<T> = oneshot::Sender<Result<T, Report>>;

/// Each is answered once the phase shows its effect.
pub enum Order {
    /// Restart if the settings or keys have changed, or the agent has failed.
    Refresh(Responder<()>),
    Restart(Responder<()>),
    Switch(Target, Responder<Switched>),
    Sleep,
    /// Start a harness that sleeps or has failed.
    Wake,
}

/// While it is held, the harness is not replaced and Link writes none of its files.
pub struct TurnLease<'a> {
    pub run: Arc<Run>,
    _lease: Lease<'a>,
}

pub struct HarnessHandle {
    pub leases: Leases,
    pub stopping: CancellationToken,
    phase: watch::Sender<Phase>,
    orders: mpsc::UnboundedSender<Order>,
    restarts: AtomicU32,
    events: Events,
}

impl HarnessHandle {
    /// Also returns the manager's end.
    pub fn new(events: &Events) -> (Arc<Self>, mpsc::UnboundedReceiver<Order>) {
        let (phase, (orders, received)) =
            (Phase::Starting(Step::Planning), mpsc::unbounded_channel());
        events.publish(phase.event());
        let handle = Self {
            leases: Leases::default(),
            stopping: CancellationToken::new(),
            phase: watch::Sender::new(phase),
            orders,
            restarts: AtomicU32::default(),
            events: events.clone(),
        };
        (Arc::new(handle), received)
    }

    pub fn phase(&self) -> Phase {
        self.phase.borrow().clone()
    }

    pub fn enter(&self, phase: Phase) {
        self.change(|_| Some(phase));
    }

    /// Counts a restart that Link makes by itself.
    pub fn enter_restart(&self, cause: Report) {
        self.restarts.fetch_add(1, Ordering::Relaxed);
        self.enter(Phase::Restarting(cause));
    }

    pub fn restarts(&self) -> u32 {
        self.restarts.load(Ordering::Relaxed)
    }

    /// Has a harness that sleeps or has failed started now.
    pub fn wake(&self) {
        let is_woken = self.change(|phase| match phase {
            Phase::Asleep => Some(Phase::Starting(Step::Waking)),
            Phase::Failed { .. } => Some(Phase::Starting(Step::Retrying)),
            _ => None,
        });
        if is_woken {
            self.send(Order::Wake);
        }
    }

    /// Waits out a start or restart, showing its steps.
    pub async fn settled(&self, mut show: impl FnMut(String)) -> Phase {
        let mut phases = self.phase.subscribe();
        loop {
            let phase = phases.borrow_and_update().clone();
            match phase.step() {
                Some(step) => show(step),
                None => return phase,
            }
            phases.changed().await.ok();
        }
    }

    /// Fails unless the harness is ready. The manager leaves that phase before it waits for the
    /// leases, so no turn can begin on a harness that is being replaced.
    pub async fn lease(&self) -> Result<TurnLease<'_>, Report> {
        loop {
            let lease = self.leases.shared().await;
            let run = self.phase().run()?;
            if self.stopping.is_cancelled() {
                return Err(NotReady::Stopping.into());
            }
            if !run.plugin.has_ended() {
                return Ok(TurnLease { run, _lease: lease });
            }
            // The manager has yet to notice.
            drop(lease);
            let mut phases = self.phase.subscribe();
            phases.wait_for(|it| !it.is_ready_with(&run)).await.ok();
        }
    }

    pub fn send(&self, order: Order) {
        self.orders.send(order).ok();
    }

    /// Sends the order at once, whether or not its answer is awaited.
    pub fn order<T, Make: FnOnce(Responder<T>) -> Order>(
        &self,
        order: Make,
    ) -> impl Future<Output = Result<T, Report>> + use<T, Make> {
        let (responder, answer) = oneshot::channel();
        self.send(order(responder));
        async { answer.await.map_err(|_| NotReady::Stopping)? }
    }

    /// Returns once the harness runs on the settings as they now are.
    pub async fn refresh(&self) -> Result<(), Report> {
        // A start that is under way may have read the settings before they changed.
        if self.phase().step().is_some() {
            let (asked, is_retry) = (Instant::now(), self.restarts() > 0);
            let phase = self.settled(drop).await;
            // A try that Link had begun by itself may have missed what the caller has mended.
            if !is_retry || phase.failure_since(asked).is_some() {
                phase.run()?;
            }
        }
        self.order(Order::Refresh).await?;
        self.settled(drop).await.run().map(drop)
    }

    /// Gives `work` up when the agent is stopped.
    pub async fn unless_stopping<T>(
        &self,
        work: impl Future<Output = Result<T, Report>>,
    ) -> Result<T, Report> {
        let done = self.stopping.run_until_cancelled(work).await;
        done.ok_or(NotReady::Stopping)?
    }

    /// Publishes under the phase's lock, so that events come in the order of the phases.
    fn change(&self, next: impl FnOnce(&Phase) -> Option<Phase>) -> bool {
        self.phase.send_if_modified(|phase| {
            let next = next(phase).inspect(|next| _ = self.events.publish(next.event()));
            next.map(|next| *phase = next).is_some()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn two_messages_wake_a_sleeping_harness_once_and_get_no_lease_until_it_is_ready() {
        let (harness, mut orders) = HarnessHandle::new(&Events::default());
        harness.enter(Phase::Asleep);
        harness.wake();
        harness.wake();
        assert!(matches!(orders.try_recv(), Ok(Order::Wake)) && orders.is_empty());
        let refusal = harness.lease().await.err().unwrap();
        assert_eq!(refusal.message, "the agent is waking up");
        assert!(refusal.is_transient() && harness.leases.try_exclusive().is_some());
    }

    #[test]
    fn a_failure_counts_only_against_a_message_that_came_before_the_try() {
        let (error, tried) = (Report::from(NotReady::Asleep), Instant::now());
        let failed = Phase::Failed { error, tried };
        let later = tried + std::time::Duration::from_millis(1);
        assert!(failed.failure_since(tried).is_some() && failed.failure_since(later).is_none());
    }
}
