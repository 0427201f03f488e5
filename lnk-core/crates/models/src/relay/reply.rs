//! The provider's reply to one try, on its way to the harness.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::StatusCode;
use hyper::body::Frame;
use hyper::header::CONTENT_TYPE;
use lnk_net::http;
use lnk_net::http::Response;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::api::{Api, ApiError};
use super::governor::AdmittedCall;
use super::intake::MAX_BODY_BYTES;
use super::refusal::{Kind, Refusal, Verbatim};
use super::stream::{Fault, Scanner};
use super::upstream::{self, Upstream};
use super::witness::{Failure, TurnCalls};
use super::{JSON, NEUTRAL, bridge};
use crate::spend::Usage;

/// A stream is held back until its first output, so that it can still be sent again. A harness
/// that heard nothing for much longer would give up.
const LONGEST_HOLD: Duration = Duration::from_secs(20);
const MAX_HELD_BYTES: usize = 4 << 20;

pub struct Reply {
    /// The harness's dialect.
    pub api: &'static dyn Api,
    /// Set where the provider's dialect is another.
    pub bridge: Option<bridge::Reply>,
    pub upstream: Arc<Upstream>,
    /// The turn that it works for. Any other call has a witness of its own that nobody asks.
    pub witness: Arc<TurnCalls>,
    /// `None` for a free call, and once it is settled.
    pub reservation: Option<AdmittedCall>,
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
        let response = sent.inspect_err(|refusal| self.settle_refused(refusal))?;
        let stream_type = self.upstream.api().framing().content_type();
        let content_type = response.headers().get(CONTENT_TYPE);
        if content_type.map_or(is_streamed, |it| {
            it.as_bytes().starts_with(stream_type.as_bytes())
        }) {
            self.pass_stream(response).await
        } else {
            let passed = self.pass_whole(response).await;
            passed.inspect_err(|refusal| self.settle_refused(refusal))
        }
    }

    fn settle(&mut self, usage: Usage) {
        if let Some(reservation) = self.reservation.take() {
            reservation.settle(usage);
        }
    }

    /// For a refusal that came before any output.
    fn settle_refused(&mut self, refusal: &Refusal) {
        if refusal.kind != Kind::Interrupted {
            self.settle(Usage::default());
        }
    }

    async fn pass_whole(&mut self, response: reqwest::Response) -> Result<Response, Refusal> {
        let interrupted = |reason| Refusal::new(Kind::Interrupted, reason);
        let body = Limited::new(reqwest::Body::from(response), MAX_BODY_BYTES as usize);
        let body = body.collect().await;
        let body = body.map_err(|error| interrupted(link_plugin::describe(&*error)))?;
        let body = body.to_bytes();
        let text = || String::from_utf8_lossy(&body).into_owned();
        let reply: Value = serde_json::from_slice(&body)
            .map_err(|_| interrupted(format!("its reply is not JSON: {}", text())))?;
        if let Some(error) = ApiError::find(&reply) {
            return Err(inside_reply(error, JSON, text()));
        }
        let (theirs, mut usage) = (self.upstream.api(), Usage::default());
        if theirs.read_usage(&reply, &mut usage) {
            self.settle(usage);
        }
        self.witness.set_stop_reason(theirs.stop_reason(&reply));
        self.witness.alive.notify_one();
        let body = self.bridge.take().map_or(body, |it| it.whole(&reply));
        Ok(http::respond(StatusCode::OK, JSON, body))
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
            && let Some(refusal) = self.refusal(&mut stream, &held).await
        {
            return Err(refusal);
        }

        let content_type = self.api.framing().content_type();
        let first = self.with_ending(&mut stream, held.into()).await;
        let rest = stream::unfold((self, stream), |(mut reply, mut stream)| async {
            if stream.has_ended {
                return None;
            }
            let cut = reply.witness.cut.clone();
            let bytes = cut.run_until_cancelled(reply.read(&mut stream)).await?;
            Some((reply.with_ending(&mut stream, bytes).await, (reply, stream)))
        });
        let frames = stream::iter([first]).chain(rest);
        let body = StreamBody::new(frames.map(|bytes| Ok(Frame::data(bytes))));
        Ok(http::respond(StatusCode::OK, content_type, "").map(|_| BodyExt::boxed_unsync(body)))
    }

    /// The next whole events, in the harness's dialect.
    async fn read(&mut self, stream: &mut Stream) -> Bytes {
        let (chunk, scanner) = (stream.response.chunk().await, &mut stream.scanner);
        let bytes = match &chunk {
            Ok(Some(chunk)) => scanner.push(chunk),
            Ok(None) => scanner.finish(None),
            Err(error) => scanner.finish(Some(link_plugin::describe(error))),
        };
        stream.has_ended = !matches!(chunk, Ok(Some(_))) || scanner.fault().is_some();
        self.witness.alive.notify_one();
        // Before the harness can see the end, so that a turn's calls are on record when it ends.
        if scanner.is_complete {
            self.witness.set_stop_reason(scanner.stop_reason);
        }
        match &mut self.reservation {
            Some(_) if scanner.is_counted => self.settle(scanner.usage),
            Some(it) => it.tab.progress(scanner.usage, scanner.written),
            None => {}
        }
        match &mut self.bridge {
            Some(bridge) => bridge.events(&bytes),
            None => bytes,
        }
    }

    /// Why the stream failed, if it has. The harness has yet to be sent `unsent`.
    async fn refusal(&mut self, stream: &mut Stream, unsent: &[u8]) -> Option<Refusal> {
        let refusal = match stream.scanner.fault()?.clone() {
            Fault::Broken(reason) => Refusal::new(Kind::Interrupted, reason),
            Fault::Stated(error) => {
                // OpenAI follows its `error` with a `response.failed`, which alone Codex reads.
                let start = [unsent, stream.scanner.held_back()].concat();
                let events = upstream::read_error(start, &mut stream.response).await;
                inside_reply(error, self.api.framing().content_type(), events)
            }
        };
        if !stream.scanner.has_output {
            self.settle_refused(&refusal);
        }
        self.reservation = None;
        Some(refusal)
    }

    /// `bytes`, and then an error if the stream has failed.
    async fn with_ending(&mut self, stream: &mut Stream, bytes: Bytes) -> Bytes {
        let Some(refusal) = self.refusal(stream, &[]).await else {
            return bytes;
        };
        let failure = Failure::of(&refusal, &self.upstream);
        let event = self.upstream.mask(&match &refusal.verbatim {
            _ if refusal.kind != Kind::Request => self.api.error_event(NEUTRAL),
            Some(verbatim) if self.bridge.is_none() => verbatim.body.clone(),
            _ => self.api.error_event(&refusal.reason),
        });
        self.witness.fail(failure);
        [&bytes[..], event.as_bytes()].concat().into()
    }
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
