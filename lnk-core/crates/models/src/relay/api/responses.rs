//! OpenAI's Responses API.

use link_plugin::manifest::Dialect;
use lnk_agent::journal::StopReason;
use serde_json::{Value, json};

use super::{Api, read_openai_usage};
use crate::codec::named_events;
use crate::spend::Usage;

pub struct Responses;

impl Api for Responses {
    fn dialect(&self) -> Dialect {
        Dialect::OpenaiResponses
    }

    fn endpoints(&self) -> &'static [&'static str] {
        &["/responses", "/responses/compact"]
    }

    fn messages_key(&self) -> &'static str {
        "input"
    }

    fn system_key(&self) -> Option<&'static str> {
        Some("instructions")
    }

    fn output_keys(&self) -> &'static [&'static str] {
        &["max_output_tokens"]
    }

    fn read_usage(&self, event: &Value, usage: &mut Usage) -> bool {
        let stated = event.get("usage").unwrap_or(&event["response"]["usage"]);
        read_openai_usage(stated, ["input_tokens", "output_tokens"], usage)
    }

    fn error_event(&self, message: &str) -> String {
        named_events([
            json!({"type": "error", "code": "invalid_request_error", "message": message}),
        ])
    }

    fn is_last(&self, event: &Value) -> bool {
        event["type"] == "response.completed" || event["type"] == "response.incomplete"
    }

    fn is_output(&self, event: &Value) -> bool {
        event.get("output_index").is_some()
    }

    fn stop_reason(&self, event: &Value) -> Option<StopReason> {
        let response = event.get("response").unwrap_or(event);
        let mut items = response["output"].as_array().into_iter().flatten();
        match response["incomplete_details"]["reason"].as_str() {
            Some("max_output_tokens") => Some(StopReason::MaxTokens),
            Some("content_filter") => Some(StopReason::Refusal),
            _ => items
                .any(|item| item["content"][0]["type"] == "refusal")
                .then_some(StopReason::Refusal),
        }
    }
}
