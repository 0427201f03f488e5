//! What tokens cost.

use lnk_agent::config::Usd;
use lnk_agent::model::OwnPrice;

use super::Usage;
use crate::catalog::Tier;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Price {
    /// From the cheapest up.
    tiers: Vec<Tier>,
    /// For each call, besides its tokens.
    fee: Usd,
}

impl From<OwnPrice> for Price {
    fn from(price: OwnPrice) -> Self {
        let input = price.input.into();
        Self::by_tiers(vec![Tier {
            above: 0,
            input,
            output: price.output.into(),
            cache_read: price.cached.map_or(input, f64::from),
            cache_write: input,
            cache_write_hour: input,
        }])
    }
}

impl Price {
    pub fn by_tiers(tiers: Vec<Tier>) -> Self {
        let fee = Usd::default();
        Self { tiers, fee }
    }

    pub fn with_fee(&self, fee: Usd) -> Self {
        let tiers = self.tiers.clone();
        Self { tiers, fee }
    }

    pub fn cost(&self, usage: &Usage) -> Usd {
        let tier = self.tier(usage.read());
        let hour = usage.cache_write_hour.min(usage.cache_write);
        let tokens = charge([
            (usage.input, tier.input),
            (usage.output, tier.output),
            (usage.cache_read, tier.cache_read),
            (usage.cache_write - hour, tier.cache_write),
            (hour, tier.cache_write_hour),
        ]);
        Usd(tokens.0 + self.fee.0)
    }

    /// In billionths of a dollar.
    pub fn saved_by_cache(&self, usage: &Usage) -> i64 {
        let uncached = Usage {
            input: usage.read(),
            output: usage.output,
            ..Usage::default()
        };
        let (without, with) = (self.cost(&uncached).0, self.cost(usage).0);
        without.checked_signed_diff(with).unwrap_or_default()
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
        (Usd(reading.0 + self.fee.0), charge([(1, tier.output)]))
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
    use super::*;

    #[test]
    fn a_long_prompt_is_charged_at_its_tier_and_never_above_the_bound() {
        let tiers = "[[0, 2, 10, 0.2, 2.5, 4], [1000, 4, 15, 0.4, 5, 8]]";
        let price = Price::by_tiers(serde_json::from_str(tiers).unwrap());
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
