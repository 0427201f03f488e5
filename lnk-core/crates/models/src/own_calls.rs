//! Link's own calls to a provider, for a web search or for speech. The budget holds for them too.

use std::sync::Arc;

use bytes::Bytes;
use link_plugin::manifest::Dialect;
use lnk_agent::config::Usd;
use lnk_agent::keys::{KeyError, Keys};
pub use lnk_agent::model::Service;
use lnk_agent::model::{ModelName, Provider, Providers};
use lnk_agent::{Agent, Layout, Report, Settings};

use crate::hosted::Hosted;
use crate::relay::{Source, Upstream, api};
use crate::spend::prices::Price;
use crate::spend::{Demand, Input, Meter, Tariff, Usage};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{model} is not a model of a provider that offers {service}")]
#[diagnostic(code(unsupported), help("`lnk provider list` shows what each offers"))]
struct NotOffered {
    model: ModelName,
    service: Service,
}

#[derive(Clone)]
pub struct OwnCalls {
    layout: Layout,
    agent: Agent,
    settings: Settings,
    meter: Arc<Meter>,
}

/// A service, at a provider whose key the agent has.
pub struct Offering {
    pub provider: Provider,
    /// The id to put in the request.
    pub model: String,
    pub dialect: Dialect,
    upstream: Upstream,
    /// For the tokens.
    tariff: Tariff,
    unit_price: f64,
    meter: Arc<Meter>,
}

pub struct OwnCall<'a> {
    /// Where the ledger puts its cost.
    pub chat: &'a str,
    /// Under the provider's API, as `/messages` is.
    pub endpoint: &'a str,
    pub content_type: &'a str,
    pub body: Vec<u8>,
    /// The most searches, minutes heard, or thousands of characters spoken. All are charged.
    pub units: f64,
    /// The most tokens that it can use besides. The reply's own count is charged.
    pub max_input: u64,
    pub max_output: u64,
}

impl OwnCalls {
    pub fn new(layout: &Layout, agent: &Agent, settings: &Settings, meter: &Arc<Meter>) -> Self {
        Self {
            layout: layout.clone(),
            agent: agent.clone(),
            settings: settings.clone(),
            meter: Arc::clone(meter),
        }
    }

    /// The service by the `chosen` model, or else at the first of the agent's providers that offers it.
    pub async fn find(
        &self,
        service: Service,
        chosen: Option<&ModelName>,
    ) -> Result<Option<Offering>, Report> {
        if let Some(model) = chosen {
            let offering = self.offering(service, model, true)?;
            let model = model.clone();
            return Ok(Some(offering.ok_or(NotOffered { model, service })?));
        }
        let config = self.settings.current();
        let provider = config.model.as_ref().and_then(ModelName::provider);
        let light = config.light_model.iter();
        let cheaper = light.filter(|it| it.provider() == provider);
        let mut offerings = cheaper
            .chain(&config.model)
            .chain(&config.light_model)
            .chain(&config.fallback);
        let found = offerings.find_map(|it| self.offering(service, it, false).transpose());
        found.transpose()
    }

    fn offering(
        &self,
        service: Service,
        model: &ModelName,
        is_chosen: bool,
    ) -> Result<Option<Offering>, Report> {
        let ModelName::Hosted { provider, id } = model else {
            return Ok(None);
        };
        let profile = Providers::load(&self.layout)?.get(provider)?;
        let Some(terms) = profile.services.get(&service).cloned() else {
            return Ok(None);
        };
        let credential = match Keys::of(&self.layout, &self.agent).in_use(&profile) {
            Err(KeyError::Missing(_)) if !is_chosen => return Ok(None),
            credential => credential?,
        };
        let tariff = match terms.model {
            Some(_) => Tariff::Priced(Price::default().into()),
            None => Tariff::of(&self.layout, &self.agent, model),
        };
        let id = terms.model.filter(|_| !is_chosen).unwrap_or(id.clone());
        let hosted = Hosted {
            profile,
            credential,
            id: id.clone(),
        };
        Ok(Some(Offering {
            provider: provider.clone(),
            model: id,
            dialect: hosted.dialect(),
            upstream: Upstream::new(Source::Hosted(hosted))?,
            tariff,
            unit_price: terms.price,
            meter: Arc::clone(&self.meter),
        }))
    }
}

impl Offering {
    /// Returns the body of the reply. It is not tried again.
    pub async fn call(&self, call: OwnCall<'_>) -> Result<Bytes, Report> {
        let fee = Usd::near(call.units * self.unit_price);
        let tariff = match &self.tariff {
            Tariff::Priced(price) => Tariff::Priced(price.with_fee(fee).into()),
            other => other.clone(),
        };
        let is_unpriced = tariff == Tariff::Unknown;
        let demand = Demand {
            chat: call.chat.into(),
            model: self.provider.model(&self.model).to_string(),
            tariff,
            input: Input {
                most: call.max_input,
                likely: call.max_input,
                cached: 0,
            },
            caches_for_an_hour: false,
            output: call.max_output,
            flexible: false,
            stops_at_hang_up: false,
        };
        let reservation = self.meter.admit(demand).await?;
        let fetch = self
            .upstream
            .fetch(call.endpoint, call.content_type, call.body);
        let (outcome, mut usage) = (fetch.await, Usage::default());
        let is_known = match &outcome {
            Ok(reply) => {
                let reply = serde_json::from_slice(reply).unwrap_or_default();
                let is_counted =
                    call.max_input == 0 || api::of(self.dialect).read_usage(&reply, &mut usage);
                usage.billed = usage.billed.or(is_unpriced.then_some(fee));
                is_counted
            }
            Err(failure) => {
                usage.billed = Some(Usd::default());
                !failure.may_be_billed
            }
        };
        reservation.settle(is_known.then_some(usage)).await;
        outcome.map_err(|failure| failure.report)
    }
}
