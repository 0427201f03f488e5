//! What the supervisor does as time passes: takes up edits to `agent.toml`, runs schedules, and
//! lets an idle harness sleep. It goes by the wall clock, which a suspended machine jumps.

use std::sync::Arc;
use std::time::Duration;

use lnk_agent::config::Config;
use lnk_agent::{Published, notices};
use tokio::time::sleep;

use super::keeper::Order;
use super::{Phase, Supervisor};

const TICK: Duration = Duration::from_secs(1);
/// How long before a schedule's time a harness is to be awake.
const LEAD: Duration = Duration::from_secs(90);

impl Supervisor {
    pub async fn keep_time(self: Arc<Self>) {
        let (mut in_force, mut told) = (self.settings.current(), None);
        let (mut records, mut is_failing) = (self.schedule_records(), false);
        while !self.stopping.is_cancelled() {
            let Published { config, fault } = self.settings.published();
            if let Some(fault) = fault.as_ref().filter(|_| fault != told) {
                self.notify_owner(&format!("The agent keeps its old settings: {fault}"));
            }
            if !Arc::ptr_eq(&config, &in_force) {
                self.take_up_settings();
            }
            (in_force, told) = (config, fault);
            for notice in notices::take(&self.agent) {
                self.notify_owner(&notice);
            }

            let next = self.run_schedules(&in_force, &mut records);
            if let (Err(error), false) = (&next, is_failing) {
                let cause = self.storage.explain(error.clone());
                tracing::error!("schedules: {}", cause.message);
                self.notify_owner(&format!("The schedules are held up: {cause}"));
            }
            is_failing = next.is_err();
            self.sleep_or_wake(
                &in_force,
                next.unwrap_or_default().is_some_and(|next| next <= LEAD),
            );
            self.stopping.run_until_cancelled(sleep(TICK)).await;
        }
    }

    fn take_up_settings(self: &Arc<Self>) {
        self.refresh_connections();
        let supervisor = Arc::clone(self);
        tokio::spawn(async move {
            // One that sleeps reads its settings when it wakes; one that has failed watches them.
            if let Phase::Ready(_) = supervisor.settled(|_| {}).await
                && let Err(error) = supervisor.order(Order::Refresh).await
            {
                tracing::warn!("the harness keeps its old settings: {}", error.message);
            }
        });
    }

    fn sleep_or_wake(&self, config: &Config, is_needed_soon: bool) {
        match self.phase() {
            Phase::Asleep if is_needed_soon || config.sleep_after.is_none() => self.wake(),
            Phase::Ready(run) if run.has_lost_tmp_folder() => drop(
                self.orders
                    .send(Order::Restart(tokio::sync::oneshot::channel().0)),
            ),
            Phase::Ready(run)
                if !is_needed_soon
                    && config
                        .sleep_after
                        .is_some_and(|span| self.is_idle(&run, span.0)) =>
            {
                self.orders.send(Order::Sleep).ok();
            }
            _ => {}
        }
    }
}
