//! How long to wait before a failed call is sent again, and when to give up.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::refusal::{Kind, Refusal};

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_OWN_WAIT: Duration = Duration::from_secs(30);
/// All the waits of one call.
const LONGEST_TOTAL: Duration = Duration::from_secs(180);
const BUSY_RETRIES: u32 = 10;
/// About fifteen seconds. Whoever has no network, or a server that fails, should learn of it soon.
const BRIEF_RETRIES: u32 = 5;
/// All the waits of a call that another model can take.
const TOTAL_BEFORE_FALLBACK: Duration = Duration::from_secs(10);
const RETRIES_BEFORE_FALLBACK: u32 = 2;

/// How long a model is waited for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    Full,
    /// Another model can take the call.
    Brief,
    /// Another can, and this one failed last time too.
    None,
}

pub struct Backoff {
    patience: Patience,
    own_waits: ExponentialBackoff,
    is_local: bool,
    retries: u32,
    was_interrupted: bool,
    waited: Duration,
}

impl Backoff {
    pub fn new(is_local: bool, patience: Patience) -> Self {
        let waits = ExponentialBuilder::new().with_min_delay(FIRST_WAIT);
        Self {
            own_waits: waits
                .with_max_delay(LONGEST_OWN_WAIT)
                .without_max_times()
                .build(),
            patience,
            is_local,
            retries: 0,
            was_interrupted: false,
            waited: Duration::ZERO,
        }
    }

    /// The wait before the next try, if there is to be one.
    pub fn after(&mut self, refusal: &Refusal) -> Option<Duration> {
        let may_retry = match refusal.kind {
            Kind::Busy if !self.is_local => self.retries < BUSY_RETRIES,
            Kind::Busy | Kind::Unreachable => self.retries < BRIEF_RETRIES,
            // Each such try is paid for.
            Kind::Interrupted => !std::mem::replace(&mut self.was_interrupted, true),
            Kind::Request | Kind::Permanent => false,
        };
        // Calls that were refused together should not come back together. backon's own jitter
        // would lengthen the waits.
        let jitter = rand::random_range(0.75..=1.0);
        let own = self.own_waits.next()?.mul_f64(jitter);
        let wait = refusal.retry_after.unwrap_or(own);
        self.retries += 1;
        self.waited = self.waited.saturating_add(wait);
        let is_patient = match self.patience {
            Patience::Full => self.waited <= LONGEST_TOTAL,
            Patience::Brief if refusal.kind == Kind::Interrupted => false,
            Patience::Brief => {
                self.retries <= RETRIES_BEFORE_FALLBACK && self.waited <= TOTAL_BEFORE_FALLBACK
            }
            Patience::None => false,
        };
        (may_retry && is_patient).then_some(wait)
    }

    /// All the waits that it has given.
    pub fn waited(&self) -> Duration {
        self.waited
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(kind: Kind, retry_after: Option<u64>) -> u64 {
        let mut refusal = Refusal::new(kind, String::new());
        refusal.retry_after = retry_after.map(Duration::from_secs);
        let mut backoff = Backoff::new(false, Patience::Full);
        let waits = std::iter::from_fn(|| backoff.after(&refusal));
        waits.sum::<Duration>().as_secs()
    }

    #[test]
    fn a_busy_provider_gets_minutes_and_an_absent_one_seconds() {
        assert!((100..=180).contains(&total(Kind::Busy, None)));
        assert!((10..=20).contains(&total(Kind::Unreachable, None)));
        assert_eq!(total(Kind::Busy, Some(60)), 180);
        assert_eq!(total(Kind::Busy, Some(u64::MAX)), 0);
        assert_eq!(total(Kind::Interrupted, Some(7)), 7);
    }
}
