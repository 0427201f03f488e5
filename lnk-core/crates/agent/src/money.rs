//! Dollars, counted exactly.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};

const PARTS: f64 = 1e9;
const MOST: f64 = 1e6;

/// In billionths of a dollar, so that sums do not drift.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(into = "f64")]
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

/// The derived one would tell whoever typed `$5` of an `f64`.
impl<'de> Deserialize<'de> for Usd {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let dollars = f64::deserialize(deserializer).map_err(|_| BadAmount);
        dollars.and_then(Self::try_from).map_err(de::Error::custom)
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
