//! One call of the harness's, and the tries that it takes.

use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use hyper::header::HeaderMap;
use lnk_net::http;
use lnk_net::http::Response;
use serde_json::Value;

use super::backoff::Backoff;
use super::governor::{AdmittedCall, Origin};
use super::omit::{Omission, Omitted};
use super::parts::Fingerprint;
use super::refusal::{Kind, Refusal};
use super::reply::Reply;
use super::upstream::{Source, Upstream};
use super::witness::{Failure, TurnCalls};
use super::{NEUTRAL, Relay, bridge, refuse};

/// The chat is told once a call's waits come to this much.
const LONG_WAIT: Duration = Duration::from_secs(10);

pub struct Call<'a> {
    pub relay: &'a Relay,
    pub upstream: &'a Arc<Upstream>,
    pub omitted: &'a Omitted,
    pub origin: Option<Origin>,
    /// The turn whose own work it is. `None` for a summary, a title and other side work.
    pub turn: Option<Arc<TurnCalls>>,
    pub endpoint: &'a str,
    pub headers: &'a HeaderMap,
    pub body: Value,
}

/// Parts that were taken out of the request, to see whether they were what the provider refused.
struct Trial {
    omission: Omission,
    parts: Vec<Fingerprint>,
    refusal: Refusal,
}

