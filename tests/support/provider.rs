//! A stand-in for the model providers, which keeps what it is sent and answers as a test tells it.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{World, eventually};

pub const KEY: &str = "made-up-key-0123456789";
/// What it says when a test has not told it what to.
pub const DEFAULT_ANSWER: &str = "Noted.";

#[derive(Clone)]
#[allow(dead_code, reason = "the relay's tests are about to use them")]
pub enum Answer {
    Text(String),
    /// For the Responses API, the name can be `namespace/name`.
    Tool(&'static str, Value),
    /// Streams the text, and ends only once the test calls [`Provider::release`].
    Held(String),
    Status(u16, &'static str),
    Redirect(String),
    /// Begins to stream, then reports an error.
    FailsMidway(&'static str),
    /// Begins to stream, then hangs up.
    BreaksOff,
    /// Uses all the tokens that the request allows, and ends as [`Answer::Held`] does.
    Greedy,
    /// Exactly this status, these headers and this body.
    Raw(u16, Vec<(&'static str, &'static str)>, String),
    /// A 429 whose `retry-after` is this many seconds.
    RateLimited(u64),
    /// A 200 stream whose first event is an error with this code and message.
    FailsAtOnce(&'static str, &'static str),
    /// Sends nothing, not even a status, until the test calls [`Provider::release`].
    Stalled(String),
    /// The text, cut off by the output limit.
    Cut(String),
    /// The model declines, with this text.
    Refusal(String),
}

impl From<&str> for Answer {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Request {
    /// Every string in the request, one to a line.
    pub fn text(&self) -> String {
        fn strings(value: &Value) -> Vec<&str> {
            match value {
                Value::String(text) => vec![text],
                Value::Array(items) => items.iter().flat_map(strings).collect(),
                Value::Object(object) => object.values().flat_map(strings).collect(),
                _ => Vec::new(),
            }
        }
        strings(&self.body).join("\n")
    }

    fn is_ollamas(&self) -> bool {
        self.path == "/api/chat"
    }

    pub fn output_limit(&self) -> Option<u64> {
        let keys = ["max_tokens", "max_output_tokens"];
        keys.iter().find_map(|key| self.body[key].as_u64())
    }

    /// Different for each request, and in each figure.
    fn count(&self, is_greedy: bool) -> Count {
        let bytes = self.body.to_string().len() as u64;
        match (is_greedy, bytes % 100) {
            (true, _) => [0, self.output_limit().unwrap(), 0, bytes],
            (false, odd) if self.is_ollamas() => [100 + odd, 10, 0, 0],
            (false, odd) => [100 + odd, 10, 40, 7],
        }
    }

    /// Whether a turn made it. A harness's side calls come without tools.
    fn has_tools(&self) -> bool {
        self.body["tools"].is_array() || self.body["input"][0]["tools"].is_array()
    }
}

/// Tokens: fresh input, output, cache reads and cache writes.
pub type Count = [u64; 4];

struct Shared {
    counts: Mutex<Vec<Count>>,
    /// A local server takes none.
    needs_key: bool,
    script: Mutex<VecDeque<Answer>>,
    requests: Mutex<Vec<Request>>,
    releases: Semaphore,
}

pub struct Provider {
    pub url: String,
    shared: Arc<Shared>,
}

impl Provider {
    pub fn start() -> Self {
        Self::serve(true, |router| router)
    }

    /// A local server: it takes no key, and `extend` gives it the pages that describe it.
    pub fn local(extend: impl FnOnce(Router) -> Router) -> Self {
        Self::serve(false, extend)
    }

    fn serve(needs_key: bool, extend: impl FnOnce(Router) -> Router) -> Self {
        let shared = Arc::new(Shared {
            needs_key,
            counts: Mutex::default(),
            script: Mutex::default(),
            requests: Mutex::default(),
            releases: Semaphore::new(0),
        });
        let router = Router::new().fallback(respond);
        let router = extend(router.with_state(Arc::clone(&shared)));
        Self {
            url: super::serve(router.layer(DefaultBodyLimit::disable())),
            shared,
        }
    }

    /// Starts a provider, and makes it every provider of `world`.
    pub fn for_world(world: &mut World) -> Self {
        let provider = Self::start();
        for name in ["ANTHROPIC", "OPENAI", "OPENROUTER"] {
            world.env.push((format!("{name}_API_KEY"), KEY.into()));
            world
                .env
                .push((format!("{name}_BASE_URL"), provider.url.clone().into()));
        }
        provider
    }

    /// The answers to the next calls that turns make.
    pub fn will(&self, answers: impl IntoIterator<Item = Answer>) {
        self.shared.script.lock().unwrap().extend(answers);
    }

    /// What it has counted for all the answers that it began.
    pub fn counted(&self) -> Count {
        let counts = self.shared.counts.lock().unwrap();
        std::array::from_fn(|kind| counts.iter().map(|count| count[kind]).sum())
    }

    pub fn release(&self) {
        self.shared.releases.add_permits(1);
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }

    /// The last request that a turn made.
    pub fn last(&self) -> Request {
        self.requests()
            .into_iter()
            .rfind(Request::has_tools)
            .expect("the model was called")
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        eventually(&format!("the model is sent {text:?}"), || {
            self.requests()
                .iter()
                .any(|request| request.text().contains(text))
        });
    }
}

async fn respond(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let request = Request {
        path: uri.path().into(),
        headers,
        body: serde_json::from_slice(&body).unwrap_or_default(),
    };
    shared.requests.lock().unwrap().push(request.clone());
    let error = |message: &str| json!({"type": "error", "error": {"type": "api_error", "message": message}});
    let offered = request
        .headers
        .get("x-api-key")
        .or(request.headers.get("authorization"));
    let offered = offered
        .and_then(|key| key.to_str().ok())
        .unwrap_or_default()
        .trim_start_matches("Bearer ");
    if !shared.needs_key && request.body.is_null() {
        return StatusCode::NOT_FOUND.into_response();
    }
    if shared.needs_key && offered != KEY {
        return (
            StatusCode::UNAUTHORIZED,
            axum::Json(error(&format!("the key {offered} is unknown"))),
        )
            .into_response();
    }
    if request.body.is_null() {
        return axum::Json(json!({"data": []})).into_response();
    }

    let scripted = request
        .has_tools()
        .then(|| shared.script.lock().unwrap().pop_front())
        .flatten();
    let answer = scripted.unwrap_or_else(|| DEFAULT_ANSWER.into());
    let count = request.count(matches!(answer, Answer::Greedy));
    let events = |content| events(&request, content, count, &answer);
    if matches!(answer, Answer::Stalled(_)) {
        shared.releases.acquire().await.unwrap().forget();
    }
    let (opening, mut closing) = match &answer {
        Answer::Status(code, message) => {
            return (
                StatusCode::from_u16(*code).unwrap(),
                axum::Json(error(message)),
            )
                .into_response();
        }
        Answer::Redirect(url) => return axum::response::Redirect::temporary(url).into_response(),
        Answer::Tool(name, input) => events(Err((*name, input))),
        Answer::Raw(status, headers, body) => {
            let mut response = Response::builder().status(*status);
            for (name, value) in headers {
                response = response.header(*name, *value);
            }
            return response.body(Body::from(body.clone())).unwrap();
        }
        Answer::RateLimited(seconds) => {
            let error = json!({"type": "error", "error": {"type": "rate_limit_error", "message": "Rate limit reached."}});
            let wait = [("retry-after", seconds.to_string())];
            return (StatusCode::TOO_MANY_REQUESTS, wait, axum::Json(error)).into_response();
        }
        Answer::FailsAtOnce(code, message) => {
            let event = if request.path.ends_with("/messages") {
                json!({"type": "error", "error": {"type": code, "message": message}})
            } else if request.path.ends_with("/responses") {
                json!({"type": "response.failed", "response": {"id": "resp_1", "status": "failed", "output": [], "usage": null, "error": {"code": code, "message": message}}})
            } else {
                json!({"error": {"code": code, "message": message}, "choices": [{"index": 0, "delta": {"content": ""}, "finish_reason": "error"}]})
            };
            return ([("content-type", "text/event-stream")], sse(&[event])).into_response();
        }
        Answer::Text(text)
        | Answer::Held(text)
        | Answer::Stalled(text)
        | Answer::Cut(text)
        | Answer::Refusal(text) => events(Ok(text.as_str())),
        Answer::Greedy => events(Ok(DEFAULT_ANSWER)),
        Answer::FailsMidway(_) | Answer::BreaksOff => (events(Ok("Half an")).0, String::new()),
    };
    shared.counts.lock().unwrap().push(count);
    if let Answer::FailsMidway(message) = answer {
        closing = if request.is_ollamas() {
            format!("{}\n", json!({"error": message}))
        } else {
            sse(&[error(message)])
        };
    }
    let closing = async move {
        if matches!(answer, Answer::Held(_) | Answer::Greedy) {
            shared.releases.acquire().await.unwrap().forget();
        }
        closing
    };
    let body = stream::iter([opening])
        .chain(stream::once(closing))
        .map(Ok::<_, Infallible>);
    let kind = if request.is_ollamas() {
        "application/x-ndjson"
    } else {
        "text/event-stream"
    };
    ([("content-type", kind)], Body::from_stream(body)).into_response()
}

/// A streamed text or tool call, in the request's dialect: up to its content, and the rest.
fn events(
    request: &Request,
    content: Result<&str, (&str, &Value)>,
    count: Count,
    answer: &Answer,
) -> (String, String) {
    let ending = |whole, cut, refused| match answer {
        Answer::Cut(_) => cut,
        Answer::Refusal(_) => refused,
        _ => whole,
    };
    let [input, output, read, written] = count;
    let (all_input, cached) = (
        input + read + written,
        json!({"cached_tokens": read, "cache_write_tokens": written}),
    );
    let id = format!("call_{}", request.body.to_string().len());
    let model = &request.body["model"];
    if request.is_ollamas() {
        let message = match content {
            Ok(text) => json!({"role": "assistant", "content": text}),
            Err((name, input)) => {
                json!({"role": "assistant", "content": "", "tool_calls": [{"function": {"name": name, "arguments": input}}]})
            }
        };
        let opening = json!({"model": model, "message": message, "done": false});
        let closing = json!({
            "model": model, "message": {"role": "assistant", "content": ""},
            "done": true, "done_reason": ending("stop", "length", "stop"), "prompt_eval_count": input, "eval_count": output,
        });
        (format!("{opening}\n"), format!("{closing}\n"))
    } else if request.path.ends_with("/messages") {
        let (block, delta, stop) = match content {
            Ok(text) => (
                json!({"type": "text", "text": ""}),
                json!({"type": "text_delta", "text": text}),
                ending("end_turn", "max_tokens", "refusal"),
            ),
            Err((name, input)) => (
                json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
                json!({"type": "input_json_delta", "partial_json": input.to_string()}),
                "tool_use",
            ),
        };
        let usage = json!({"input_tokens": input, "output_tokens": 1, "cache_read_input_tokens": read, "cache_creation_input_tokens": written});
        let message = json!({"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage});
        let opening = [
            json!({"type": "message_start", "message": message}),
            json!({"type": "content_block_start", "index": 0, "content_block": block}),
            json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        ];
        let closing = [
            json!({"type": "content_block_stop", "index": 0}),
            json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": output}}),
            json!({"type": "message_stop"}),
        ];
        (sse(&opening), sse(&closing))
    } else if request.path.ends_with("/responses") {
        let (begun, item) = match content {
            Ok(text) => {
                let item = |content| json!({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content});
                (
                    item(json!([])),
                    item(json!([{"type": "output_text", "text": text, "annotations": []}])),
                )
            }
            Err((name, input)) => {
                let (namespace, name) = name
                    .split_once('/')
                    .map_or((None, name), |(namespace, name)| (Some(namespace), name));
                let item = |arguments| {
                    let mut item = json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name, "arguments": arguments});
                    if let Some(namespace) = namespace {
                        item["namespace"] = namespace.into();
                    }
                    item
                };
                (item(String::new()), item(input.to_string()))
            }
        };
        let mut opening = vec![
            json!({"type": "response.created", "response": {"id": "resp_1", "status": "in_progress", "output": []}}),
            json!({"type": "response.output_item.added", "output_index": 0, "item": begun}),
        ];
        opening.extend(content.iter().flat_map(|text| {
            [
                json!({"type": "response.content_part.added", "item_id": "msg_1", "output_index": 0, "content_index": 0, "part": {"type": "output_text", "text": "", "annotations": []}}),
                json!({"type": "response.output_text.delta", "item_id": "msg_1", "output_index": 0, "content_index": 0, "delta": text}),
            ]
        }));
        let usage = json!({"input_tokens": all_input, "input_tokens_details": cached, "output_tokens": output, "total_tokens": all_input + output});
        let (status, details) = match ending("", "max_output_tokens", "content_filter") {
            "" => ("completed", Value::Null),
            reason => ("incomplete", json!({"reason": reason})),
        };
        let closing = [
            json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
            json!({"type": format!("response.{status}"), "response": {"id": "resp_1", "model": model, "status": status, "incomplete_details": details, "output": [item], "usage": usage}}),
        ];
        (sse(&opening), sse(&closing))
    } else {
        let (delta, stop) = match content {
            Ok(text) => (
                json!({"role": "assistant", "content": text}),
                ending("stop", "length", "content_filter"),
            ),
            Err((name, input)) => {
                let call = json!({"index": 0, "id": id, "type": "function", "function": {"name": name, "arguments": input.to_string()}});
                (
                    json!({"role": "assistant", "tool_calls": [call]}),
                    "tool_calls",
                )
            }
        };
        let chunk = |choices: Value| json!({"id": "chat_1", "object": "chat.completion.chunk", "model": model, "choices": choices});
        let mut last = chunk(json!([]));
        if request.body["stream_options"]["include_usage"] == true {
            last["usage"] = json!({"prompt_tokens": all_input, "prompt_tokens_details": cached, "completion_tokens": output, "total_tokens": all_input + output});
        }
        let closing = sse(&[
            chunk(json!([{"index": 0, "delta": {}, "finish_reason": stop}])),
            last,
        ]);
        (
            sse(&[chunk(json!([{"index": 0, "delta": delta}]))]),
            closing + "data: [DONE]\n\n",
        )
    }
}

fn sse(events: &[Value]) -> String {
    let name = |event: &Value| {
        event["type"]
            .as_str()
            .map(|name| format!("event: {name}\n"))
            .unwrap_or_default()
    };
    events
        .iter()
        .map(|event| format!("{}data: {event}\n\n", name(event)))
        .collect()
}
