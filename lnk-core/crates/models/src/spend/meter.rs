//! Admitting a call only once the most that it can cost is set aside.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use lnk_agent::activity::{Cost, Recorder, Scope};
use lnk_agent::config::{Budget, Usd};
use lnk_agent::database::DatabaseError;
use lnk_agent::sync::{Shared, unblock};
use lnk_agent::{Agent, ChatKey, Report, Settings};
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, timeout_at};

use super::Usage;
use super::day::Day;
use super::demand::{Demand, Pace, Unfinished};
use super::ledger::{Charge, Label, Ledger, Spent};
use super::tariff::Tariff;

/// How long a call waits for running ones to give back what they do not use.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(30);
/// More broken calls in a day are charged the most that they can have cost, so that breaking calls
/// off is no way past the cap.
const TRUSTED_ESTIMATES: u64 = 10;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[diagnostic(code(limit_reached))]
enum OverBudget {
    #[error(
        "today's budget of {budget} does not cover another call: {spent} is spent, and the call needs {needed} set aside"
    )]
    #[diagnostic(help(
        "raise it with /budget AMOUNT in a chat or `lnk agent config set budget.daily_usd AMOUNT`, or {remedy}"
    ))]
    Dollars {
        budget: Usd,
        spent: Usd,
        needed: Usd,
        remedy: String,
    },
    #[error(
        "today's budget of {budget} tokens does not cover another call: {spent} are used, and Link knows no price for {model}"
    )]
    #[diagnostic(help(
        "raise it with `lnk agent config set budget.daily_tokens NUMBER`, or {remedy}"
    ))]
    Tokens {
        budget: u64,
        spent: u64,
        model: String,
        remedy: String,
    },
}

struct MeterState {
    ledger: Ledger,
    /// The part of the ledger that is only set aside, for calls that are running.
    held: Spent,
    /// By model.
    paces: HashMap<String, Pace>,
    /// Whether the last reservation may not be on the disk yet.
    is_unsynced: bool,
}

impl MeterState {
    fn sync(&mut self) -> Result<(), DatabaseError> {
        if self.is_unsynced {
            self.ledger.sync()?;
            self.is_unsynced = false;
        }
        Ok(())
    }
}

/// Its state is locked only off the event loop, since the lock is held during commits.
pub struct Meter {
    settings: Settings,
    state: Shared<MeterState>,
    settled: Notify,
    notices: mpsc::UnboundedSender<String>,
    activity: Recorder,
}

impl Meter {
    /// Also returns what the owner is to be told.
    pub fn open(
        agent: &Agent,
        settings: &Settings,
        activity: &Recorder,
    ) -> Result<(Arc<Self>, mpsc::UnboundedReceiver<String>), Report> {
        let (notices, for_owner) = mpsc::unbounded_channel();
        let meter = Self {
            state: Shared::new(MeterState {
                ledger: Ledger::open(agent)?,
                held: Spent::default(),
                paces: HashMap::new(),
                is_unsynced: false,
            }),
            settings: settings.clone(),
            settled: Notify::new(),
            notices,
            activity: activity.clone(),
        };
        Ok((Arc::new(meter), for_owner))
    }

    pub(crate) fn budget(&self) -> Budget {
        self.settings.current().budget
    }

    /// Without what is only set aside for running calls. It may wait for the disk.
    pub fn spent_today(&self) -> Result<Spent, DatabaseError> {
        let state = self.state.lock();
        let spent = state.ledger.spent(state.ledger.today()?.date)?;
        Ok(spent.without(state.held))
    }

    /// True the first time for each `subject`, across restarts.
    pub(crate) async fn is_first_time(self: &Arc<Self>, subject: String) -> bool {
        let meter = Arc::clone(self);
        unblock(move || {
            meter
                .state
                .lock()
                .ledger
                .is_first_time(&subject)
                .unwrap_or(true)
        })
        .await
    }

    pub(crate) fn notify_owner(&self, text: String) {
        self.notices.send(text).ok();
    }

