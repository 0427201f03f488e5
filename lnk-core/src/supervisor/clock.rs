//! What the supervisor does as time passes: takes up edits to `agent.toml`, runs schedules, and
//! lets an idle harness sleep. It goes by the wall clock, which a suspended machine jumps.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::keeper::Order;
use super::{Phase, Supervisor};
use crate::agent::Config;

const TICK: Duration = Duration::from_secs(1);
/// How long before a schedule's time a harness is to be awake.
const LEAD: Duration = Duration::from_secs(90);

impl Supervisor {
    pub async fn keep_time(self: Arc<Self>) {
        let (mut stamp, mut config) = (self.settings_stamp(), self.agent.config().ok());
        let mut last_error = None;
        while !self.stopping.is_cancelled() {
            if self.settings_stamp() != stamp {
                stamp = self.settings_stamp();
                config = self.take_up_settings().or(config);
            }
            if let Some(config) = &config {
                let next = self.run_schedules(config);
                let error = next.as_ref().err().map(|error| error.message.clone());
                if let Some(message) = error.as_ref().filter(|_| error != last_error) {
                    tracing::error!("schedules: {message}");
                }
                last_error = error;
                self.sleep_or_wake(
                    config,
                    next.unwrap_or_default().is_some_and(|next| next <= LEAD),
                );
            }
            self.stopping.run_until_cancelled(sleep(TICK)).await;
        }
    }

    fn settings_stamp(&self) -> Option<(u64, i64, i64)> {
        let file = self.agent.config_file().path().metadata().ok()?;
        Some((file.ino(), file.mtime(), file.mtime_nsec()))
    }

    fn take_up_settings(self: &Arc<Self>) -> Option<Config> {
        let config = self.agent.config().inspect_err(|error| {
            self.notify_owner(&format!(
                "The agent keeps its old settings: {}",
                link_plugin::describe(error)
            ));
        });
        let config = config.ok()?;
        self.refresh_connections();
        let supervisor = Arc::clone(self);
        tokio::spawn(async move {
            // One that sleeps or has failed reads its settings when it next starts.
            if let Phase::Ready(_) = supervisor.settled(|_| {}).await
                && let Err(error) = supervisor.order(Order::Refresh).await
            {
                tracing::warn!("the harness keeps its old settings: {}", error.message);
            }
        });
        Some(config)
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
