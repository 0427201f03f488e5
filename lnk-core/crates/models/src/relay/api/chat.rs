//! OpenAI's Chat Completions API, which OpenRouter and most local servers also speak.

use link_plugin::manifest::Dialect;
use lnk_agent::journal::StopReason;
use serde_json::Value;

use super::{Api, object_at, read_openai_usage};
use crate::spend::Usage;

pub struct Completions;

impl Api for Completions {
    fn dialect(&self) -> Dialect {
        Dialect::OpenaiChat
    }

    fn endpoints(&self) -> &'static [&'static str] {
        &["/chat/completions"]
    }

    /// A stream carries its usage only on request.
    fn complete(&self, request: &mut Value, _window: u32) {
        if self.is_streamed(request) {
            object_at(request, "stream_options")["include_usage"] = true.into();
        }
    }

    fn output_keys(&self) -> &'static [&'static str] {
        &["max_tokens", "max_completion_tokens"]
    }

    fn read_usage(&self, event: &Value, usage: &mut Usage) -> bool {
        read_openai_usage(
            &event["usage"],
            ["prompt_tokens", "completion_tokens"],
            usage,
        )
    }

    fn error_event(&self, message: &str) -> String {
        format!("data: {}\n\n", self.error(message))
    }

    fn is_last(&self, event: &Value) -> bool {
        event["choices"][0]["finish_reason"].is_string()
    }

    fn is_output(&self, event: &Value) -> bool {
        let mut fields = event["choices"][0]["delta"]
            .as_object()
            .into_iter()
            .flatten();
        fields.any(|(key, value)| {
            key != "role"
                && (value.as_str().is_some_and(|it| !it.is_empty()) || !value[0].is_null())
        })
    }

    fn stop_reason(&self, event: &Value) -> Option<StopReason> {
        match event["choices"][0]["finish_reason"].as_str()? {
            "length" => Some(StopReason::MaxTokens),
            "content_filter" => Some(StopReason::Refusal),
            _ => None,
        }
    }
}
