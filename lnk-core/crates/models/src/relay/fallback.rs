//! Which model a call goes to, and which one next if that cannot answer.
//!
//! Every model gets the request with the contract in it, and `Call` applies the allowlist and the
//! budget to each try, so no route goes round the owner's rules.

use std::sync::Arc;

use hyper::StatusCode;
use hyper::header::HeaderMap;
use lnk_agent::Report;
use lnk_agent::model::ModelName;
use lnk_net::http::Response;
use serde_json::Value;

use super::backoff::Patience;
use super::call::Call;
use super::policy::CallOrigin;
use super::refusal::{Kind, Refusal};
use super::route::Route;
use super::turns::TurnCalls;
use super::{NEUTRAL, Relay, api, refuse};

/// A call of the harness's, before a model is chosen for it.
pub struct Dispatch<'a> {
    pub relay: &'a Relay,
    pub origin: Option<CallOrigin>,
    /// The turn whose own work it is. `None` for a summary, a title and other side work.
    pub turn: Option<Arc<TurnCalls>>,
    pub endpoint: &'a str,
    pub headers: &'a HeaderMap,
    /// In the harness's API.
    pub body: Value,
}

/// The models for one call.
struct Candidates {
    /// The best first.
    models: Vec<ModelName>,
    /// It may be too small for the work, so any refusal of its passes the call on.
    light: Option<ModelName>,
}

/// A model that did not answer.
struct Miss {
    model: ModelName,
    report: Report,
    /// `None` if it could not even be called, as when its key is missing.
    refused: Option<(Arc<Route>, Refusal)>,
}

