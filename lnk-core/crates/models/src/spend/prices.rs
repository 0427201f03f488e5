//! What tokens cost. `scripts/prices.py` makes the table from pydantic's genai-prices, whose
//! license is in `prices.LICENSE`.

use std::sync::LazyLock;

use jiff::civil::Date;
use lnk_agent::config::Usd;
use lnk_agent::model::Provider;
use regex::Regex;
use serde::Deserialize;

use super::Usage;

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    serde_json::from_str(include_str!("prices.json")).expect("the table is valid")
});
static SNAPSHOT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"-(latest|[0-9]{8}|[0-9]{4}-[0-9]{2}-[0-9]{2})$").expect("the pattern is valid")
});

#[derive(Deserialize)]
struct Table {
    date: Date,
    models: Vec<Price>,
}

/// In the table, this and [`Tier`] are lists of their fields in order.
#[derive(Deserialize)]
pub struct Price {
    provider: String,
    names: Vec<String>,
    /// The most that the model can read in one call.
    pub window: Option<u64>,
    /// From the cheapest up.
    tiers: Vec<Tier>,
}

/// Dollars for a million tokens, in a call that reads more than `above` of them.
#[derive(Clone, Copy, Default, Deserialize)]
struct Tier {
    above: u64,
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
    cache_write_hour: f64,
}

pub fn date() -> Date {
    TABLE.date
}

impl Price {
    pub fn of(provider: Provider, id: &str) -> Option<&'static Self> {
        let (provider, id) = (provider.to_string(), id.to_lowercase());
        let named = |name: &str| {
            let mut prices = TABLE.models.iter().filter(|it| it.provider == provider);
            prices.find(|price| price.names.iter().any(|known| known == name))
        };
        named(&id).or_else(|| named(&SNAPSHOT.replace(&id, "")))
    }

    pub fn cost(&self, usage: &Usage) -> Usd {
        let tier = self.tier(usage.read());
        let hour = usage.cache_write_hour.min(usage.cache_write);
        charge([
            (usage.input, tier.input),
            (usage.output, tier.output),
            (usage.cache_read, tier.cache_read),
            (usage.cache_write - hour, tier.cache_write),
            (hour, tier.cache_write_hour),
        ])
    }

    /// The most that reading `tokens` can cost, and then each token of the answer.
    pub fn at_worst(&self, tokens: u64, caches_for_an_hour: bool) -> (Usd, Usd) {
        let tier = self.tier(tokens);
        let write = if caches_for_an_hour {
            tier.cache_write_hour
        } else {
            tier.cache_write
        };
        let reading = charge([(tokens, tier.input.max(write))]);
        (reading, charge([(1, tier.output)]))
    }

    fn tier(&self, tokens: u64) -> Tier {
        let reached = self.tiers.iter().rfind(|tier| tokens > tier.above);
        reached.or(self.tiers.first()).copied().unwrap_or_default()
    }
}

fn charge<const N: usize>(items: [(u64, f64); N]) -> Usd {
    let millionths = items.map(|(tokens, rate)| tokens as f64 * rate);
    Usd::near(millionths.iter().sum::<f64>() / 1e6)
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn default_models_and_their_snapshots_have_a_price_and_strangers_have_none() {
        for provider in Provider::iter() {
            let id = provider.profile().default_model;
            assert!(Price::of(provider, &format!("{id}-20991231")).is_some());
            assert!(Price::of(provider, &format!("{id}-ultra")).is_none());
        }
    }

    #[test]
    fn a_long_prompt_is_charged_at_its_tier_and_never_above_the_bound() {
        let row = r#"["p", [], null, [[0, 2, 10, 0.2, 2.5, 4], [1000, 4, 15, 0.4, 5, 8]]]"#;
        let price: Price = serde_json::from_str(row).unwrap();
        let usage = |input| Usage {
            input,
            output: 10,
            cache_read: 500,
            cache_write: 300,
            cache_write_hour: 100,
            billed: None,
        };
        assert_eq!(price.cost(&usage(200)), Usd::near(0.001_5));
        assert_eq!(price.cost(&usage(201)), Usd::near(0.002_954));
        let worst = (Usd::near(0.008_008), Usd::near(0.000_015));
        assert_eq!(price.at_worst(1001, true), worst);
    }
}
