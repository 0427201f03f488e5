//! Choosing how long Claude's cache is to last, from the pauses that a chat has had.

use jiff::{SignedDuration, Timestamp};

/// How many of a chat's latest messages count.
pub const MESSAGES: u32 = 40;
/// A chat that ends sooner would never earn back the dearer write.
const LEAST_PAUSES: usize = 3;
/// Prices, as shares of the price of uncached input.
const READ: f64 = 0.1;
const SHORT: Lifetime = Lifetime {
    lasts: SignedDuration::from_mins(5),
    write: 1.25,
};
const LONG: Lifetime = Lifetime {
    lasts: SignedDuration::from_hours(1),
    write: 2.0,
};
/// What a turn adds to its chat's prompt, roughly, as a share of it.
const GROWTH: f64 = 0.03;

struct Lifetime {
    lasts: SignedDuration,
    write: f64,
}

impl Lifetime {
    /// What the chat would have cost, in prompts.
    fn cost(&self, times: &[Timestamp]) -> f64 {
        let turn = |pair: &[Timestamp]| match pair[1].duration_since(pair[0]) < self.lasts {
            true => READ + GROWTH * self.write,
            false => self.write,
        };
        self.write + times.windows(2).map(turn).sum::<f64>()
    }
}

/// Whether the one-hour cache would have been the cheaper for messages at these `times`, in order.
pub fn suits_an_hour(times: &[Timestamp]) -> bool {
    times.len() > LEAST_PAUSES && LONG.cost(times) < SHORT.cost(times)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hour_is_chosen_only_where_pauses_outlast_five_minutes_but_not_the_hour() {
        for (minutes, is_long) in [
            (&[0, 20, 21, 50][..], true),
            (&[0, 20, 40], false),
            (&[0, 1, 2, 3, 4], false),
            (&[0, 1440, 2880, 4320], false),
            (&[0, 10, 200, 400, 401], false),
        ] {
            let time = |minutes: &i64| Timestamp::from_second(minutes * 60).unwrap();
            let times = Vec::from_iter(minutes.iter().map(time));
            assert_eq!(suits_an_hour(&times), is_long, "{minutes:?}");
        }
    }
}
