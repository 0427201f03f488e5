//! Dollars, counted exactly.

use std::fmt;

use serde::{Deserialize, Serialize};

const PARTS: f64 = 1e9;
const MOST: f64 = 1e6;

/// In billionths of a dollar, so that sums do not drift.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Usd(pub u64);

#[derive(Debug, thiserror::Error)]
#[error("an amount is a number of dollars from 0 to 1000000")]
pub struct BadAmount;

impl Usd {
    /// The amount in range that is nearest to `dollars`.
    pub fn near(dollars: f64) -> Self {
        Self((dollars.clamp(0.0, MOST) * PARTS).round() as u64)
    }
}

impl TryFrom<f64> for Usd {
    type Error = BadAmount;

    fn try_from(dollars: f64) -> Result<Self, BadAmount> {
        let in_range = (0.0..=MOST).contains(&dollars);
        in_range.then(|| Self::near(dollars)).ok_or(BadAmount)
    }
}

impl From<Usd> for f64 {
    fn from(amount: Usd) -> Self {
        amount.0 as f64 / PARTS
    }
}

impl fmt::Display for Usd {
    /// To the cent, unless it would then look like nothing.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = f64::from(*self);
        let places = if self.0 > 0 && dollars < 0.01 { 4 } else { 2 };
        write!(f, "${dollars:.places$}")
    }
}
