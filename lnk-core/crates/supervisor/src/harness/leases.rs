//! Who is using the harness: any number of turns, or one task that needs it to itself.

use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Usage {
    Turns(usize),
    Exclusive,
}

pub struct Leases(watch::Sender<Usage>);

/// Given back when it is dropped.
pub struct Lease<'a>(&'a Leases);

impl Default for Leases {
    fn default() -> Self {
        Self(watch::Sender::new(Usage::Turns(0)))
    }
}

impl Leases {
    pub async fn shared(&self) -> Lease<'_> {
        self.wait_for(|| {
            self.take(|usage| match usage {
                Usage::Turns(turns) => Some(Usage::Turns(turns + 1)),
                Usage::Exclusive => None,
            })
        })
        .await
    }

    /// Waiting for it holds up no new turn, or every chat would wait behind one long turn.
    pub async fn exclusive(&self) -> Lease<'_> {
        self.wait_for(|| self.try_exclusive()).await
    }

    pub fn try_exclusive(&self) -> Option<Lease<'_>> {
        self.take(|usage| (usage == Usage::Turns(0)).then_some(Usage::Exclusive))
    }

    fn take(&self, next: impl FnOnce(Usage) -> Option<Usage>) -> Option<Lease<'_>> {
        let change = |usage: &mut Usage| next(*usage).map(|next| *usage = next).is_some();
        self.0.send_if_modified(change).then(|| Lease(self))
    }

    async fn wait_for<'a>(&self, attempt: impl Fn() -> Option<Lease<'a>>) -> Lease<'a> {
        let mut changes = self.0.subscribe();
        loop {
            if let Some(lease) = attempt() {
                return lease;
            }
            changes.changed().await.ok();
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|usage| {
            *usage = match *usage {
                Usage::Turns(turns) => Usage::Turns(turns - 1),
                Usage::Exclusive => Usage::Turns(0),
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::poll;

    use super::*;

    #[tokio::test]
    async fn a_switch_waits_for_the_last_turn_and_then_keeps_turns_out() {
        let leases = Leases::default();
        let first = leases.shared().await;
        let mut switch = pin!(leases.exclusive());
        assert!(poll!(&mut switch).is_pending());
        let second = leases.shared().await;
        drop(first);
        assert!(poll!(&mut switch).is_pending());
        drop(second);
        let alone = switch.await;

        let mut third = pin!(leases.shared());
        assert!(poll!(&mut third).is_pending() && leases.try_exclusive().is_none());
        drop(alone);
        drop(third.await);
        assert!(leases.try_exclusive().is_some());
    }
}
