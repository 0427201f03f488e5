//! What the agent's model calls have cost.

use std::collections::HashMap;

use jiff::ToSpan;
use jiff::civil::Date;
use lnk_agent::config::Budget;
use lnk_models::spend::{Entry, Grouping, Ledger, Total, describe_budget};
use serde::Serialize;

use crate::{Cause, Context};

#[derive(Serialize)]
pub struct Summary {
    /// Every day, with or without calls.
    pub days: Vec<Group>,
    pub chats: Vec<Group>,
    pub models: Vec<Group>,
    pub total: Total,
    pub budget: Budget,
    pub prices_date: Date,
    #[serde(skip)]
    pub since: Date,
    #[serde(skip)]
    pub budget_in_words: String,
}

#[derive(Debug, Serialize)]
pub struct Group {
    #[serde(flatten)]
    pub total: Total,
    #[serde(flatten)]
    key: Key,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "lowercase")]
enum Key {
    Day(String),
    Chat(String),
    Model(String),
}

impl Group {
    pub fn name(&self) -> &str {
        let (Key::Day(name) | Key::Chat(name) | Key::Model(name)) = &self.key;
        name
    }
}

/// The totals of the last `days`, today included.
pub fn summary(context: Context<'_>, days: u16) -> Result<Summary, Cause> {
    let agent = context.agent()?;
    let (config, ledger) = (agent.config()?, Ledger::open(&agent)?);
    let since = first_day(&ledger, days)?;
    let mut spent = HashMap::<_, _>::from_iter(ledger.totals(since, Grouping::Day)?);
    let days = since.series(1.day()).take(days.into()).map(|day| Group {
        total: spent.remove(&day.to_string()).unwrap_or_default(),
        key: Key::Day(day.to_string()),
    });
    let groups = |by, key: fn(String) -> Key| {
        let group = |(name, total)| Group {
            total,
            key: key(name),
        };
        let totals = ledger.totals(since, by);
        totals.map(|totals| totals.into_iter().map(group).collect())
    };
    Ok(Summary {
        days: days.collect(),
        chats: groups(Grouping::Chat, Key::Chat)?,
        models: groups(Grouping::Model, Key::Model)?,
        total: ledger.total(since)?,
        budget: config.budget,
        prices_date: lnk_models::catalog::date(),
        since,
        budget_in_words: describe_budget(context.layout, &agent, &config),
    })
}

/// Every call of the last `days`, today included.
pub fn calls(context: Context<'_>, days: u16) -> Result<Vec<Entry>, Cause> {
    let ledger = Ledger::open(&context.agent()?)?;
    Ok(ledger.entries(first_day(&ledger, days)?)?)
}

fn first_day(ledger: &Ledger, days: u16) -> Result<Date, Cause> {
    let earlier = i32::from(days.saturating_sub(1)).days();
    Ok(ledger.today()?.date.saturating_sub(earlier))
}
