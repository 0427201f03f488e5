//! What the supervisor does as time passes: takes up edits to `agent.toml`, runs schedules, lets
//! an idle harness sleep, and trims the heap. It goes by the wall clock, which a suspended machine jumps.

use std::sync::Arc;
use std::time::Duration;

use lnk_agent::config::Config;
use lnk_agent::sync::Shared;
use lnk_agent::{Agent, Published, Report, Settings, notices};
use lnk_tools::browser::Browser;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::folder_watch::FolderWatch;
use crate::harness::{HarnessHandle, Order, Phase};
use crate::heap;
use crate::inbound::Inbound;
use crate::outbound::Outbound;
use crate::queue::TurnQueue;
use crate::scheduler::Scheduler;

const TICK: Duration = Duration::from_secs(1);
/// How long before a schedule's time a harness is to be awake.
const LEAD: Duration = Duration::from_secs(90);
/// What a turn or a harness leaves behind is freed a moment after it, so this is done again and again.
const TICKS_A_TRIM: usize = 5;
const KEEPS_SETTINGS: &str = "The agent keeps its old settings";

pub struct Ticker {
    pub agent: Agent,
    pub settings: Settings,
    pub folder: Arc<FolderWatch>,
    pub harness: Arc<HarnessHandle>,
    pub queue: Arc<TurnQueue>,
    pub outbound: Arc<Outbound>,
    pub scheduler: Arc<Scheduler>,
    pub inbound: Arc<Inbound>,
    pub browser: Arc<Browser>,
}

impl Ticker {
    /// Edits count from this call on, though its future may begin later.
    pub fn run(self) -> impl Future<Output = ()> {
        let config = self.settings.current();
        self.tick_from(Published {
            config,
            fault: None,
        })
    }

    async fn tick_from(self, mut seen: Published) {
        let (mut records, mut is_failing) = (self.scheduler.records(), false);
        let told = Arc::new(Shared::new(None));
        let mut taking_up = None;
        for tick in (0_usize..).take_while(|_| self.folder.may_go_on()) {
            let (was_saved, new_fault) = observe(&mut seen, self.settings.published());
            if let Some(fault) = new_fault {
                notify(&self.outbound, KEEPS_SETTINGS, &fault);
            }
            if was_saved {
                taking_up = Some(self.take_up_settings(Arc::clone(&told)));
            }
            for notice in notices::take(&self.agent.private()) {
                self.outbound.notify_owner(&notice);
            }

            let next = self.scheduler.run_due(&seen.config, &mut records);
            if let (Err(error), false) = (&next, is_failing) {
                let cause = self.outbound.storage.explain(error.clone());
                tracing::error!("schedules: {}", cause.message);
                notify(&self.outbound, "The schedules are held up", &cause);
            }
            is_failing = next.is_err();
            let is_needed_soon = next.unwrap_or_default().is_some_and(|next| next <= LEAD);
            // An order to take up settings would wake a harness that had just been sent to sleep.
            if taking_up.as_ref().is_none_or(JoinHandle::is_finished) {
                self.sleep_or_wake(&seen.config, is_needed_soon);
            }
            if tick.is_multiple_of(TICKS_A_TRIM) && !self.queue.is_busy() {
                heap::trim();
            }
            self.harness.stopping.run_until_cancelled(sleep(TICK)).await;
        }
    }

    /// `told` is why the last save was not taken up, which the owner already knows.
    fn take_up_settings(&self, told: Arc<Shared<Option<Report>>>) -> JoinHandle<()> {
        self.inbound.refresh_connections();
        let (harness, outbound) = (Arc::clone(&self.harness), Arc::clone(&self.outbound));
        tokio::spawn(async move {
            // One that sleeps reads its settings when it wakes; one that has failed watches them.
            let Phase::Ready(_) = harness.settled(drop).await else {
                return;
            };
            let fault = harness.order(Order::Refresh).await.err();
            let before = std::mem::replace(&mut *told.lock(), fault.clone());
            if let Some(fault) = fault {
                tracing::warn!("the harness keeps its old settings: {}", fault.message);
                if before.as_ref() != Some(&fault) && !harness.stopping.is_cancelled() {
                    notify(&outbound, KEEPS_SETTINGS, &fault);
                }
            }
        })
    }

    fn sleep_or_wake(&self, config: &Config, is_needed_soon: bool) {
        let sleep_after = config.sleep_after.filter(|_| !is_needed_soon);
        match (self.harness.phase(), sleep_after) {
            (Phase::Asleep, None) => self.harness.wake(),
            (Phase::Ready(run), _) if run.has_lost_tmp_folder() => {
                drop(self.harness.order(Order::Restart));
            }
            (Phase::Ready(run), Some(span)) if !self.queue.is_busy() && run.is_idle(span.0) => {
                self.harness.send(Order::Sleep);
                let browser = Arc::clone(&self.browser);
                tokio::spawn(async move { browser.close().await });
            }
            _ => {}
        }
    }
}

fn notify(outbound: &Outbound, news: &str, cause: &Report) {
    let cause = outbound.worded(cause);
    outbound.notify_owner(&format!("{news}: {cause}"));
}

/// Returns whether good settings have been saved since `seen`, and a fault that is news.
fn observe(seen: &mut Published, now: Published) -> (bool, Option<Report>) {
    let before = std::mem::replace(seen, now);
    let new_fault = seen.fault.clone().filter(|_| seen.fault != before.fault);
    (!Arc::ptr_eq(&seen.config, &before.config), new_fault)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_told_once_and_every_good_save_is_taken_up() {
        let [old, saved] = [(); 2].map(|()| Arc::new(toml::from_str::<Config>("").unwrap()));
        let published = |config: &Arc<Config>, fault: Option<&str>| Published {
            config: Arc::clone(config),
            fault: fault.map(Report::new),
        };
        let mut seen = published(&old, None);
        for (config, fault, was_saved, told) in [
            (&old, None, false, None),
            (&old, Some("typo"), false, Some("typo")),
            (&old, Some("typo"), false, None),
            (&old, Some("another"), false, Some("another")),
            // Equal to the old, but a key or a token may have changed with it.
            (&saved, None, true, None),
            (&saved, Some("another"), false, Some("another")),
        ] {
            let observed = observe(&mut seen, published(config, fault));
            assert_eq!(observed, (was_saved, told.map(Report::new)));
        }
    }
}
