//! The owner's say in each call: the contract, the limit of calls, and the budget.

use std::sync::Arc;
use std::time::{Duration, Instant};

use link_plugin::manifest::Dialect;
use link_plugin::setup::Model;
use lnk_agent::journal::TurnTag;
use lnk_agent::model::{ModelName, Provider};
use lnk_agent::sync::Shared;
use lnk_agent::{Agent, ChatKey, Report, Settings, contract};
use serde_json::Value;

use super::tokens::{Counts, Pieces};
use super::witness::TurnCalls;
use super::{allow, api, cache};
use crate::spend::{Demand, Meter, Reservation, Tariff, Usage};

const HOUR: Duration = Duration::from_secs(3600);
/// More than any model writes in one answer.
const LONGEST_ANSWER: u64 = 128_000;
/// Stands for the chat of a call that no turn made.
const BACKGROUND: &str = "background";

/// The turn that a call belongs to.
#[derive(Clone)]
pub struct Origin {
    pub tag: TurnTag,
    pub chat: Option<ChatKey>,
    pub witness: Arc<TurnCalls>,
}

/// What is set aside for one try. Dropped unsettled, it charges an estimate.
pub struct AdmittedCall {
    pub tab: Reservation,
    request: Pieces,
    counts: Arc<Counts>,
}

impl AdmittedCall {
    /// Ends the try with the provider's own count.
    pub fn settle(self, usage: Usage) {
        self.counts.remember(self.request, usage);
        self.tab.settle(usage);
    }
}

pub struct CallPolicy {
    agent: Agent,
    meter: Arc<Meter>,
    model: ModelName,
    tariff: Tariff,
    settings: Settings,
    counts: Arc<Counts>,
    /// When the hour began, and the calls in it that no turn made.
    background: Shared<(Instant, u32)>,
}

impl CallPolicy {
    pub fn new(agent: &Agent, settings: &Settings, meter: &Arc<Meter>, model: ModelName) -> Self {
        Self {
            tariff: Tariff::of(agent, &model),
            settings: settings.clone(),
            counts: Arc::default(),
            background: Shared::new((Instant::now(), 0)),
            agent: agent.clone(),
            meter: Arc::clone(meter),
            model,
        }
    }

    /// The contract as it was at the turn's first call, so that a turn has one set of rules.
    pub fn contract(&self, origin: Option<&Origin>) -> Result<Option<String>, Report> {
        let load = || {
            let config = self.settings.current();
            Ok(contract::load(&self.agent, config.contract.as_deref())?)
        };
        origin.map_or_else(load, |it| it.witness.contract.get_or_init(load).clone())
    }

    /// Counts a call, and refuses one too many.
    pub fn count(&self, origin: Option<&Origin>) -> Result<(), Report> {
        let limit = self.meter.budget().calls_per_turn.get();
        let (calls, subject, what) = match origin {
            Some(Origin { tag, chat, witness }) => {
                let chat = chat.as_ref().map_or("a chat", ChatKey::as_str);
                let what = format!("a turn in {chat} was stopped after {limit} model calls");
                (witness.count_call(), tag.to_string(), what)
            }
            None => {
                let what =
                    format!("the harness was held to {limit} model calls an hour outside any turn");
                (self.count_background(), BACKGROUND.into(), what)
            }
        };
        if calls <= limit {
            return Ok(());
        }
        let report = Report::new(what).hint(
            "if the work needs more, raise the limit with `lnk agent config set budget.calls_per_turn NUMBER`",
        );
        let notice = format!("The agent may have been in a loop: {report}");
        self.tell_daily(&format!("loop {subject}"), notice);
        Err(report)
    }

    /// Leaves a hosted model nothing to do but answer.
    pub fn restrict(&self, dialect: Dialect, request: &mut Value) {
        if matches!(self.model, ModelName::Hosted { .. }) {
            allow::restrict(dialect, request);
        }
        if self.is_openrouter() {
            cache::mark(request);
        }
    }

    fn is_openrouter(&self) -> bool {
        matches!(
            self.model,
            ModelName::Hosted {
                provider: Provider::OpenRouter,
                ..
            }
        )
    }

    /// True the first time for each `subject`, across restarts.
    pub fn is_news(&self, subject: &str) -> bool {
        self.meter.is_news(&format!("{} {subject}", self.model))
    }

    /// Tells the owner.
    pub fn tell(&self, text: String) {
        self.meter.tell(text);
    }

    /// Tells the owner, unless they have been told of `subject` today.
    pub fn tell_daily(&self, subject: &str, text: String) {
        self.meter.tell_daily(subject, text);
    }

    /// Sets the call's cost aside, and holds its answer to what that pays for. `output` is the
    /// length that the harness wants; `None` where the endpoint takes no limit.
    pub async fn admit(
        &self,
        model: &Model,
        origin: Option<&Origin>,
        request: &mut Value,
        output: Option<u64>,
    ) -> Result<AdmittedCall, Report> {
        let api = api::of(model.dialect);
        let chat = origin.and_then(|origin| origin.chat.as_ref());
        let pieces = Pieces::of(request, api.messages_key());
        let demand = Demand {
            chat: chat.map_or(BACKGROUND, ChatKey::as_str).into(),
            model: self.model.to_string(),
            tariff: self.tariff,
            input: self.counts.predict(&pieces, model.window.into()),
            caches_for_an_hour: cache::lasts_an_hour(request),
            output: output.map_or(LONGEST_ANSWER, |it| it.clamp(1, LONGEST_ANSWER)),
            flexible: output.is_some(),
            // Some of OpenRouter's providers cannot be told to stop.
            stops_at_hang_up: api.is_streamed(request) && !self.is_openrouter(),
        };
        let tab = self.meter.admit(demand).await?;
        if output.is_some() && !matches!(self.tariff, Tariff::Free) {
            api.limit_output(request, tab.output());
        }
        Ok(AdmittedCall {
            tab,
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