impl Call<'_> {
    pub async fn make(self) -> Response {
        let (api, witness) = (self.relay.api(), self.turn.clone().unwrap_or_default());
        let response = witness.cut.run_until_cancelled(self.run(&witness)).await;
        response.unwrap_or_else(|| refuse(api, StatusCode::BAD_REQUEST, NEUTRAL))
    }

    async fn run(mut self, witness: &Arc<TurnCalls>) -> Response {
        let (relay, api) = (self.relay, self.relay.api());
        let is_billed = !api.is_free(self.endpoint);
        if is_billed && let Err(report) = relay.governor.count(self.origin.as_ref()) {
            return relay.deny(witness, report);
        }
        let usual_output = relay.model.max_output.into();
        let output = api
            .is_answer(self.endpoint)
            .then(|| api.output_limit(&self.body).unwrap_or(usual_output));
        let earlier_failures = witness.failures();
        let mut backoff = Backoff::new(matches!(self.upstream.source, Source::Local(_)));
        let mut trials = Vec::new();
        self.omitted.remove_from(api, &mut self.body);
        loop {
            // Each try is admitted by itself: nothing is set aside during a wait.
            let reservation = if is_billed {
                let origin = self.origin.as_ref();
                match relay
                    .governor
                    .admit(&relay.model, origin, &mut self.body, output)
                    .await
                {
                    Ok(reservation) => Some(reservation),
                    Err(report) => return relay.deny(witness, report),
                }
            } else {
                None
            };
            let refusal = match self.try_once(witness, reservation).await {
                Ok(response) => {
                    witness.recover(earlier_failures);
                    trials.iter().for_each(|trial| self.confirm(trial));
                    return response;
                }
                Err(refusal) => refusal,
            };
            let waited = backoff.waited();
            if let Some(wait) = backoff.after(&refusal) {
                let is_news = waited < LONG_WAIT && backoff.waited() >= LONG_WAIT;
                self.wait(witness, &refusal, wait, is_news).await;
            } else if let Some((omission, parts)) = self.suspects(&refusal) {
                omission.remove(api, &mut self.body, |_| true);
                trials.push(Trial {
                    omission,
                    parts,
                    refusal,
                });
            } else {
                // A harness knows the complaint about its reasoning, and may do better than Link.
                let first = trials.into_iter().find(|trial| {
                    trial.omission == Omission::Reasoning && refusal.kind == Kind::Request
                });
                return self.fail(witness, first.map_or(refusal, |trial| trial.refusal));
            }
        }
    }

    fn is_bridged(&self) -> bool {
        self.upstream.source.dialect() != self.relay.model.dialect
    }

    /// Sends the request, in the provider's own dialect.
    async fn try_once(
        &mut self,
        witness: &Arc<TurnCalls>,
        reservation: Option<AdmittedCall>,
    ) -> Result<Response, Refusal> {
        let theirs = self.upstream.api();
        let mut bridged = self.is_bridged().then(|| bridge::request(&self.body));
        let reply = Reply {
            api: self.relay.api(),
            bridge: bridged.is_some().then(bridge::Reply::new),
            upstream: Arc::clone(self.upstream),
            witness: Arc::clone(witness),
            reservation,
        };
        let (endpoint, body) = match &mut bridged {
            Some(body) => (theirs.endpoints()[0], body),
            None => (self.endpoint, &mut self.body),
        };
        theirs.complete(body, self.relay.model.window);
        let sent = self.upstream.post(endpoint, self.headers, body.to_string());
        reply.pass(sent.await, theirs.is_streamed(body)).await
    }

    async fn wait(&self, witness: &TurnCalls, refusal: &Refusal, wait: Duration, is_news: bool) {
        let (report, seconds) = (self.upstream.report(refusal), wait.as_secs_f64().ceil());
        tracing::info!("model: {}; trying again in {seconds} s", report.message);
        match &self.origin {
            Some(origin) => {
                let cause = report.message.trim_end_matches('.');
                let notice =
                    format!("The model is delayed ({cause}). Link tries again in {seconds} s");
                origin.witness.excuse(wait, is_news.then_some(notice));
            }
            // A summary shows no sign of the turn that waits for it.
            None => self.relay.witnesses.excuse_all(wait),
        }
        witness.set_delay(report);
        tokio::time::sleep(wait).await;
    }

    /// The parts that the provider may have refused, if it is for Link to try without them.
    fn suspects(&mut self, refusal: &Refusal) -> Option<(Omission, Vec<Fingerprint>)> {
        if refusal.kind != Kind::Request || refusal.is_overflow() {
            return None;
        }
        let omission = if refusal.is_stale_reasoning() {
            Omission::Reasoning
        } else {
            Omission::Attachments
        };
        let parts = omission.find(self.relay.api(), &mut self.body);
        let subject = format!("refused {}", hex::encode(parts.last()?));
        // Otherwise the harness gets one chance, since it may make a picture smaller.
        let is_for_link = omission == Omission::Reasoning
            || refusal.is_unusable_attachment()
            || !self.relay.governor.is_news(&subject);
        is_for_link.then_some((omission, parts))
    }

    /// The call was answered without the trial's parts, so later calls go without them too.
    fn confirm(&self, trial: &Trial) {
        self.omitted.remember(&trial.parts);
        let cause = self.upstream.report(&trial.refusal).message;
        tracing::info!(
            "model: answered without its {:?} after: {cause}",
            trial.omission
        );
        if let (Omission::Attachments, Some(newest)) = (trial.omission, trial.parts.last())
            && (self.relay.governor).is_news(&format!("omitted {}", hex::encode(newest)))
        {
            let notice = format!(
                "The chat goes on without the pictures and files sent so far, which the model cannot see ({cause})."
            );
            match &self.turn {
                Some(turn) => turn.add_note(notice),
                None => self.relay.governor.tell(notice),
            }
        }
    }

    /// Records the real reason for the user, and answers with what the harness may know of it.
    fn fail(&self, witness: &TurnCalls, refusal: Refusal) -> Response {
        let (api, failure) = (self.relay.api(), Failure::of(&refusal, self.upstream));
        // A harness answers an overflow by sending less, and a refused key fails its turns too.
        let is_loss = refusal.kind != Kind::Permanent && !refusal.is_overflow();
        if self.turn.is_none() && is_loss && !api.is_free(self.endpoint) {
            let notice = format!(
                "A model call for side work, such as a summary, failed: {}",
                failure.report.message
            );
            (self.relay.governor).tell_daily(&format!("side {:?}", refusal.kind), notice);
        }
        witness.fail(failure);
        match refusal.verbatim {
            _ if refusal.kind != Kind::Request => refuse(api, StatusCode::BAD_REQUEST, NEUTRAL),
            Some(it) if !self.is_bridged() => {
                http::respond(it.status, it.content_type, self.upstream.mask(&it.body))
            }
            _ => refuse(
                api,
                StatusCode::BAD_REQUEST,
                &self.upstream.mask(&refusal.reason),
            ),
        }
    }
}
