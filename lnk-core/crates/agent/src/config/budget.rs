//! The `[budget]` table.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::config::Usd;

/// `[budget]` in `agent.toml`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table, with keys such as budget.daily_usd"
)]
pub struct Budget {
    pub daily_usd: Usd,
    /// For hosted models that have no price.
    pub daily_tokens: u64,
    /// Also for the calls that no turn makes, in an hour.
    pub calls_per_turn: NonZeroU32,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            daily_usd: Usd::near(10.0),
            daily_tokens: 5_000_000,
            calls_per_turn: const { NonZeroU32::new(100).expect("it is not zero") },
        }
    }
}
