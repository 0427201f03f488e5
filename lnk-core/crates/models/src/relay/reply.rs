//! The provider's reply to one try, on its way to the harness.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use hyper::StatusCode;
use hyper::header::CONTENT_TYPE;
use lnk_net::client::read_body;
use lnk_net::http;
use lnk_net::http::{Body, Response};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::api::{Api, ApiError};
use super::intake::MAX_BODY_BYTES;
use super::policy::AdmittedCall;
use super::refusal::{Kind, Refusal, Verbatim};
use super::stream::{Scanner, StreamError};
use super::translate::Objection;
use super::turns::{Failure, TurnCalls};
use super::upstream::{self, Upstream};
use super::witness::Witness;
use super::{JSON, NEUTRAL};
use crate::codec::{Ending, Translator};
use crate::spend::Usage;

/// A stream is held back until its first output, so that it can still be sent again. A harness
/// that received nothing for much longer would give up.
const LONGEST_HOLD: Duration = Duration::from_secs(20);
const MAX_HELD_BYTES: usize = 4 << 20;

pub struct Reply {
    /// The harness's dialect.
    pub api: &'static dyn Api,
    /// Set where the provider's dialect is another.
    pub translator: Option<Translator>,
    pub upstream: Arc<Upstream>,
    /// The turn that it works for. Any other call has a record of its own that nobody reads.
    pub calls: Arc<TurnCalls>,
    /// `None` for a free call, and once it is settled.
    pub reservation: Option<AdmittedCall>,
    pub witness: Witness,
}

/// A streamed reply, as far as it has been read.
struct Stream {
    response: reqwest::Response,
    scanner: Scanner,
    has_ended: bool,
}

impl Reply {
    /// Fails only while the harness has been sent nothing.
    pub async fn pass(
        mut self,
        sent: Result<reqwest::Response, Refusal>,
        is_streamed: bool,
    ) -> Result<Response, Refusal> {
        let stream_type = self.upstream.api().framing().content_type();
        let is_stream = |response: &reqwest::Response| {
            let stated = response.headers().get(CONTENT_TYPE);
            stated.map_or(is_streamed, |it| {
                it.as_bytes().starts_with(stream_type.as_bytes())
            })
        };
        let passed = match sent {
            Ok(response) if is_stream(&response) => return self.pass_stream(response).await,
            Ok(response) => self.pass_whole(response, is_streamed).await,
            Err(refusal) => Err(refusal),
        };
        if let Err(refusal) = &passed {
            self.settle(usage_of_refused(refusal)).await;
        }
        passed
    }

    /// Comes before the harness can see the end, so that a turn's calls are on record when it ends.
    async fn settle(&mut self, usage: Option<Usage>) {
        if let Some(reservation) = self.reservation.take() {
            reservation.settle(usage).await;
        }
    }

    async fn pass_whole(
        &mut self,
        response: reqwest::Response,
        is_streamed: bool,
    ) -> Result<Response, Refusal> {
        let interrupted = |reason| Refusal::new(Kind::Interrupted, reason);
        let body = read_body(response, MAX_BODY_BYTES as usize).await;
        let body = body.map_err(|error| interrupted(link_plugin::describe(&*error)))?;
        let text = || String::from_utf8_lossy(&body).into_owned();
        let reply: Value = serde_json::from_slice(&body)
            .map_err(|_| interrupted(format!("its reply is not JSON: {}", text())))?;
        if let Some(error) = ApiError::find(&reply) {
            return Err(inside_reply(error, JSON, text()));
        }
        let (theirs, mut usage) = (self.upstream.api(), Usage::default());
        let is_counted = theirs.read_usage(&reply, &mut usage);
        self.settle(is_counted.then_some(usage)).await;
        let stop_reason = theirs.stop_reason(&reply);
        self.calls.set_stop_reason(stop_reason);
        self.calls.alive.notify_one();
        let ending = Ending { stop_reason, usage };
        let (content_type, body) = match self.translator.take() {
            None => {
                self.witness.whole(&reply);
                (JSON, body)
            }
            Some(it) if is_streamed => {
                let events = it.whole_as_stream(&reply, ending);
                self.witness.events(events.as_bytes());
                (self.api.framing().content_type(), events.into())
            }
            Some(it) => {
                let reply = it.whole(&reply, ending);
                self.witness.whole(&reply);
                (JSON, reply.to_string().into())
            }
        };
        self.witness.finish();
        Ok(http::respond(StatusCode::OK, content_type, body))
    }

