//! What model calls cost, and the budget that they cannot pass.

mod day;
mod demand;
mod ledger;
mod meter;
pub mod prices;
mod tariff;

use lnk_agent::config::{Config, Usd};
use lnk_agent::{Agent, Layout, Report, Settings};

pub(crate) use self::demand::{Demand, Input};
pub use self::ledger::{Entry, Grouping, Ledger, Total};
pub use self::meter::Meter;
pub(crate) use self::meter::Reservation;
pub use self::tariff::Tariff;

/// One sentence on the cap that holds for the agent's model.
pub fn describe_budget(layout: &Layout, agent: &Agent, config: &Config) -> String {
    let (budget, model) = (&config.budget, config.model.as_ref());
    let (dollars, tokens) = (budget.daily_usd, budget.daily_tokens);
    match model.map_or(Tariff::Free, |model| Tariff::of(layout, agent, model)) {
        Tariff::Priced(_) => format!("Its budget is {dollars} a day (budget.daily_usd)."),
        Tariff::Free => {
            format!("Its budget for hosted models is {dollars} a day (budget.daily_usd).")
        }
        Tariff::Unknown => format!(
            "Its budget is {dollars} a day, but Link knows no price for this model, so it is \
                 held to {tokens} tokens a day (budget.daily_tokens)."
        ),
    }
}

/// The tokens of one call. None is counted twice, `cache_write_hour` aside.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for an hour, which costs more.
    pub cache_write_hour: u64,
    /// What the provider itself says that the call cost.
    pub billed: Option<Usd>,
}

impl Usage {
    /// All that the model read.
    pub fn read(&self) -> u64 {
        self.input + self.cache_read + self.cache_write
    }
}

/// The reply to the owner's `/budget [AMOUNT]`, which shows or sets the daily budget.
pub fn budget_reply(layout: &Layout, agent: &Agent, settings: &Settings, amount: &str) -> String {
    let reply = || {
        let amount = amount.trim();
        if !amount.is_empty() {
            let dollars = amount.trim_start_matches('$').parse::<f64>().ok();
            let Some(dollars) = dollars.filter(|dollars| Usd::try_from(*dollars).is_ok()) else {
                return Ok("That is not an amount. Give dollars a day, as in /budget 20".into());
            };
            let file = agent.config_file();
            file.set("budget.daily_usd", &dollars.to_string())?;
        }
        let (config, ledger) = (settings.current(), Ledger::open(agent)?);
        let spent = ledger.spent(ledger.today()?.date)?;
        let cap = describe_budget(layout, agent, &config);
        Ok(format!("The agent has spent {} today. {cap}", spent.usd))
    };
    reply().unwrap_or_else(|report: Report| report.to_string())
}

#[cfg(test)]
mod tests {
    use lnk_agent::Name;

    use super::*;

    #[test]
    fn the_budget_command_shows_the_cap_and_sets_it_only_to_an_amount() {
        let scratch = tempfile::tempdir().unwrap();
        let layout = Layout {
            root: scratch.path().into(),
            user_home: Default::default(),
            store: Default::default(),
            secrets: Default::default(),
            executable: Default::default(),
        };
        let agent = Agent::named(&layout, &Name::default_agent());
        agent.create(&Name::default_harness(), None).unwrap();
        let settings = Settings::open(&agent).unwrap();
        for (amount, reply) in [
            ("", "$10.00 a day"),
            (" $2.50", "$2.50 a day"),
            ("-1", "not an amount"),
            ("NaN", "not an amount"),
            ("5 please", "not an amount"),
            ("", "$2.50 a day"),
            ("20", "$20.00 a day"),
        ] {
            let answer = budget_reply(&layout, &agent, &settings, amount);
            assert!(answer.contains(reply), "{amount}");
        }
    }
}
