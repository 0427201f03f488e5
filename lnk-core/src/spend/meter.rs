//! Admitting a call only once the most that it can cost is set aside.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, timeout_at};

use super::ledger::{Charge, Label, Ledger, LedgerError, Spent};
use super::prices::Price;
use super::{Budget, Usage, Usd, today};
use crate::agent::{Agent, Settings};
use crate::model::ModelName;
use crate::report::Report;
use crate::sync::Shared;

/// An answer that must be shorter than this is not worth its prompt.
const SHORTEST_ANSWER: u64 = 256;
/// How long a call waits for running ones to give back what they do not use.
const PATIENCE: Duration = Duration::from_secs(30);
/// Reasoning is billed but not streamed, so an estimate goes by the time as well.
const FAST_TOKENS_A_SECOND: u64 = 200;
/// More than any model reads in one call.
const LARGEST_WINDOW: u64 = 2_000_000;

#[derive(Clone, Copy)]
pub enum Tariff {
    Free,
    Priced(&'static Price),
    /// Capped by tokens instead.
    Unknown,
}

impl Tariff {
    pub fn of(model: &ModelName) -> Self {
        match model {
            ModelName::Echo | ModelName::Local(_) => Self::Free,
            ModelName::Hosted { provider, id } => {
                Price::of(*provider, id).map_or(Self::Unknown, Self::Priced)
            }
        }
    }
}

/// The most that a call can use.
pub struct Demand {
    pub chat: String,
    pub model: String,
    pub tariff: Tariff,
    /// `None` where the request does not show its size.
    pub input: Option<u64>,
    pub caches_for_an_hour: bool,
    pub output: u64,
    /// Whether the call can be told to write less.
    pub flexible: bool,
    /// A provider notices a hang-up only while it streams; otherwise it finishes, and bills it all.
    pub streamed: bool,
}

impl Demand {
    fn input(&self) -> u64 {
        let window = match self.tariff {
            Tariff::Priced(price) => price.window,
            Tariff::Free | Tariff::Unknown => None,
        };
        self.input.or(window).unwrap_or(LARGEST_WINDOW)
    }

    fn least_output(&self) -> u64 {
        if self.flexible {
            self.output.min(SHORTEST_ANSWER)
        } else {
            self.output
        }
    }

    /// The cost of the prompt, and of each token of the answer.
    fn at_worst(&self) -> (Usd, Usd) {
        match self.tariff {
            Tariff::Priced(price) => price.at_worst(self.input(), self.caches_for_an_hour),
            Tariff::Free | Tariff::Unknown => Default::default(),
        }
    }

    fn cost(&self, output: u64) -> Usd {
        let (prompt, each) = self.at_worst();
        Usd(prompt.0 + each.0 * output)
    }

    /// The longest answer that the rest of the budget pays for, if that is worth having.
    fn affordable(&self, budget: &Budget, spent: Spent) -> Option<u64> {
        let dollars = budget.daily_usd.0.saturating_sub(spent.usd.0);
        let tokens = budget.daily_tokens.saturating_sub(spent.unpriced_tokens);
        let (prompt, each) = self.at_worst();
        let output = match self.tariff {
            Tariff::Free => self.output,
            Tariff::Priced(_) => dollars.checked_sub(prompt.0)? / each.0.max(1),
            Tariff::Unknown if dollars == 0 => return None,
            Tariff::Unknown => tokens.checked_sub(self.input())?,
        };
        Some(output.min(self.output)).filter(|output| *output >= self.least_output())
    }
}

struct Books {
    ledger: Ledger,
    /// The part of the ledger that is only set aside, for calls that are running.
    held: Spent,
}

pub struct Meter {
    settings: Settings,
    books: Shared<Books>,
    settled: Notify,
    notices: mpsc::UnboundedSender<String>,
}

impl Meter {
    /// Also returns what the owner is to be told.
    pub fn open(
        agent: &Agent,
        settings: &Settings,
    ) -> Result<(Arc<Self>, mpsc::UnboundedReceiver<String>), Report> {
        let (notices, for_owner) = mpsc::unbounded_channel();
        let meter = Self {
            books: Shared::new(Books {
                ledger: Ledger::open(agent)?,
                held: Spent::default(),
            }),
            settings: settings.clone(),
            settled: Notify::new(),
            notices,
        };
        Ok((Arc::new(meter), for_owner))
    }

    pub fn budget(&self) -> Budget {
        self.settings.current().budget
    }

    /// True the first time for each `subject`.
    pub fn is_news(&self, subject: &str) -> bool {
        self.books.lock().ledger.is_news(subject).unwrap_or(true)
    }

    /// Tells the owner.
    pub fn tell(&self, text: String) {
        self.notices.send(text).ok();
    }

    /// Tells the owner, unless they have been told of `subject`.
    pub fn tell_once(&self, subject: &str, text: String) {
        if self.is_news(subject) {
            self.tell(text);
        }
    }

