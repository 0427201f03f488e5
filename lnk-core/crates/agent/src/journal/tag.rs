//! The id by which the relay knows a turn.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

/// The short id that a prompt carries to the relay. Random, so that no message can claim it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TurnTag(pub(crate) i64);

impl TurnTag {
    /// Every dry turn has this one, so that not even an interrupted one is ever paid for.
    pub const DRY: Self = Self(0);

    pub(crate) fn random() -> Self {
        Self(rand::random_range(1..1 << 48))
    }
}

impl FromStr for TurnTag {
    type Err = ParseIntError;

    fn from_str(hex: &str) -> Result<Self, ParseIntError> {
        i64::from_str_radix(hex, 16).map(Self)
    }
}

impl fmt::Display for TurnTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:012x}", self.0)
    }
}