impl Dispatch<'_> {
    pub async fn run(self) -> Response {
        let (api, calls) = (self.relay.api(), self.turn.clone().unwrap_or_default());
        let held = self.origin.as_ref().map(|origin| Arc::clone(&origin.calls));
        let answer = async {
            let response = self.answer(&calls).await;
            if let Some(turn) = held {
                turn.wait_until_it_may_act().await;
            }
            response
        };
        let response = calls.cut.run_until_cancelled(answer).await;
        response.unwrap_or_else(|| refuse(api, StatusCode::BAD_REQUEST, NEUTRAL))
    }

    async fn answer(mut self, calls: &Arc<TurnCalls>) -> Response {
        let (relay, outages) = (self.relay, &self.relay.routes.outages);
        let Candidates { models, light } = self.candidates();
        let is_counted = !relay.api().is_free(self.endpoint) && models != [ModelName::Echo];
        if is_counted && let Err(report) = relay.policy.count(self.origin.as_ref()).await {
            return relay.deny(calls, report);
        }
        // A turn stays with the model that took it over, whose reasoning another could not read.
        let last = calls.model.lock().clone();
        let mut order = Vec::from_iter(&models);
        order.sort_by_key(|it| (Some(*it) != last.as_ref(), outages.is_paused(it)));
        if !relay.api().is_answer(self.endpoint) {
            order.truncate(1);
        }
        let is_alone = order.len() == 1;
        let mut misses = Vec::new();
        for model in order {
            let route = match relay.routes.to(model, &relay.model, &relay.policy).await {
                Ok(Some(route)) => route,
                Ok(None) => return relay.echo(calls, self.endpoint, &self.body),
                Err(report) => {
                    misses.push(self.miss(model, report, None));
                    continue;
                }
            };
            let (patience, body) = match outages.has(model) {
                _ if is_alone => (Patience::Full, self.body.take()),
                true => (Patience::None, self.body.clone()),
                false => (Patience::Brief, self.body.clone()),
            };
            let mut call = self.call(&route, body);
            let refusal = match call.make(calls, patience).await {
                Ok(response) => return self.answered(calls, &models, model, response),
                Err(refusal) => refusal,
            };
            if is_alone || (refusal.kind == Kind::Request && Some(model) != light.as_ref()) {
                return call.fail(calls, refusal, "").await;
            }
            if refusal.kind != Kind::Request {
                let report = route.upstream.report(&refusal);
                misses.push(self.miss(model, report, Some((Arc::clone(&route), refusal))));
            }
        }
        self.last_resort(calls, &models, misses).await
    }

    fn candidates(&self) -> Candidates {
        let config = self.relay.policy.settings().current();
        let chat = self.origin.as_ref().and_then(|it| it.chat.as_ref());
        let first = match chat.and_then(|chat| config.schedule_model(chat)) {
            Some(named) if named.means_light() => config.light_model.as_ref(),
            named => named,
        };
        let first = first.unwrap_or(&self.relay.routes.own);
        let answers_no_message = self.turn.as_ref().is_none_or(|turn| turn.is_unmarked);
        // A call with tools outside any turn is a sub-agent's, and no side work.
        let is_side_work = answers_no_message && api::tools_in(&self.body).next().is_none();
        let light = config.light_model.as_ref().filter(|_| is_side_work);
        let mut models = Vec::new();
        for model in light.into_iter().chain([first]).chain(&config.fallback) {
            if !models.contains(model) && (model == first || *model != ModelName::Echo) {
                models.push(model.clone());
            }
        }
        let light = light.filter(|it| *it != first).cloned();
        Candidates { models, light }
    }

    fn call<'a>(&'a self, route: &'a Route, mut body: Value) -> Call<'a> {
        let (api, model) = (self.relay.api(), &route.target.model);
        if *model != self.relay.model {
            body["model"] = model.id.as_str().into();
            let longest = model.max_output.into();
            if api.output_limit(&body).is_some_and(|it| it > longest) {
                api.limit_output(&mut body, longest);
            }
        }
        Call {
            relay: self.relay,
            model,
            policy: &route.policy,
            upstream: &route.upstream,
            omitted: &route.omitted,
            origin: self.origin.clone(),
            turn: self.turn.clone(),
            endpoint: self.endpoint,
            headers: self.headers,
            body,
        }
    }

    fn miss(
        &self,
        model: &ModelName,
        report: Report,
        refused: Option<(Arc<Route>, Refusal)>,
    ) -> Miss {
        tracing::warn!("model: {model} cannot answer: {}", report.message);
        let wait = refused.as_ref().and_then(|(_, it)| it.retry_after);
        self.relay.routes.outages.note(model, &report.message, wait);
        Miss {
            model: model.clone(),
            report,
            refused,
        }
    }

    /// `response` may also be Link's own refusal, as when the budget is spent.
    fn answered(
        &self,
        calls: &TurnCalls,
        models: &[ModelName],
        model: &ModelName,
        response: Response,
    ) -> Response {
        if response.status().is_success() && self.relay.api().is_answer(self.endpoint) {
            let outages = &self.relay.routes.outages;
            outages.end(model);
            *calls.model.lock() = Some(model.clone());
            let better = models.iter().take_while(|it| *it != model);
            let news = Vec::from_iter(better.filter_map(|it| outages.note_stand_in(it, model)));
            if !news.is_empty() {
                self.relay.policy.notify_owner(news.join("\n"));
            }
        }
        response
    }

    /// No model has answered. One that may yet is waited for, as it would be without a fallback.
    async fn last_resort(
        &self,
        calls: &Arc<TurnCalls>,
        models: &[ModelName],
        mut misses: Vec<Miss>,
    ) -> Response {
        let may_pass = |it: &Refusal| it.kind != Kind::Permanent;
        misses.sort_by_key(|miss| {
            let is_hopeful = miss.refused.iter().any(|(_, it)| may_pass(it));
            (!is_hopeful, models.iter().position(|it| *it == miss.model))
        });
        let mut misses = misses.into_iter();
        let Some(mut best) = misses.next() else {
            return refuse(self.relay.api(), StatusCode::BAD_REQUEST, NEUTRAL);
        };
        let also = |it: Miss| format!("; nor can {} answer ({})", it.model, it.report.message);
        let others = String::from_iter(misses.map(also));
        let Some((route, mut refusal)) = best.refused else {
            best.report.message += &others;
            return self.relay.deny(calls, best.report);
        };
        let mut call = self.call(&route, self.body.clone());
        if may_pass(&refusal) {
            refusal = match call.make(calls, Patience::Full).await {
                Ok(response) => return self.answered(calls, models, &best.model, response),
                Err(refusal) => refusal,
            };
        }
        call.fail(calls, refusal, &others).await
    }
}
