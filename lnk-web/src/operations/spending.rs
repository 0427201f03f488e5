//! The page Spending.

use lnk_core::{Context, settings, usage};
use serde::Deserialize;
use serde_json::json;

use crate::call::{Operations, Outcome};
use crate::refusal::AtField;

#[derive(Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
pub enum Operation {
    Summary { days: u8 },
    SetLimit { limit: Limit, value: String },
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    DailyUsd,
    DailyTokens,
    CallsPerTurn,
}

impl Operations for Operation {
    async fn run(self, context: Context<'_>) -> Outcome {
        Ok(match self {
            Self::Summary { days } => json!(usage::summary(context, days.into())?),
            Self::SetLimit { limit, value } => {
                let key = match limit {
                    Limit::DailyUsd => "budget.daily_usd",
                    Limit::DailyTokens => "budget.daily_tokens",
                    Limit::CallsPerTurn => "budget.calls_per_turn",
                };
                settings::set(context, key, value.trim())
                    .await
                    .at("value")?
            }
        })
    }
}
