//! What translation between the APIs costs, on the fake harness.

use std::convert::Infallible;
use std::time::Instant;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use link_plugin::manifest::Dialect;
use serde_json::{Value, json};

use super::{Row, Samples, megabytes, supervisor};
use crate::support::provider::KEY;
use crate::support::{RUNTIME, World, serve};
use crate::translation::{APIS, Relay, answers, model, path, speaking};

const MESSAGE_BYTES: usize = 400;
/// A request that holds this is answered with 100 MB.
const FLOOD: &str = "Flood.";

/// Unlike the strict stand-in, it takes no time over a request.
async fn provider(uri: Uri, body: Bytes) -> Response {
    let window = 1_000_000;
    if body.len() < 1000 && String::from_utf8_lossy(&body).contains(FLOOD) {
        let delta = json!({"choices": [{"delta": {"content": "x".repeat(10_000)}}]});
        let events = stream::repeat(Bytes::from(format!("data: {delta}\n\n"))).take(10_000);
        let events = events.chain(stream::iter(["data: [DONE]\n\n".into()]));
        let body = Body::from_stream(events.map(Ok::<_, Infallible>));
        return ([("content-type", "text/event-stream")], body).into_response();
    }
    let api = APIS
        .into_iter()
        .find(|api| uri.path().ends_with(path(*api)));
    if let Some(api) = api.filter(|_| body.len() > 1000) {
        let (kind, events) = answers::stream(api);
        return ([("content-type", kind)], events).into_response();
    }
    if uri.path().ends_with("/models") {
        return Json(json!({"data": []})).into_response();
    }
    // All that Link asks of Ollama at a start.
    Json(json!({
        "version": "0.24.0", "done": true,
        "models": [{"name": "qwen3:latest", "context_length": window}],
        "capabilities": ["tools"], "model_info": {"llama.context_length": window},
    }))
    .into_response()
}

struct Route {
    world: World,
    ours: Dialect,
    client: reqwest::Client,
}

impl Route {
    fn new(ours: Dialect, url: &str) -> Self {
        let mut world = speaking(ours);
        world.env.push(("OLLAMA_HOST".into(), url.into()));
        for name in ["ANTHROPIC", "OPENAI", "OPENROUTER"] {
            world.env.push((format!("{name}_API_KEY"), KEY.into()));
            world.env.push((format!("{name}_BASE_URL"), url.into()));
        }
        for limit in [
            "calls_per_turn 10000",
            "daily_usd 1000",
            "daily_tokens 1000000000",
        ] {
            world.lnk(&format!("agent config set budget.{limit}")).ok();
        }
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let client = client.build().unwrap();
        Self {
            world,
            ours,
            client,
        }
    }

    fn start(&self, theirs: Dialect) -> Relay {
        self.world
            .lnk("agent start --model")
            .arg(model(theirs))
            .ok();
        Relay::of(&self.world, self.ours)
    }

    /// The milliseconds to the first bytes, and how many bytes came in all.
    fn ask(&self, relay: &Relay, body: &Bytes) -> (f64, usize) {
        let request = self
            .client
            .post(relay.answer_url())
            .bearer_auth(&relay.token);
        RUNTIME.block_on(async {
            let began = Instant::now();
            let mut reply = request.body(body.clone()).send().await.unwrap();
            let (mut bytes, first) = (reply.chunk().await.unwrap().unwrap().len(), began.elapsed());
            assert!(reply.status().is_success());
            while let Some(chunk) = reply.chunk().await.unwrap() {
                bytes += chunk.len();
            }
            (first.as_secs_f64() * 1e3, bytes)
        })
    }

    /// The first token of a chat of 40 kB, 400 kB and 4 MB.
    fn first_tokens(&self, theirs: Dialect) -> [Samples; 3] {
        let relay = self.start(theirs);
        [(40_000, 100), (400_000, 20), (4_000_000, 10)].map(|(bytes, times)| {
            let message = |n: usize| {
                let text = format!("{n:05}{}", "word ".repeat(MESSAGE_BYTES / 5 - 8));
                json!({"role": if n.is_multiple_of(2) { "user" } else { "assistant" }, "content": text})
            };
            let mut request = relay.request("");
            let key = if self.ours == Dialect::OpenaiResponses { "input" } else { "messages" };
            request[key] = Value::from_iter((0..=bytes / MESSAGE_BYTES).map(message));
            let body = streamed(request);
            Samples((0..times).map(|_| self.ask(&relay, &body).0).collect())
        })
    }

    /// The supervisor's peak after 100 MB from Chat Completions, and before.
    fn peaks(&self) -> [Samples; 2] {
        let relay = self.start(Dialect::OpenaiChat);
        let peak = || Samples::one(megabytes(supervisor(&self.world), "status", "VmHWM:"));
        let before = peak();
        assert!(self.ask(&relay, &streamed(relay.request(FLOOD))).1 > 100_000_000);
        [peak(), before]
    }
}

fn streamed(mut request: Value) -> Bytes {
    request["stream"] = true.into();
    request.to_string().into()
}

/// Each time is that of the slowest of the three translations from a harness's API.
pub fn measure() -> Vec<Row> {
    let (url, mut rows) = (
        serve(
            axum::Router::new()
                .fallback(provider)
                .layer(axum::extract::DefaultBodyLimit::disable()),
        ),
        Vec::new(),
    );
    for ours in APIS {
        let route = Route::new(ours, &url);
        if ours != Dialect::OpenaiChat {
            let [after, before] = route.peaks();
            let name =
                format!("The supervisor's peak after 100 MB translated to {ours}, against before");
            rows.push(Row::new(name, "MB", after, before));
        }
        let [untranslated, ..] = route.first_tokens(ours);
        let others = APIS.into_iter().filter(|theirs| *theirs != ours);
        let times = Vec::from_iter(others.map(|theirs| route.first_tokens(theirs)));
        let slowest = |size: usize| {
            let by_median = |a: &&[Samples; 3], b: &&[Samples; 3]| {
                a[size].median().total_cmp(&b[size].median())
            };
            times.iter().max_by(by_median).unwrap().clone()
        };
        let ([small, ..], [_, tenth, large]) = (slowest(0), slowest(2));
        let name = |what| format!("First token translated from {ours}, {what}");
        rows.push(Row::new(
            name("40 kB, against untranslated"),
            "ms",
            small,
            untranslated,
        ));
        rows.push(Row::new(name("4 MB, against a tenth"), "ms", large, tenth));
    }
    rows
}
