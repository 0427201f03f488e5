//! Ollama's own API, which streams one JSON object to a line.

use link_plugin::manifest::Dialect;
use lnk_agent::journal::StopReason;
use serde_json::{Value, json};

use super::{Api, Framing, count, object_at};
use crate::spend::Usage;

pub struct Chat;

impl Api for Chat {
    fn dialect(&self) -> Dialect {
        Dialect::Ollama
    }

    fn base_path(&self) -> &'static str {
        ""
    }

    fn api_path(&self) -> &'static str {
        "/api"
    }

    fn endpoints(&self) -> &'static [&'static str] {
        &["/chat"]
    }

    fn framing(&self) -> Framing {
        Framing::Lines
    }

    fn is_streamed(&self, request: &Value) -> bool {
        request["stream"] != false
    }

    /// Left to itself, Ollama takes a small window and silently drops what does not fit.
    fn complete(&self, request: &mut Value, window: u32) {
        keep_exact_keys(request);
        let messages = request.get_mut("messages").and_then(Value::as_array_mut);
        messages.into_iter().flatten().for_each(keep_exact_keys);
        object_at(request, "options")["num_ctx"] = window.into();
        request["truncate"] = false.into();
        request["shift"] = false.into();
    }

    fn read_usage(&self, event: &Value, usage: &mut Usage) -> bool {
        usage.input = count(&event["prompt_eval_count"]).unwrap_or(usage.input);
        usage.output = count(&event["eval_count"]).unwrap_or(usage.output);
        self.is_last(event)
    }

    fn error(&self, message: &str) -> Value {
        json!({"error": message})
    }

    fn error_event(&self, message: &str) -> String {
        format!("{}\n", self.error(message))
    }

    fn is_last(&self, event: &Value) -> bool {
        event["done"] == true
    }

    fn is_output(&self, event: &Value) -> bool {
        event["message"].is_object()
    }

    fn stop_reason(&self, event: &Value) -> Option<StopReason> {
        (event["done_reason"] == "length").then_some(StopReason::MaxTokens)
    }
}

/// Ollama takes `Model` for `model`, so such a key could replace what the relay has checked.
fn keep_exact_keys(object: &mut Value) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|key, _| key.bytes().all(|c| c.is_ascii_lowercase() || c == b'_'));
    }
}