    pub async fn admit(self: &Arc<Self>, demand: Demand) -> Result<Tab, Report> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let (a_call_settled, budget) = (self.settled.notified(), self.budget());
            {
                let mut books = self.books.lock();
                let spent = books.ledger.spent(today())?;
                let certain = Spent {
                    usd: Usd(spent.usd.0.saturating_sub(books.held.usd.0)),
                    unpriced_tokens: (spent.unpriced_tokens)
                        .saturating_sub(books.held.unpriced_tokens),
                };
                let now = demand.affordable(&budget, spent);
                if now == demand.affordable(&budget, certain) || Instant::now() >= deadline {
                    if let Some(output) = now {
                        return Ok(self.open_tab(&mut books, demand, output)?);
                    }
                    drop(books);
                    return Err(self.refuse(&demand, &budget, spent));
                }
            }
            timeout_at(deadline, a_call_settled).await.ok();
        }
    }

    fn open_tab(
        self: &Arc<Self>,
        books: &mut Books,
        demand: Demand,
        output: u64,
    ) -> Result<Tab, LedgerError> {
        let usage = Usage {
            input: demand.input(),
            output,
            ..Usage::default()
        };
        let at_worst = Charge {
            usage,
            cost: demand.cost(output),
            estimated: true,
            latency: None,
        };
        let label = Label {
            chat: &demand.chat,
            model: &demand.model,
            unpriced: matches!(demand.tariff, Tariff::Unknown),
        };
        let id = books.ledger.begin(today(), label, &at_worst)?;
        let held = Spent {
            usd: at_worst.cost,
            unpriced_tokens: u64::from(label.unpriced) * (usage.input + output),
        };
        books.held.usd.0 += held.usd.0;
        books.held.unpriced_tokens += held.unpriced_tokens;
        Ok(Tab {
            meter: Arc::clone(self),
            began: Instant::now(),
            seen: Usage::default(),
            streamed_bytes: 0,
            exact: false,
            id,
            demand,
            output,
            held,
        })
    }

    fn refuse(&self, demand: &Demand, budget: &Budget, spent: Spent) -> Report {
        let (dollars, tokens) = (budget.daily_usd, budget.daily_tokens);
        let report = if matches!(demand.tariff, Tariff::Unknown) && spent.usd.0 < dollars.0 {
            Report::new(format!(
                "today's budget of {tokens} tokens does not cover another call: {} are used, and Link knows no price for {}",
                spent.unpriced_tokens, demand.model
            ))
            .hint("raise it with `lnk agent config set budget.daily_tokens NUMBER`, or wait until midnight")
        } else {
            Report::new(format!(
                "today's budget of {dollars} does not cover another call: {} is spent, and the call needs {} set aside",
                spent.usd,
                demand.cost(demand.least_output())
            ))
            .hint("raise it with /budget AMOUNT in a chat or `lnk agent config set budget.daily_usd AMOUNT`, or wait until midnight")
        };
        self.tell_once(
            &format!("budget {} {} {tokens}", today(), dollars.0),
            format!("The agent has stopped calling its model: {report}"),
        );
        report
    }
}

/// One admitted call. However that ends, dropping this corrects the ledger.
pub struct Tab {
    meter: Arc<Meter>,
    id: i64,
    demand: Demand,
    /// The longest answer that is paid for.
    pub output: u64,
    held: Spent,
    began: Instant,
    seen: Usage,
    streamed_bytes: u64,
    exact: bool,
}

impl Tab {
    /// Notes how far the answer has come, in case it breaks off.
    pub fn progress(&mut self, so_far: Usage, more_bytes: usize) {
        self.seen = so_far;
        self.streamed_bytes += more_bytes as u64;
    }

    /// Ends the call with the provider's own count.
    pub fn settle(mut self, usage: Usage) {
        (self.seen, self.exact) = (usage, true);
    }

    /// Errs on the high side, so that broken calls are no way past the cap.
    fn estimate(&self) -> Usage {
        let by_time = (self.began.elapsed().as_secs() + 1) * FAST_TOKENS_A_SECOND;
        let so_far = by_time.max(self.streamed_bytes / 4).min(self.output);
        let output = if self.demand.streamed {
            so_far
        } else {
            self.output
        };
        let input = match self.seen.read() {
            0 => self.demand.input(),
            _ => self.seen.input,
        };
        Usage {
            input,
            output: output.max(self.seen.output),
            billed: None,
            ..self.seen
        }
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        let usage = if self.exact {
            self.seen
        } else {
            self.estimate()
        };
        let cost = match self.demand.tariff {
            Tariff::Free => None,
            Tariff::Priced(price) => usage.billed.or(Some(price.cost(&usage))),
            Tariff::Unknown => usage.billed,
        };
        let actual = Charge {
            usage,
            cost: cost.unwrap_or_default(),
            estimated: !self.exact,
            latency: Some(self.began.elapsed()),
        };
        let mut books = self.meter.books.lock();
        if let Err(error) = books.ledger.correct(self.id, &actual) {
            tracing::error!("{}", link_plugin::describe(&error));
        }
        books.held.usd.0 -= self.held.usd.0;
        books.held.unpriced_tokens -= self.held.unpriced_tokens;
        self.meter.settled.notify_waiters();
    }
}
