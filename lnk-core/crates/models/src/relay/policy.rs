//! The owner's rules for each call: the contract, the limit of calls, and the budget.

use std::sync::Arc;
use std::time::{Duration, Instant};

use link_plugin::manifest::Dialect;
use link_plugin::setup::Model;
use lnk_agent::journal::TurnTag;
use lnk_agent::model::ModelName;
use lnk_agent::sync::{Shared, unblock};
use lnk_agent::{Agent, ChatKey, Report, Settings, contract};
use serde_json::Value;

use super::api::Api;
use super::target::Target;
use super::tokens::{Counts, Pieces};
use super::turns::TurnCalls;
use super::upstream::Source;
use super::{allow, cache};
use crate::spend::{Demand, Meter, Reservation, Tariff, Usage};

const HOUR: Duration = Duration::from_secs(3600);
/// More than any model writes in one answer.
const LONGEST_ANSWER: u64 = 128_000;
/// Stands for the chat of a call that no turn made.
const BACKGROUND: &str = "background";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{0}")]
#[diagnostic(
    code(limit_reached),
    help(
        "if the work needs more, raise the limit with `lnk agent config set budget.calls_per_turn NUMBER`"
    )
)]
struct TooManyCalls(String);

/// The turn that a call belongs to.
#[derive(Clone)]
pub struct CallOrigin {
    pub tag: TurnTag,
    pub chat: Option<ChatKey>,
    pub calls: Arc<TurnCalls>,
}

/// What is set aside for one try. Dropped unsettled, it charges an estimate.
pub struct AdmittedCall {
    pub reservation: Reservation,
    request: Pieces,
    counts: Arc<Counts>,
}

impl AdmittedCall {
    /// Ends the try with the provider's own count, or else an estimate.
    pub async fn settle(self, usage: Option<Usage>) {
        if let Some(usage) = usage {
            self.counts.remember(self.request, usage);
        }
        self.reservation.settle(usage).await;
    }
}

pub struct CallPolicy {
    agent: Agent,
    meter: Arc<Meter>,
    model: ModelName,
    tariff: Tariff,
    takes_cache_markers: bool,
    stops_at_hang_up: bool,
    settings: Settings,
    counts: Arc<Counts>,
    /// When the hour began, and the calls in it that no turn made.
    background: Shared<(Instant, u32)>,
}

impl CallPolicy {
    pub fn new(agent: &Agent, settings: &Settings, meter: &Arc<Meter>, target: &Target) -> Self {
        Self {
            tariff: target.tariff.clone(),
            takes_cache_markers: target.model.cache_markers,
            stops_at_hang_up: target.source.iter().all(Source::stops_at_hang_up),
            settings: settings.clone(),
            counts: Arc::default(),
            background: Shared::new((Instant::now(), 0)),
            agent: agent.clone(),
            meter: Arc::clone(meter),
            model: target.name.clone(),
        }
    }

    /// The same rules, at another model's prices.
    pub(super) fn for_target(&self, target: &Target) -> Self {
        Self::new(&self.agent, &self.settings, &self.meter, target)
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The contract as it was at the turn's first call, so that a turn has one set of rules.
    pub(super) async fn contract(
        &self,
        origin: Option<&CallOrigin>,
    ) -> Result<Option<String>, Report> {
        let (agent, settings) = (self.agent.clone(), self.settings.clone());
        let load = move || {
            Ok(contract::load(
                &agent,
                settings.current().contract.as_deref(),
            )?)
        };
        let calls = origin.map(|it| Arc::clone(&it.calls)).unwrap_or_default();
        unblock(move || calls.contract.get_or_init(load).clone()).await
    }

    /// Counts a call, and refuses one too many.
    pub(super) async fn count(&self, origin: Option<&CallOrigin>) -> Result<(), Report> {
        let limit = self.meter.budget().calls_per_turn.get();
        let (count, subject, what) = match origin {
            Some(CallOrigin { tag, chat, calls }) => {
                let chat = chat.as_ref().map_or("a chat", ChatKey::as_str);
                let what = format!("a turn in {chat} was stopped after {limit} model calls");
                (calls.count_call(), tag.to_string(), what)
            }
            None => {
                let what =
                    format!("the harness was held to {limit} model calls an hour outside any turn");
                (self.count_background(), BACKGROUND.into(), what)
            }
        };
        if count <= limit {
            return Ok(());
        }
        let report = Report::from(TooManyCalls(what));
        let notice = format!("The agent may have been in a loop: {report}");
        self.notify_daily(&format!("loop {subject}"), notice).await;
        Err(report)
    }

    /// Leaves a hosted model nothing to do but answer.
    pub(super) fn restrict(&self, dialect: Dialect, request: &mut Value) {
        if matches!(self.model, ModelName::Hosted { .. }) {
            allow::restrict(dialect, request);
        }
        if self.takes_cache_markers {
            cache::mark(request);
        } else if dialect == Dialect::AnthropicMessages {
            cache::mark_unmarked(request);
        }
    }

    /// True the first time for each `subject`, across restarts.
    pub(super) async fn is_first_time(&self, subject: &str) -> bool {
        let subject = format!("{} {subject}", self.model);
        self.meter.is_first_time(subject).await
    }

    pub(super) fn notify_owner(&self, text: String) {
        self.meter.notify_owner(text);
    }

    /// Notifies the owner, unless they have been told of `subject` today.
    pub(super) async fn notify_daily(&self, subject: &str, text: String) {
        self.meter.notify_daily(subject, text).await;
    }

    /// Sets the call's cost aside, and holds its answer to what that pays for. `output` is the
    /// length that the harness wants; `None` where the endpoint takes no limit.
    pub(super) async fn admit(
        &self,
        model: &Model,
        api: &(dyn Api + 'static),
        origin: Option<&CallOrigin>,
        request: &mut Value,
        output: Option<u64>,
    ) -> Result<AdmittedCall, Report> {
        let chat = origin.and_then(|origin| origin.chat.as_ref());
        let pieces = Pieces::of(request, api.messages_key());
        let demand = Demand {
            chat: chat.map_or(BACKGROUND, ChatKey::as_str).into(),
            model: self.model.to_string(),
            tariff: self.tariff.clone(),
            input: self.counts.predict(&pieces, model.window.into()),
            caches_for_an_hour: cache::lasts_an_hour(request),
            output: output.map_or(LONGEST_ANSWER, |it| it.clamp(1, LONGEST_ANSWER)),
            flexible: output.is_some(),
            stops_at_hang_up: api.is_streamed(request) && self.stops_at_hang_up,
        };
        let reservation = self.meter.admit(demand).await?;
        if output.is_some() && !matches!(self.tariff, Tariff::Free) {
            api.limit_output(request, reservation.output);
        }
        Ok(AdmittedCall {
            reservation,
            request: pieces,
            counts: Arc::clone(&self.counts),
        })
    }

    fn count_background(&self) -> u32 {
        let (since, calls) = &mut *self.background.lock();
        if since.elapsed() >= HOUR {
            (*since, *calls) = (Instant::now(), 0);
        }
        *calls = calls.saturating_add(1);
        *calls
    }
}
