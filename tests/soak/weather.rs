//! A provider that does to each message what the message's kind says, and counts its calls.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::errands::FALLBACK;
use super::traffic::{Kind, Mark};
use crate::support::provider::{DEFAULT_ANSWER, KEY};
use crate::support::{Provider, World};

/// How often each model was called for one message.
#[derive(Debug, Default, Clone, Copy)]
pub struct Calls {
    pub first: usize,
    pub fallback: usize,
}

#[derive(Default)]
struct Record {
    calls: HashMap<Mark, Calls>,
    last_request: String,
}

#[derive(Clone, Default)]
pub struct Weather(Arc<Mutex<Record>>);

impl Weather {
    pub fn for_world(world: &mut World) -> Self {
        let weather = Self::default();
        let layer = from_fn_with_state(weather.clone(), intercept);
        let url = Provider::local(|router| router.layer(layer)).url;
        world.env.push(("ANTHROPIC_API_KEY".into(), KEY.into()));
        world.env.push(("ANTHROPIC_BASE_URL".into(), url.into()));
        weather
    }

    pub fn calls(&self, mark: Mark) -> Calls {
        let record = self.0.lock().unwrap();
        record.calls.get(&mark).copied().unwrap_or_default()
    }

    pub fn last_request(&self) -> String {
        self.0.lock().unwrap().last_request.clone()
    }

    /// The unanswered message in a turn's request, and whether the fallback is asked.
    /// A harness's side calls have none, or no tools.
    fn note(&self, request: &str) -> Option<(Mark, bool)> {
        let body: Value = serde_json::from_str(request).ok()?;
        let mut messages = body["messages"]
            .as_array()?
            .rsplit(|message| message["role"] == "assistant");
        let mark = Mark::last_in(&json!(messages.next()?).to_string());
        let mark = mark.filter(|_| body["tools"].is_array())?;
        let mut record = self.0.lock().unwrap();
        let (calls, is_fallback) = (
            record.calls.entry(mark).or_default(),
            body["model"] == FALLBACK,
        );
        if is_fallback {
            calls.fallback += 1;
        } else {
            calls.first += 1;
        }
        record.last_request = request.into();
        Some((mark, is_fallback))
    }
}

async fn intercept(State(weather): State<Weather>, request: Request, next: Next) -> Response {
    let (parts, body) = request.into_parts();
    let (mark, is_fallback) = weather.note(&text(body).await).unzip();
    // The provider behind keeps every request, so it is given a small one.
    let small = json!({"model": "claude-sonnet-4-6", "max_tokens": 100, "stream": true, "messages": [{"role": "user", "content": "Go on."}]});
    let small = Body::from(small.to_string());
    let (parts, body) = next
        .run(Request::from_parts(parts, small))
        .await
        .into_parts();
    let mut answer = text(body).await;
    if let Some(mark) = mark {
        answer = answer.replace(DEFAULT_ANSWER, &mark.to_string());
    }
    let half = Bytes::from(answer[..answer.len() / 2].to_owned());
    let half = stream::iter([io::Result::Ok(half)]);
    let refuse = |status: StatusCode| {
        let error =
            json!({"type": "error", "error": {"type": "api_error", "message": "Bad weather"}});
        (status, axum::Json(error))
    };
    let stream = |body| Response::from_parts(parts, body);
    let mut response = match mark.map(|mark| mark.kind) {
        Some(Kind::Stalled) => stream(Body::from_stream(half.chain(stream::pending()))),
        Some(Kind::Reset) => stream(Body::from_stream(half.chain(stream::once(async {
            // Lets the first half go out.
            tokio::task::yield_now().await;
            Err(io::ErrorKind::ConnectionReset.into())
        })))),
        Some(Kind::Outage) if is_fallback == Some(true) => stream(answer.into()),
        Some(Kind::Overloaded | Kind::Outage) => {
            // Left to itself, the relay would wait for minutes.
            let at_once = [(header::RETRY_AFTER, "0")];
            (at_once, refuse(StatusCode::SERVICE_UNAVAILABLE)).into_response()
        }
        Some(Kind::Refused) => refuse(StatusCode::PAYMENT_REQUIRED).into_response(),
        _ => stream(answer.into()),
    };
    // So that the relay's pool of idle connections is not taken for a leak.
    let close = HeaderValue::from_static("close");
    response.headers_mut().insert(header::CONNECTION, close);
    response
}

async fn text(body: Body) -> String {
    String::from_utf8_lossy(&to_bytes(body, usize::MAX).await.unwrap_or_default()).into_owned()
}
