//! OpenAI's Chat Completions API, which OpenRouter and most local servers also speak.

use lnk_agent::journal::StopReason;
use serde_json::{Value, json};

use super::{Api, fresh_id, object_at, read_openai_usage};
use crate::spend::Usage;

pub struct Completions;

impl Api for Completions {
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

    fn answer(&self, model: &str, text: &str) -> Value {
        completion("chat.completion", model, "message", text)
    }

    fn answer_stream(&self, model: &str, text: &str) -> String {
        let chunk = completion("chat.completion.chunk", model, "delta", text);
        format!("data: {chunk}\n\ndata: [DONE]\n\n")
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

fn completion(object: &str, model: &str, part: &str, text: &str) -> Value {
    json!({
        "id": fresh_id("chatcmpl-"), "object": object, "model": model,
        "created": jiff::Timestamp::now().as_second(),
        "choices": [{"index": 0, part: {"role": "assistant", "content": text}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
    })
}
