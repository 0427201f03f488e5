//! The relay and the agent's model, as an entry of OpenClaw's `models.providers`.

use std::path::Path;

use link_plugin::manifest::Dialect;
use link_plugin::setup::{Model, var};
use serde_json::{Value, json};

use crate::release;
use crate::settings::{literal, secret, variable};

/// OpenClaw compacts a chat once fewer tokens than these are left of `contextTokens`.
const RESERVE: u32 = 20_000;
/// The relay is silent while it waits out a rate limit. `turn_timeout` ends a call that hangs.
const TIMEOUT_SECONDS: u32 = 3600;

pub fn entry(model: &Model, release: &Path) -> Value {
    let mut provider = json!({
        "baseUrl": variable(var::MODEL_URL),
        "apiKey": secret(var::TOKEN),
        "api": match model.dialect {
            Dialect::AnthropicMessages => "anthropic-messages",
            Dialect::OpenaiChat => "openai-completions",
            Dialect::OpenaiResponses => "openai-responses",
            Dialect::Ollama => "ollama",
        },
        "timeoutSeconds": TIMEOUT_SECONDS,
        // OpenClaw starts a process in every turn to look up a model that is not listed.
        "models": [listing(model, release)],
    });
    if model.provider() == "openai" {
        provider["agentRuntime"] = json!({"id": "openclaw"});
    }
    provider
}

/// What this leaves out, OpenClaw takes from its catalog.
fn listing(model: &Model, release: &Path) -> Value {
    let mut listing = json!({
        "id": literal(&model.id),
        "name": literal(&model.id),
        "input": if model.vision { &["text", "image"][..] } else { &["text"] },
        "contextWindow": model.window,
        // So that the longest answer still fits beside a chat that is about to be compacted.
        "contextTokens": model.window.saturating_sub(model.max_output.saturating_sub(RESERVE)),
        "maxTokens": model.max_output,
    });
    if model.reasoning && !release::knows_model(release, model.provider(), &model.id) {
        listing["reasoning"] = true.into();
    }
    match model.dialect {
        Dialect::Ollama => listing["params"] = json!({"num_ctx": model.window}),
        // Only OpenClaw knows which of its last messages will not be sent again.
        Dialect::OpenaiChat if model.cache_markers => {
            listing["compat"] = json!({"cacheControlFormat": "anthropic"});
        }
        _ => {}
    }
    listing
}
