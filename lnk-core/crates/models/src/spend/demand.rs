//! What a call can cost at most, and what it has probably cost if no count came.

use std::time::Duration;

use lnk_agent::config::{Budget, Usd};

use super::Usage;
use super::ledger::Spent;
use super::tariff::Tariff;

/// An answer that must be shorter than this is not worth its prompt.
const SHORTEST_ANSWER: u64 = 256;

/// The tokens of a prompt that the provider has not counted yet.
#[derive(Debug, Clone, Copy)]
pub struct Input {
    pub most: u64,
    pub likely: u64,
    /// The part of `likely` that the provider should have in its cache.
    pub cached: u64,
}

/// The most that a call can use.
#[derive(Clone)]
pub struct Demand {
    pub chat: String,
    pub model: String,
    pub tariff: Tariff,
    pub input: Input,
    pub caches_for_an_hour: bool,
    pub output: u64,
    /// Whether the call can be told to write less.
    pub flexible: bool,
    /// Otherwise the provider may finish the answer with nobody listening, and bill it all.
    pub stops_at_hang_up: bool,
}

impl Demand {
    /// The cost of the prompt, and of each token of the answer.
    fn at_worst(&self) -> (Usd, Usd) {
        match &self.tariff {
            Tariff::Priced(price) => price.at_worst(self.input.most, self.caches_for_an_hour),
            Tariff::Free | Tariff::Unknown => Default::default(),
        }
    }

    pub(super) fn least_output(&self) -> u64 {
        if self.flexible {
            self.output.min(SHORTEST_ANSWER)
        } else {
            self.output
        }
    }

    pub(super) fn cost(&self, output: u64) -> Usd {
        let (prompt, each) = self.at_worst();
        Usd(prompt.0 + each.0 * output)
    }

    /// The longest answer that the rest of the budget pays for, if that is worth having.
    pub(super) fn affordable(&self, budget: &Budget, spent: Spent) -> Option<u64> {
        let dollars = budget.daily_usd.0.saturating_sub(spent.usd.0);
        let tokens = budget.daily_tokens.saturating_sub(spent.unpriced_tokens);
        let (prompt, each) = self.at_worst();
        let output = match self.tariff {
            Tariff::Free => self.output,
            Tariff::Priced(_) => dollars.checked_sub(prompt.0)? / each.0.max(1),
            Tariff::Unknown if dollars == 0 => return None,
            Tariff::Unknown => tokens.checked_sub(self.input.most)?,
        };
        Some(output.min(self.output)).filter(|output| *output >= self.least_output())
    }
}

/// How fast and how much a model has been seen to write. Its reasoning is billed but not
/// streamed, so an estimate cannot go by the stream alone.
#[derive(Clone, Copy)]
pub struct Pace {
    tokens_a_second: u64,
    longest_answer: u64,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            tokens_a_second: 200,
            longest_answer: 2000,
        }
    }
}

impl Pace {
    pub fn note(&mut self, tokens: u64, took: Duration) {
        self.tokens_a_second = self.tokens_a_second.max(tokens / took.as_secs().max(1));
        self.longest_answer = self.longest_answer.max(tokens);
    }
}

/// How far a call had come when it ended without a count.
#[derive(Default)]
pub struct Unfinished {
    /// What the provider had stated.
    pub seen: Usage,
    /// The bytes of text, reasoning and tool calls that it had streamed.
    pub written: u64,
}

impl Unfinished {
    /// What it probably used; or, unless `is_trusted`, the most that it can have.
    pub fn estimate(&self, demand: &Demand, took: Duration, pace: Pace, is_trusted: bool) -> Usage {
        let so_far = ((took.as_secs() + 1) * pace.tokens_a_second).max(self.written / 3);
        let output = match (demand.stops_at_hang_up, is_trusted) {
            (true, _) => so_far,
            (false, true) => so_far.max(pace.longest_answer),
            (false, false) => demand.output,
        };
        let Input {
            most,
            likely,
            cached,
        } = demand.input;
        let (input, cache_read) = match self.seen.read() {
            0 if is_trusted => (likely.saturating_sub(cached), cached),
            0 => (most, 0),
            _ => (self.seen.input, self.seen.cache_read),
        };
        Usage {
            input,
            cache_read,
            output: output.min(demand.output).max(self.seen.output),
            billed: None,
            ..self.seen
        }
    }
}
