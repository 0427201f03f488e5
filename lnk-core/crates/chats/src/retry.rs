//! When a failed request to a service is made again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::sleep;

use crate::error::{Fault, Result};

pub const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const TRIES: usize = 5;

/// Waits that double, unless the service names one.
pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        let waits = ExponentialBuilder::new().with_min_delay(FIRST_WAIT);
        Self(
            waits
                .with_max_delay(LONGEST_WAIT)
                .without_max_times()
                .build(),
        )
    }
}

impl Backoff {
    pub fn after(&mut self, fault: &Fault) -> Duration {
        match fault {
            Fault::RateLimit(wait) => *wait,
            _ => self.0.next().unwrap_or(LONGEST_WAIT),
        }
    }
}

/// Tries a few times, for a request that is not stored and so cannot wait in the outbox.
pub async fn with_retries<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let mut backoff = Backoff::default();
    for _ in 1..TRIES {
        let wait = match attempt().await {
            Err(fault @ (Fault::Passing(_) | Fault::RateLimit(_))) => backoff.after(&fault),
            settled => return settled,
        };
        sleep(wait).await;
    }
    attempt().await
}

/// Makes a request, waiting out rate limits.
pub async fn past_rate_limits<T, F: Future<Output = Result<T>>>(
    request: impl Fn() -> F,
) -> Result<T> {
    loop {
        match request().await {
            Err(Fault::RateLimit(wait)) => sleep(wait).await,
            outcome => return outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_a_minute_and_a_rate_limit_does_not_count() {
        let (mut backoff, outage) = (Backoff::default(), Fault::passing("away"));
        assert_eq!(
            backoff.after(&Fault::RateLimit(LONGEST_WAIT * 2)),
            LONGEST_WAIT * 2
        );
        let waits = [(); 9].map(|()| backoff.after(&outage).as_millis());
        assert_eq!(
            waits,
            [500, 1000, 2000, 4000, 8000, 16_000, 32_000, 60_000, 60_000]
        );
    }
}
