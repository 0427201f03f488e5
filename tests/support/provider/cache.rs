//! The prompt cache, and what it does to a bill.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::prompt::{self, Block};
use super::request::Request;

/// A shorter prefix is not kept.
const MIN_TOKENS: u64 = 1024;
/// How many blocks before a marker Claude looks for a prefix that it has kept.
const CLAUDE_LOOKBACK: usize = 20;

#[derive(Default)]
pub struct Cache {
    /// By model, and the digest of a prefix.
    entries: HashMap<(String, u64), Entry>,
    advanced: Duration,
}

struct Entry {
    used: Instant,
    lifetime: Duration,
}

/// A prompt's tokens, by their price.
#[derive(Clone, Copy, Default)]
pub struct Input {
    pub fresh: u64,
    pub read: u64,
    pub written: u64,
    /// Those of `written` that are kept for an hour or more.
    pub written_for_long: u64,
}

impl Input {
    pub fn fresh(tokens: u64) -> Self {
        Self {
            fresh: tokens,
            ..Self::default()
        }
    }

    pub fn total(self) -> u64 {
        self.fresh + self.read + self.written
    }
}

impl Cache {
    pub fn advance(&mut self, time: Duration) {
        self.advanced += time;
    }

    /// Reads the longest prefix that is kept, which renews it, and writes up to each breakpoint.
    pub fn pass(&mut self, request: &Request, prompt: &[Block]) -> Input {
        let now = Instant::now() + self.advanced;
        self.entries
            .retain(|_, entry| now < entry.used + entry.lifetime);
        let prefixes = prompt::prefixes(prompt);
        let key = |length: usize| (request.model().to_owned(), prefixes[length]);
        let tokens = |length: usize| prompt::tokens(&prompt[..length]);

        let (mut breakpoints, lookback) = breakpoints(request, prompt);
        breakpoints.retain(|(length, _)| tokens(*length) >= MIN_TOKENS);
        let looked_at = breakpoints
            .iter()
            .flat_map(|(end, _)| end.saturating_sub(lookback)..=*end);
        let kept = looked_at
            .filter(|length| self.entries.contains_key(&key(*length)))
            .max();
        let mut done = kept.unwrap_or(0);
        self.entries
            .entry(key(done))
            .and_modify(|entry| entry.used = now);

        let mut input = Input {
            read: tokens(done),
            ..Input::default()
        };
        for (length, lifetime) in breakpoints {
            self.entries.insert(
                key(length),
                Entry {
                    used: now,
                    lifetime,
                },
            );
            let more = tokens(length).saturating_sub(tokens(done));
            input.written += more;
            if lifetime >= Duration::from_hours(1) {
                input.written_for_long += more;
            }
            done = done.max(length);
        }
        input.fresh = prompt::tokens(&prompt[done..]);
        input
    }
}

/// The length and lifetime of each prefix to keep, and how far before it a kept one is looked for.
/// Claude keeps what is marked. OpenAI keeps the whole prompt, unasked.
fn breakpoints(request: &Request, prompt: &[Block]) -> (Vec<(usize, Duration)>, usize) {
    let body = &request.body;
    if request.path.ends_with("/messages") || request.model().contains("claude") {
        let marked = prompt
            .iter()
            .zip(1..)
            .filter_map(|(block, length)| Some((length, block.marker?)));
        let whole = prompt::lifetime(&body["cache_control"]).map(|it| (prompt.len(), it));
        (marked.chain(whole).collect(), CLAUDE_LOOKBACK)
    } else {
        let minutes = if body["prompt_cache_options"]["ttl"] == "12h" {
            720
        } else {
            30
        };
        (
            vec![(prompt.len(), Duration::from_mins(minutes))],
            usize::MAX,
        )
    }
}
