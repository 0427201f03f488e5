//! The deadline by which a running harness loses the access that its owner has taken away.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use lnk_agent::config::Config;
use lnk_agent::sync::Shared;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::Run;

/// How long running turns have to end by themselves.
const GRACE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_secs(1);

pub struct Revocation {
    /// What the run may be using, which grows as the network is opened without a restart. `None`
    /// once some of it has been taken away.
    granted: Shared<Option<Arc<Config>>>,
    /// Cancelled at the deadline.
    pub overdue: CancellationToken,
}

impl Revocation {
    pub fn new(granted: Config) -> Self {
        Self {
            granted: Shared::new(Some(Arc::new(granted))),
            overdue: CancellationToken::new(),
        }
    }

    /// Notes the settings in force, and returns whether the run has had anything taken away.
    pub fn observe(&self, config: Arc<Config>) -> bool {
        let mut granted = self.granted.lock();
        let is_kept = granted
            .as_ref()
            .is_some_and(|granted| !granted.grants_more_than(&config));
        *granted = is_kept.then_some(config);
        !is_kept
    }
}

impl Run {
    /// Does `work`, and meanwhile ends the harness if it outstays a revocation. Whatever waits
    /// for a harness goes through this, since a harness can make it wait for ever.
    pub async fn enforcing_revocation<T>(&self, work: impl Future<Output = T>) -> T {
        let enforce = async {
            while !self.revocation.observe(self.settings.current()) {
                sleep(POLL).await;
            }
            sleep(GRACE).await;
            tracing::warn!("ending the harness, which still has access that was taken away");
            self.revocation.overdue.cancel();
            self.plugin.end().await;
            std::future::pending::<Infallible>().await
        };
        tokio::select! {
            done = work => done,
            never = enforce => match never {},
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_granted_after_the_start_can_be_taken_away_too() {
        let config = |network| toml::from_str::<Config>(&format!("network = '{network}'")).unwrap();
        let revocation = Revocation::new(config("none"));
        let seen = ["none", "public", "none", "public"]
            .map(|network| revocation.observe(Arc::new(config(network))));
        assert_eq!(seen, [false, false, true, true]);
    }
}