    async fn pass_stream(mut self, response: reqwest::Response) -> Result<Response, Refusal> {
        let mut stream = Stream {
            response,
            scanner: Scanner::new(self.upstream.api()),
            has_ended: false,
        };
        let (deadline, mut held) = (Instant::now() + LONGEST_HOLD, Vec::new());
        while !(stream.has_ended || stream.scanner.has_output || held.len() > MAX_HELD_BYTES)
            && let Ok(bytes) = timeout_at(deadline, self.read(&mut stream)).await
        {
            held.extend_from_slice(&bytes);
        }
        if !stream.scanner.has_output
            && let Some(refusal) = self.conclude(&mut stream, &held).await
        {
            return Err(refusal);
        }

        let content_type = self.api.framing().content_type();
        let first = self.with_ending(&mut stream, held.into()).await;
        let rest = stream::unfold((self, stream), |(mut reply, mut stream)| async {
            if stream.has_ended {
                return None;
            }
            let cut = reply.calls.cut.clone();
            let bytes = cut.run_until_cancelled(reply.read(&mut stream)).await?;
            Some((reply.with_ending(&mut stream, bytes).await, (reply, stream)))
        });
        let frames = stream::iter([first]).chain(rest);
        let body = Body::from_stream(frames.map(Ok::<_, Infallible>));
        Ok(http::respond(StatusCode::OK, content_type, body))
    }

    /// The next whole events, in the harness's dialect. Nothing is lost if this is cancelled.
    async fn read(&mut self, stream: &mut Stream) -> Bytes {
        let (chunk, scanner) = (stream.response.chunk().await, &mut stream.scanner);
        let bytes = match &chunk {
            Ok(Some(chunk)) => scanner.push(chunk),
            Ok(None) => scanner.finish(None),
            Err(error) => scanner.finish(Some(link_plugin::describe(error))),
        };
        let is_over = !matches!(chunk, Ok(Some(_)));
        let bytes = match &mut self.translator {
            Some(translator) => translate(translator, &bytes, scanner, is_over).into(),
            None => bytes,
        };
        stream.has_ended = is_over || scanner.fault().is_some();
        self.calls.alive.notify_one();
        self.witness.events(&bytes);
        if scanner.is_complete {
            self.witness.finish();
            self.calls.set_stop_reason(scanner.stop_reason);
        }
        if let Some(it) = &mut self.reservation {
            it.reservation.progress(scanner.usage, scanner.written);
        }
        bytes
    }

    /// Settles a stream that is over, and says why it failed, if it has. The harness has yet to be
    /// sent `unsent`.
    async fn conclude(&mut self, stream: &mut Stream, unsent: &[u8]) -> Option<Refusal> {
        let scanner = &stream.scanner;
        let counted = scanner.is_counted.then_some(scanner.usage);
        if counted.is_some() || (stream.has_ended && scanner.fault().is_none()) {
            self.settle(counted).await;
        }
        let refusal = match stream.scanner.fault()?.clone() {
            StreamError::Broken(reason) => Refusal::new(Kind::Interrupted, reason),
            StreamError::Stated(error) => {
                // OpenAI follows its `error` with a `response.failed`, which alone Codex reads.
                let start = [unsent, stream.scanner.held_back()].concat();
                let events = upstream::read_error(start, &mut stream.response).await;
                inside_reply(error, self.api.framing().content_type(), events)
            }
        };
        let usage = usage_of_refused(&refusal).filter(|_| !stream.scanner.has_output);
        self.settle(usage).await;
        Some(refusal)
    }

    /// `bytes`, and then an error if the stream has failed.
    async fn with_ending(&mut self, stream: &mut Stream, bytes: Bytes) -> Bytes {
        let Some(refusal) = self.conclude(stream, &[]).await else {
            return bytes;
        };
        let failure = Failure::of(&refusal, &self.upstream);
        let event = self.upstream.mask(&match &refusal.verbatim {
            _ if refusal.kind != Kind::Request => self.api.error_event(NEUTRAL),
            Some(verbatim) if self.translator.is_none() => verbatim.body.clone(),
            _ => Objection::new(self.api, &refusal, refusal.reason.clone()).event(),
        });
        self.calls.fail(failure);
        [&bytes[..], event.as_bytes()].concat().into()
    }
}

/// Translates the `events` that `scanner` has just passed, and ends an answer that is complete.
fn translate(
    translator: &mut Translator,
    events: &[u8],
    scanner: &mut Scanner,
    is_over: bool,
) -> String {
    let mut events = translator.events(events).unwrap_or_else(|error| {
        scanner.break_off(error.to_string());
        String::new()
    });
    if is_over && scanner.fault().is_none() {
        let (stop_reason, usage) = (scanner.stop_reason, scanner.usage);
        events += &translator.end(Ending { stop_reason, usage });
    }
    events
}

/// A refusal before any output costs nothing, unless the provider may have done the work.
fn usage_of_refused(refusal: &Refusal) -> Option<Usage> {
    (refusal.kind != Kind::Interrupted).then(Usage::default)
}

/// An error that came with the status 200.
fn inside_reply(error: ApiError, content_type: &'static str, body: String) -> Refusal {
    let mut refusal = Refusal::stated(error, None, None, Duration::ZERO);
    refusal.verbatim = Some(Verbatim {
        status: StatusCode::OK,
        content_type,
        body,
    });
    refusal
}
