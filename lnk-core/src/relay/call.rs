//! One call on its way to the provider and back.

use std::sync::Arc;

use bytes::Bytes;
use futures::stream;
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::StatusCode;
use hyper::body::Frame;
use hyper::header::{CONTENT_TYPE, HeaderMap};
use serde_json::Value;

use super::api::{self, Api};
use super::bridge;
use super::stream::Scanner;
use super::upstream::{Refusal, Upstream};
use super::witness::{Failure, Witness};
use super::{JSON, MAX_BODY_BYTES, NEUTRAL, refuse};
use crate::http::{self, Response};
use crate::spend::{Tab, Usage};

pub struct Call {
    /// The harness's dialect.
    pub api: &'static dyn Api,
    /// Set where the provider's dialect is another.
    pub bridge: Option<bridge::Reply>,
    pub upstream: Arc<Upstream>,
    /// The turn that it works for. A background call has a witness of its own that nobody asks.
    pub witness: Arc<Witness>,
    /// `None` for a free call, and once it is settled. Dropped unsettled, it charges an estimate.
    pub tab: Option<Tab>,
}

impl Call {
    pub async fn make(mut self, endpoint: &str, headers: &HeaderMap, body: &Value) -> Response {
        let (cut, api) = (self.witness.cut.clone(), self.api);
        let answered = async {
            self.witness.set_failure(None);
            match self
                .upstream
                .post(endpoint, headers, body.to_string().into())
                .await
            {
                Ok(response) if is_stream(self.upstream.api(), &response, body) => {
                    self.pass_stream(response)
                }
                Ok(response) => self.pass_whole(response).await,
                Err(refusal) => {
                    if !refusal.may_be_billed {
                        self.settle(Usage::default());
                    }
                    refuse(api, StatusCode::BAD_REQUEST, self.fail(&refusal))
                }
            }
        };
        let response = cut.run_until_cancelled(answered).await;
        response.unwrap_or_else(|| refuse(api, StatusCode::BAD_REQUEST, NEUTRAL))
    }

    /// Records the real reason for the user, and returns what the harness may know of it.
    fn fail<'a>(&self, refusal: &'a Refusal) -> &'a str {
        let (report, recoverable) = (self.upstream.report(refusal), refusal.is_overflow());
        tracing::warn!("model: {}", report.message);
        self.witness.set_failure(Some(Failure {
            report,
            recoverable,
        }));
        if recoverable {
            &refusal.reason
        } else {
            NEUTRAL
        }
    }

    fn settle(&mut self, usage: Usage) {
        if let Some(tab) = self.tab.take() {
            tab.settle(usage);
        }
    }

    fn broken(&self, reason: &str) -> Refusal {
        Refusal::broken(self.upstream.clean(reason))
    }

    async fn pass_whole(mut self, response: reqwest::Response) -> Response {
        let reason = match Limited::new(reqwest::Body::from(response), MAX_BODY_BYTES)
            .collect()
            .await
        {
            Ok(body) => {
                let body = body.to_bytes();
                match serde_json::from_slice(&body).map(|reply| (api::error_in(&reply), reply)) {
                    Ok((None, reply)) => {
                        let mut usage = Usage::default();
                        if self.upstream.api().read_usage(&reply, &mut usage) {
                            self.settle(usage);
                        }
                        let body = self
                            .bridge
                            .take()
                            .map_or(body, |bridge| bridge.whole(&reply));
                        return http::respond(StatusCode::OK, JSON, body);
                    }
                    Ok((Some(reason), _)) => reason,
                    Err(_) => format!("its reply is not JSON: {}", String::from_utf8_lossy(&body)),
                }
            }
            Err(error) => link_plugin::describe(&*error),
        };
        refuse(
            self.api,
            StatusCode::BAD_REQUEST,
            self.fail(&self.broken(&reason)),
        )
    }

    fn pass_stream(self, response: reqwest::Response) -> Response {
        let scanner = Scanner::new(self.upstream.api());
        let content_type = self.api.framing().content_type();
        let frames = stream::unfold(Some((self, response, scanner)), |state| async {
            let (mut call, mut response, mut scanner) = state?;
            let (bytes, goes_on) = call.next_bytes(&mut response, &mut scanner).await?;
            Some((
                Ok(Frame::data(bytes)),
                goes_on.then_some((call, response, scanner)),
            ))
        });
        http::respond(StatusCode::OK, content_type, "")
            .map(|_| StreamBody::new(frames).boxed_unsync())
    }

    /// The next bytes for the harness, and whether more follow. `None` if the turn was cut short.
    async fn next_bytes(
        &mut self,
        response: &mut reqwest::Response,
        scanner: &mut Scanner,
    ) -> Option<(Bytes, bool)> {
        let (bytes, goes_on) = match self
            .witness
            .cut
            .run_until_cancelled(response.chunk())
            .await?
        {
            Ok(Some(chunk)) => (scanner.push(&chunk), true),
            Ok(None) | Err(_) => (scanner.finish(), false),
        };
        self.witness.alive.notify_one();
        // Before the harness can see the end, so that a turn's calls are on record when it ends.
        match &mut self.tab {
            Some(_) if scanner.is_counted => self.settle(scanner.usage),
            Some(tab) => tab.progress(scanner.usage, bytes.len()),
            None => {}
        }
        let bytes = match &mut self.bridge {
            Some(bridge) => bridge.events(&bytes),
            None => bytes,
        };
        let Some(reason) = scanner.failure() else {
            return Some((bytes, goes_on));
        };
        let event = self.api.error_event(self.fail(&self.broken(reason)));
        Some(([&bytes[..], event.as_bytes()].concat().into(), false))
    }
}

fn is_stream(api: &dyn Api, response: &reqwest::Response, request: &Value) -> bool {
    match response.headers().get(CONTENT_TYPE) {
        Some(kind) => kind
            .as_bytes()
            .starts_with(api.framing().content_type().as_bytes()),
        None => api.is_streamed(request),
    }
}
