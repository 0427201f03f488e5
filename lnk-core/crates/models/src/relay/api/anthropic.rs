//! Anthropic's Messages API.

use link_plugin::manifest::Dialect;
use lnk_agent::journal::StopReason;
use serde_json::{Value, json};

use super::{Api, count};
use crate::codec::named_events;
use crate::spend::Usage;

const LEAST_THINKING: u64 = 1024;

pub struct Messages;

impl Api for Messages {
    fn dialect(&self) -> Dialect {
        Dialect::AnthropicMessages
    }

    /// Some harnesses only take a loopback address for this API if it ends so.
    fn base_path(&self) -> &'static str {
        "/anthropic"
    }

    fn api_path(&self) -> &'static str {
        "/anthropic/v1"
    }

    fn endpoints(&self) -> &'static [&'static str] {
        &["/messages", "/messages/count_tokens"]
    }

    fn system_key(&self) -> Option<&'static str> {
        Some("system")
    }

    fn is_free(&self, endpoint: &str) -> bool {
        endpoint.ends_with("/count_tokens")
    }

    fn output_keys(&self) -> &'static [&'static str] {
        &["max_tokens"]
    }

    fn fit_under(&self, request: &mut Value, limit: u64) {
        if request["thinking"]["budget_tokens"].as_u64() >= Some(limit) {
            request["thinking"] = match limit / 2 {
                half @ LEAST_THINKING.. => json!({"type": "enabled", "budget_tokens": half}),
                _ => json!({"type": "disabled"}),
            };
        }
    }

    /// The figures in a stream are running totals.
    fn read_usage(&self, event: &Value, usage: &mut Usage) -> bool {
        let stated = event.get("usage").unwrap_or(&event["message"]["usage"]);
        let for_an_hour = &stated["cache_creation"]["ephemeral_1h_input_tokens"];
        for (figure, tokens) in [
            (&mut usage.input, &stated["input_tokens"]),
            (&mut usage.output, &stated["output_tokens"]),
            (&mut usage.cache_read, &stated["cache_read_input_tokens"]),
            (
                &mut usage.cache_write,
                &stated["cache_creation_input_tokens"],
            ),
            (&mut usage.cache_write_hour, for_an_hour),
        ] {
            *figure = count(tokens).unwrap_or(0).max(*figure);
        }
        stated.is_object() && usage.read() > 0
    }

    fn error(&self, message: &str) -> Value {
        json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}})
    }

    fn error_event(&self, message: &str) -> String {
        named_events([self.error(message)])
    }

    fn is_last(&self, event: &Value) -> bool {
        event["type"] == "message_stop" || event["delta"]["stop_reason"].is_string()
    }

    fn is_output(&self, event: &Value) -> bool {
        event["type"] == "content_block_start"
    }

    fn stop_reason(&self, event: &Value) -> Option<StopReason> {
        match event.get("delta").unwrap_or(event)["stop_reason"].as_str()? {
            "max_tokens" | "model_context_window_exceeded" => Some(StopReason::MaxTokens),
            "refusal" => Some(StopReason::Refusal),
            _ => None,
        }
    }
}
