//! When a harness that has failed is started again, and what its owner is told of that.

use std::time::Duration;

/// The waits before the first restarts, which messages sit out.
const QUICK: [Duration; 4] = [
    Duration::from_millis(500),
    Duration::from_secs(1),
    Duration::from_secs(2),
    Duration::from_secs(4),
];
/// After those the agent has failed. The waits then double from the first of these to the second.
const FIRST_SLOW: Duration = Duration::from_secs(10);
const LONGEST_SLOW: Duration = Duration::from_secs(300);
/// A harness that answered for this long starts the waits afresh.
const STEADY: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct RestartPolicy {
    quick_restarts: usize,
    /// The last of the slow waits, once they have begun.
    slow: Option<Duration>,
    told: Told,
}

/// What the owner was last told.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum Told {
    #[default]
    Nothing,
    Down,
    Back,
    /// Down again so soon that further news would only be noise.
    Relapsed,
}

impl RestartPolicy {
    /// The wait before the next quick restart, unless they are used up.
    pub fn quick_delay(&mut self) -> Option<Duration> {
        let delay = QUICK
            .get(self.quick_restarts)
            .filter(|_| self.slow.is_none())?;
        self.quick_restarts += 1;
        Some(*delay)
    }

    /// The wait before the next try of an agent that has failed. There is always one.
    pub fn slow_delay(&mut self) -> Duration {
        let next = self.slow.map(|last| (last * 2).min(LONGEST_SLOW));
        *self.slow.insert(next.unwrap_or(FIRST_SLOW))
    }

    /// Notes that the agent has failed, and returns whether that is news to the owner.
    pub fn went_down(&mut self) -> bool {
        self.told = match self.told {
            Told::Nothing => Told::Down,
            Told::Back => Told::Relapsed,
            Told::Down | Told::Relapsed => return false,
        };
        true
    }

    /// Notes that the agent answers, and returns whether that is news to the owner.
    pub fn came_up(&mut self) -> bool {
        let is_news = self.told == Told::Down;
        if is_news {
            self.told = Told::Back;
        }
        is_news
    }

    /// Notes how long a harness answered before it ended.
    pub fn ran_for(&mut self, span: Duration) {
        if span >= STEADY {
            *self = Self::default();
        }
    }

    /// For a start that the owner has asked for, whose result is news again.
    pub fn reset(&mut self) {
        let told = match self.told {
            Told::Down | Told::Relapsed => Told::Down,
            Told::Nothing | Told::Back => Told::Nothing,
        };
        *self = Self {
            told,
            ..Self::default()
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_slows_down_but_never_gives_up() {
        let mut policy = RestartPolicy::default();
        assert_eq!(
            Vec::from_iter(std::iter::from_fn(|| policy.quick_delay())),
            QUICK
        );
        assert_eq!(
            [(); 7].map(|()| policy.slow_delay().as_secs()),
            [10, 20, 40, 80, 160, 300, 300]
        );
        policy.ran_for(STEADY / 2);
        assert_eq!(policy.quick_delay(), None);
        policy.ran_for(STEADY);
        assert_eq!(policy.quick_delay(), Some(QUICK[0]));
    }

    #[test]
    fn a_harness_that_comes_and_goes_is_news_three_times() {
        let mut policy = RestartPolicy::default();
        assert!(!policy.came_up());
        let news = [(); 3].map(|()| [policy.went_down(), policy.went_down(), policy.came_up()]);
        assert_eq!(
            news,
            [[true, false, true], [true, false, false], [false; 3]]
        );
        policy.reset();
        assert!(policy.came_up());
    }
}
