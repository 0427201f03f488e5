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

const DEFAULT_WINDOW: u64 = 4096;
/// Each with its own window, the largest that it loads with, and its capability.
const MODELS: [(&str, u64, u64, &str); 4] = [
    ("qwen3", 262_144, 262_144, "tools"),
    ("tiny:1b", 8192, 8192, "tools"),
    ("poet", 131_072, 131_072, "completion"),
    ("stuck", 131_072, DEFAULT_WINDOW, "tools"),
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
        ("/api/tags", _) => json!({"models": MODELS.map(|model| json!({"name": tagged(model.0)}))}),
        ("/api/ps", _) => json!({"models": [*loaded.lock().unwrap()]}),
        ("/api/show", Some((_, window, _, capability))) => {
            json!({"capabilities": [capability], "model_info": {"llama.context_length": window}})
        }
        ("/api/chat", Some((name, _, largest, _))) => {
            let asked = body["options"]["num_ctx"].as_u64();
            let window = asked.unwrap_or(DEFAULT_WINDOW).min(largest);
            *loaded.lock().unwrap() = json!({"name": tagged(name), "context_length": window});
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