    /// Notifies the owner, unless they have been told of `subject` today.
    pub(crate) async fn notify_daily(self: &Arc<Self>, subject: &str, text: String) {
        let (meter, subject) = (Arc::clone(self), subject.to_owned());
        unblock(move || meter.notify_once_today(&meter.state.lock().ledger, &subject, text)).await;
    }

    fn notify_once_today(&self, ledger: &Ledger, subject: &str, text: String) {
        let today = ledger.today().map(|day| day.date).unwrap_or_default();
        if ledger
            .is_first_time(&format!("{subject} {today}"))
            .unwrap_or(true)
        {
            self.notify_owner(text);
        }
    }

    /// Returns once the call's worst cost is in the ledger.
    pub(crate) async fn admit(self: &Arc<Self>, demand: Demand) -> Result<Reservation, Report> {
        let deadline = Instant::now() + SETTLE_TIMEOUT;
        loop {
            let a_call_settled = self.settled.notified();
            let (meter, demand) = (Arc::clone(self), demand.clone());
            if let Some(mut reservation) =
                unblock(move || meter.try_admit(demand, deadline)).await?
            {
                if let Some(call) = &mut reservation.call {
                    call.exact = None;
                }
                self.sync_in_background();
                return Ok(reservation);
            }
            timeout_at(deadline, a_call_settled).await.ok();
        }
    }

    /// The disk is waited for while the model is. After a failure, no call is admitted until a sync succeeds.
    fn sync_in_background(self: &Arc<Self>) {
        let meter = Arc::clone(self);
        tokio::task::spawn_blocking(move || meter.state.lock().sync());
    }

    /// `None` if the answer may be better once a running call has ended.
    fn try_admit(
        self: &Arc<Self>,
        demand: Demand,
        deadline: Instant,
    ) -> Result<Option<Reservation>, Report> {
        let (budget, mut state) = (self.budget(), self.state.lock());
        state.sync()?;
        let day = state.ledger.open_day()?;
        let spent = state.ledger.spent(day.date)?;
        let certain = spent.without(state.held);
        let now = demand.affordable(&budget, spent);
        if now != demand.affordable(&budget, certain) && Instant::now() < deadline {
            return Ok(None);
        }
        let output =
            now.ok_or_else(|| self.refuse(&state.ledger, &demand, &budget, &day, spent))?;
        Ok(Some(self.reserve(
            &mut state,
            &day,
            Demand { output, ..demand },
        )?))
    }

    fn reserve(
        self: &Arc<Self>,
        state: &mut MeterState,
        day: &Day,
        demand: Demand,
    ) -> Result<Reservation, DatabaseError> {
        let output = demand.output;
        let usage = Usage {
            input: demand.input.most,
            output,
            ..Usage::default()
        };
        let at_worst = Charge {
            usage,
            cost: demand.cost(output),
            saved: 0,
            estimated: true,
            latency: None,
        };
        let label = Label {
            chat: &demand.chat,
            model: &demand.model,
            unpriced: matches!(demand.tariff, Tariff::Unknown),
        };
        let id = state.ledger.begin(day.date, label, &at_worst)?;
        state.is_unsynced = true;
        let held = Spent {
            usd: at_worst.cost,
            unpriced_tokens: u64::from(label.unpriced) * (usage.input + output),
        };
        state.held.usd.0 += held.usd.0;
        state.held.unpriced_tokens += held.unpriced_tokens;
        // The name that stands for no chat is not a whole key.
        let chat = demand.chat.parse::<ChatKey>().ok();
        let chat = chat.filter(|it| it.as_str() == demand.chat);
        let call = OpenCall {
            scope: self.activity.scope(chat.as_ref()),
            meter: Arc::clone(self),
            began: Instant::now(),
            so_far: Unfinished::default(),
            // Free, should the caller have gone before it is handed this.
            exact: Some(Usage::default()),
            id,
            demand,
            held,
        };
        Ok(Reservation {
            output,
            call: Some(call),
        })
    }

