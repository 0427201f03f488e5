//! One call of the harness's, and the tries that it takes.

use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use hyper::header::HeaderMap;
use link_plugin::setup::Model;
use lnk_net::http;
use lnk_net::http::Response;
use serde_json::Value;
use tokio::time::timeout;

use super::backoff::{Backoff, Patience};
use super::omit::{Omission, Omitted};
use super::parts::Fingerprint;
use super::policy::{AdmittedCall, CallOrigin, CallPolicy};
use super::refusal::{Kind, Refusal};
use super::reply::Reply;
use super::translate::{self, Objection};
use super::turns::{Failure, TurnCalls};
use super::upstream::{Source, Upstream};
use super::witness::Witness;
use super::{NEUTRAL, Relay, cache, pace, refuse};
use crate::codec::{self, Translation};

/// The chat is told once a call's waits come to this much.
const LONG_WAIT: Duration = Duration::from_secs(10);
const SILENCE_BEFORE_FALLBACK: Duration = Duration::from_secs(120);

pub struct Call<'a> {
    pub relay: &'a Relay,
    /// The model that it goes to, with the harness's API.
    pub model: &'a Model,
    pub policy: &'a CallPolicy,
    pub upstream: &'a Arc<Upstream>,
    pub omitted: &'a Omitted,
    pub origin: Option<CallOrigin>,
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
    /// Fails only while the harness has been sent nothing.
    pub async fn make(
        &mut self,
        calls: &Arc<TurnCalls>,
        patience: Patience,
    ) -> Result<Response, Refusal> {
        let (relay, api) = (self.relay, self.relay.api());
        if self.is_translated() && !api.is_answer(self.endpoint) {
            return Ok(translate::other_endpoint(api, self.endpoint, &self.body));
        }
        let unsendable =
            |error: codec::Untranslatable| Refusal::new(Kind::Request, error.to_string());
        let translation = self.adapt().map_err(unsendable)?;
        // From here on, the request is in the provider's API.
        let api = self.upstream.api();
        let is_billed = !api.is_free(self.endpoint);
        let usual_output = self.model.max_output.into();
        let output = api
            .is_answer(self.endpoint)
            .then(|| api.output_limit(&self.body).unwrap_or(usual_output));
        let earlier_failures = calls.failures();
        let mut backoff = Backoff::new(matches!(self.upstream.source, Source::Local(_)), patience);
        let mut trials = Vec::new();
        self.omitted.remove_from(api, &mut self.body);
        loop {
            // Each try is admitted by itself: nothing is set aside during a wait.
            let reservation = if is_billed {
                let origin = self.origin.as_ref();
                match self
                    .policy
                    .admit(self.model, api, origin, &mut self.body, output)
                    .await
                {
                    Ok(reservation) => Some(reservation),
                    Err(report) => return Ok(relay.deny(calls, report)),
                }
            } else {
                None
            };
            let refusal = match self
                .try_once(calls, translation.as_ref(), reservation, patience)
                .await
            {
                Ok(response) => {
                    calls.recover(earlier_failures);
                    for trial in &trials {
                        self.confirm(trial).await;
                    }
                    return Ok(response);
                }
                Err(refusal) => refusal,
            };
            let waited = backoff.waited();
            if let Some(wait) = backoff.after(&refusal) {
                let is_long = waited < LONG_WAIT && backoff.waited() >= LONG_WAIT;
                self.wait(calls, &refusal, wait, is_long).await;
            } else if let Some((omission, parts)) = self.suspects(&refusal).await {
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
                return Err(first.map_or(refusal, |trial| trial.refusal));
            }
        }
    }

    fn is_translated(&self) -> bool {
        self.upstream.source.dialect() != self.relay.model.dialect
    }

    /// Puts the request in the provider's API. The owner's rules then apply to what is sent.
    fn adapt(&mut self) -> Result<Option<Translation>, codec::Untranslatable> {
        let (model, theirs) = (self.model, self.upstream.api());
        let translation = codec::adapt(
            &mut self.body,
            model.dialect,
            theirs.dialect(),
            &model.id,
            model.max_output,
        )?;
        if translation.is_some() {
            self.endpoint = theirs.endpoints()[0];
        }
        self.policy.restrict(theirs.dialect(), &mut self.body);
        if self.suits_an_hours_cache() {
            cache::keep_for_an_hour(&mut self.body);
        }
        Ok(translation)
    }

    /// What side work adds to a chat's prompt is not read again.
    fn suits_an_hours_cache(&self) -> bool {
        let chat = self.origin.as_ref().and_then(|it| it.chat.as_ref());
        let chat = chat.filter(|_| self.turn.is_some() && cache::is_claude(&self.body));
        let times = chat.map(|chat| self.relay.journal.message_times(chat, pace::MESSAGES));
        matches!(times, Some(Ok(times)) if pace::suits_an_hour(&times))
    }

    async fn try_once(
        &mut self,
        calls: &Arc<TurnCalls>,
        translation: Option<&Translation>,
        reservation: Option<AdmittedCall>,
        patience: Patience,
    ) -> Result<Response, Refusal> {
        let longest = self.longest_silence(patience);
        let (theirs, body) = (self.upstream.api(), &mut self.body);
        let chat = self.origin.as_ref().and_then(|it| it.chat.as_ref());
        let reply = Reply {
            api: self.relay.api(),
            translator: translation.map(Translation::translator),
            upstream: Arc::clone(self.upstream),
            calls: Arc::clone(calls),
            reservation,
            witness: Witness::new(&self.relay.activity, chat, self.relay.api()),
        };
        theirs.complete(body, self.model.window);
        // The harness's own headers are about its own API.
        let none = HeaderMap::new();
        let headers = translation.map_or(self.headers, |_| &none);
        let sent = timeout(longest, self.upstream.post(self.endpoint, headers, body)).await;
        let sent = sent.unwrap_or_else(|_| {
            let reason = format!("it said nothing for {} s", longest.as_secs());
            Err(Refusal::new(Kind::Interrupted, reason))
        });
        reply.pass(sent, theirs.is_streamed(body)).await
    }

    /// A provider that hangs is given up while the turn still has time for another. Only a stream
    /// from a provider begins promptly: a local server may first load its model.
    fn longest_silence(&self, patience: Patience) -> Duration {
        let is_prompt = matches!(self.upstream.source, Source::Hosted(_))
            && self.upstream.api().is_streamed(&self.body);
        if patience == Patience::Full || !is_prompt {
            return Duration::MAX;
        }
        SILENCE_BEFORE_FALLBACK.min(self.policy.settings().current().turn_timeout.0 / 2)
    }

    async fn wait(&self, calls: &TurnCalls, refusal: &Refusal, wait: Duration, is_long: bool) {
        let (report, seconds) = (self.upstream.report(refusal), wait.as_secs_f64().ceil());
        tracing::info!("model: {}; trying again in {seconds} s", report.message);
        match &self.origin {
            Some(origin) => {
                let cause = report.message.trim_end_matches('.');
                let notice =
                    format!("The model is delayed ({cause}). Link tries again in {seconds} s");
                origin.calls.allow_silence(wait, is_long.then_some(notice));
            }
            // A summary shows no sign of the turn that waits for it.
            None => self.relay.turns.allow_silence(wait),
        }
        calls.set_delay(report);
        tokio::time::sleep(wait).await;
    }

    /// The parts that the provider may have refused, if it is for Link to try without them.
    async fn suspects(&mut self, refusal: &Refusal) -> Option<(Omission, Vec<Fingerprint>)> {
        if refusal.kind != Kind::Request || refusal.is_overflow() {
            return None;
        }
        let setting = Omission::refused_setting(refusal, &self.body);
        let omission = match setting.filter(|_| self.is_translated()) {
            _ if refusal.is_stale_reasoning() => Omission::Reasoning,
            Some(setting) => setting,
            None => Omission::Attachments,
        };
        let parts = omission.find(self.upstream.api(), &mut self.body);
        let subject = format!("refused {}", hex::encode(parts.last()?));
        // Otherwise the harness gets one chance, since it may make a picture smaller.
        let is_for_link = omission != Omission::Attachments
            || refusal.is_unusable_attachment()
            || !self.policy.is_first_time(&subject).await;
        is_for_link.then_some((omission, parts))
    }

    /// The call was answered without the trial's parts, so later calls go without them too.
    async fn confirm(&self, trial: &Trial) {
        self.omitted.remember(&trial.parts);
        let cause = self.upstream.report(&trial.refusal).message;
        tracing::info!(
            "model: answered without its {:?} after: {cause}",
            trial.omission
        );
        if let (Omission::Attachments, Some(newest)) = (trial.omission, trial.parts.last())
            && let subject = format!("omitted {}", hex::encode(newest))
            && self.policy.is_first_time(&subject).await
        {
            let notice = format!(
                "The chat goes on without the pictures and files sent so far, which the model cannot see ({cause})."
            );
            match &self.turn {
                Some(turn) => turn.add_note(notice),
                None => self.relay.policy.notify_owner(notice),
            }
        }
    }

    /// Records the real reason for the user, and answers with what the harness may know of it.
    /// The user is told `besides` after the reason.
    pub async fn fail(&self, calls: &TurnCalls, refusal: Refusal, besides: &str) -> Response {
        let (api, mut failure) = (self.relay.api(), Failure::of(&refusal, self.upstream));
        failure.report.message += besides;
        // A harness answers an overflow by sending less, and a refused key fails its turns too.
        let is_loss = refusal.kind != Kind::Permanent && !refusal.is_overflow();
        if self.turn.is_none() && is_loss && !api.is_free(self.endpoint) {
            let notice = format!(
                "A model call for side work, such as a summary, failed: {}",
                failure.report.message
            );
            let subject = format!("side {:?}", refusal.kind);
            self.relay.policy.notify_daily(&subject, notice).await;
        }
        calls.fail(failure);
        match &refusal.verbatim {
            _ if refusal.kind != Kind::Request => refuse(api, StatusCode::BAD_REQUEST, NEUTRAL),
            Some(it) if !self.is_translated() => {
                http::respond(it.status, it.content_type, self.upstream.mask(&it.body))
            }
            _ => Objection::new(api, &refusal, self.upstream.mask(&refusal.reason))
                .response(self.upstream.api().is_streamed(&self.body)),
        }
    }
}
