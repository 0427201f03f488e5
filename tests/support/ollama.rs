//! A stand-in for Ollama, with its ways of choosing a window and of cutting a prompt.

use std::sync::{Arc, Mutex};

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{Provider, World};

pub const CLOUD_MODEL: &str = "giant:cloud";
const DEFAULT_WINDOW: u64 = 4096;
/// Each with its own window, the largest that it loads with, and its capability.
const MODELS: [(&str, u64, u64, &str); 5] = [
    ("qwen3", 262_144, 262_144, "tools"),
    ("tiny:1b", 8192, 8192, "tools"),
    ("poet", 131_072, 131_072, "completion"),
    ("stuck", 131_072, DEFAULT_WINDOW, "tools"),
    (CLOUD_MODEL, 262_144, 262_144, "tools"),
];

/// Starts one, and makes it the only server that `world` looks at.
pub fn for_world(world: &mut World) -> Provider {
    let ollama = start();
    let host = ollama.url.replace("http://127.0.0.1", "0.0.0.0");
    world.env.push(("OLLAMA_HOST".into(), host.into()));
    ollama
}

pub fn start() -> Provider {
    Provider::local(|router| router.layer(from_fn_with_state(Arc::default(), answer)))
}

async fn answer(State(loaded): State<Arc<Mutex<Value>>>, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let bytes = to_bytes(body, usize::MAX).await.unwrap();
    let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let tagged = |name: &str| format!("{name}{}", if name.contains(':') { "" } else { ":latest" });
    let model = MODELS.into_iter().find(|model| body["model"] == model.0);
    let reply = match (head.uri.path(), model) {
        ("/api/version", _) => json!({"version": "0.24.0"}),
        ("/api/tags", _) => json!({"models": MODELS.map(|model| match model.0 {
            CLOUD_MODEL => json!({"name": CLOUD_MODEL, "remote_host": "https://cloud.invalid"}),
            name => json!({"name": tagged(name)}),
        })}),
        ("/api/ps", _) => json!({"models": [*loaded.lock().unwrap()]}),
        ("/api/show", Some((_, window, _, capability))) => {
            json!({"capabilities": [capability, "vision"], "model_info": {"llama.context_length": window}})
        }
        ("/api/chat", Some((name, _, largest, _))) => {
            let asked = body["options"]["num_ctx"].as_u64();
            let window = asked.unwrap_or(DEFAULT_WINDOW).min(largest);
            let shifts = body["shift"] != false;
            let wanted = json!({"name": tagged(name), "context_length": window, "shifts": shifts});
            load(&mut loaded.lock().unwrap(), wanted);
            if bytes.len() as u64 / 4 > window && body["truncate"] == false {
                let error = json!({"error": "the input length exceeds the context length"});
                return (StatusCode::BAD_REQUEST, Json(error)).into_response();
            }
            if body["messages"] != json!([]) {
                return next.run(Request::from_parts(head, Body::from(bytes))).await;
            }
            json!({"done": true, "done_reason": "load"})
        }
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    Json(reply).into_response()
}

/// Ollama loads a model again when a call asks for another window, or another `shift`.
fn load(loaded: &mut Value, mut wanted: Value) {
    let loads = loaded["loads"].as_u64().unwrap_or(0);
    wanted["loads"] = loads.into();
    if *loaded != wanted {
        wanted["loads"] = (loads + 1).into();
    }
    *loaded = wanted;
}

/// How many times `ollama` has loaded a model.
pub fn loads(ollama: &Provider) -> u64 {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let running: Value = super::RUNTIME.block_on(async {
        let request = client
            .build()
            .unwrap()
            .get(format!("{}/api/ps", ollama.url));
        request.send().await.unwrap().json().await.unwrap()
    });
    running["models"][0]["loads"].as_u64().unwrap()
}