    fn refuse(
        &self,
        ledger: &Ledger,
        demand: &Demand,
        budget: &Budget,
        day: &Day,
        spent: Spent,
    ) -> Report {
        let (dollars, tokens) = (budget.daily_usd, budget.daily_tokens);
        // A new chat is no help unless what is left today pays for its answer.
        let least = demand.least_output();
        let answer = demand.cost(least).0.saturating_sub(demand.cost(0).0);
        let lacks_tokens = matches!(demand.tariff, Tariff::Unknown)
            && tokens.saturating_sub(spent.unpriced_tokens) <= least;
        let is_used_up = lacks_tokens || dollars.0.saturating_sub(spent.usd.0) <= answer;
        let remedy = if demand.affordable(budget, Spent::default()).is_some() {
            format!("wait until {}", day.end(ledger.zone()))
        } else if is_used_up {
            "choose a local model".into()
        } else {
            "start afresh with /new: a whole day's budget does not cover a chat of this size".into()
        };
        let error = if matches!(demand.tariff, Tariff::Unknown) && spent.usd.0 < dollars.0 {
            OverBudget::Tokens {
                budget: tokens,
                spent: spent.unpriced_tokens,
                model: demand.model.clone(),
                remedy,
            }
        } else {
            OverBudget::Dollars {
                budget: dollars,
                spent: spent.usd,
                needed: demand.cost(demand.least_output()),
                remedy,
            }
        };
        let report = Report::from(error);
        self.notify_once_today(
            ledger,
            &format!("budget {} {tokens}", dollars.0),
            format!("The agent has stopped calling its model: {report}"),
        );
        report
    }
}

/// One admitted call. However that ends, the ledger is corrected.
pub struct Reservation {
    /// The longest answer that is paid for.
    pub output: u64,
    call: Option<OpenCall>,
}

impl Reservation {
    /// Notes how far the answer has come, in case it breaks off.
    pub fn progress(&mut self, seen: Usage, written: u64) {
        if let Some(call) = &mut self.call {
            call.so_far = Unfinished { seen, written };
        }
    }

    /// Ends the call with the provider's own count, or else an estimate.
    pub async fn settle(mut self, usage: Option<Usage>) {
        if let Some(mut call) = self.call.take() {
            call.exact = usage;
            unblock(move || drop(call)).await;
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let (Some(call), Ok(runtime)) = (self.call.take(), Handle::try_current()) {
            runtime.spawn_blocking(move || drop(call));
        }
    }
}

/// Dropping it corrects the ledger, even if a runtime that is ending never runs the task.
struct OpenCall {
    meter: Arc<Meter>,
    /// Taken at the start, since a call that is cancelled may end after its turn.
    scope: Scope,
    id: i64,
    /// With the output that is paid for.
    demand: Demand,
    held: Spent,
    began: Instant,
    so_far: Unfinished,
    exact: Option<Usage>,
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        let (took, mut state) = (self.began.elapsed(), self.meter.state.lock());
        let MeterState { ledger, paces, .. } = &mut *state;
        let pace = paces.entry(self.demand.model.clone()).or_default();
        let usage = if let Some(usage) = self.exact {
            pace.note(usage.output, took);
            usage
        } else {
            let earlier = ledger.estimates_on_day_of(self.id);
            let is_trusted = earlier.is_ok_and(|count| count < TRUSTED_ESTIMATES);
            self.so_far.estimate(&self.demand, took, *pace, is_trusted)
        };
        let cost = match &self.demand.tariff {
            Tariff::Free => None,
            Tariff::Priced(price) => usage.billed.or(Some(price.cost(&usage))),
            Tariff::Unknown => usage.billed,
        };
        let actual = Charge {
            usage,
            cost: cost.unwrap_or_default(),
            saved: match &self.demand.tariff {
                Tariff::Priced(price) => price.saved_by_cache(&usage),
                Tariff::Free | Tariff::Unknown => 0,
            },
            estimated: self.exact.is_none(),
            latency: Some(took),
        };
        if let Err(error) = state.ledger.correct(self.id, self.held, &actual) {
            tracing::error!("{}", link_plugin::describe(&error));
        }
        self.scope.spent(Cost {
            calls: 1,
            tokens: usage.read() + usage.output,
            usd: actual.cost,
            estimated: actual.estimated,
        });
        state.held.usd.0 -= self.held.usd.0;
        state.held.unpriced_tokens -= self.held.unpriced_tokens;

        self.meter.settled.notify_waiters();
    }
}
