//! OpenAI's Responses API.

use lnk_agent::journal::StopReason;
use serde_json::{Value, json};

use super::{Api, fresh_id, named_events, read_openai_usage};
use crate::spend::Usage;

pub struct Responses;

impl Api for Responses {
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

    fn answer(&self, model: &str, text: &str) -> Value {
        json!({
            "id": fresh_id("resp_"), "object": "response", "model": model, "status": "completed",
            "created_at": jiff::Timestamp::now().as_second(),
            "output": [{
                "id": fresh_id("msg_"), "type": "message", "role": "assistant", "status": "completed",
                "content": [{"type": "output_text", "text": text, "annotations": []}],
            }],
            "usage": {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0},
        })
    }

    fn answer_stream(&self, model: &str, text: &str) -> String {
        let response = self.answer(model, text);
        let item = &response["output"][0];
        let begun = |whole: &Value, key: &str| {
            let mut begun = whole.clone();
            begun[key] = json!([]);
            begun["status"] = json!("in_progress");
            begun
        };
        let in_part = |kind: &str, key: &str, value: Value| json!({"type": kind, "item_id": item["id"], "output_index": 0, "content_index": 0, key: value});
        let empty_part = json!({"type": "output_text", "text": "", "annotations": []});
        let events = [
            json!({"type": "response.created", "response": begun(&response, "output")}),
            json!({"type": "response.output_item.added", "output_index": 0, "item": begun(item, "content")}),
            in_part("response.content_part.added", "part", empty_part),
            in_part("response.output_text.delta", "delta", text.into()),
            in_part("response.output_text.done", "text", text.into()),
            in_part(
                "response.content_part.done",
                "part",
                item["content"][0].clone(),
            ),
            json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
            json!({"type": "response.completed", "response": response}),
        ];
        named_events(
            events
                .into_iter()
                .zip(0..)
                .map(|(mut event, number): (Value, u32)| {
                    event["sequence_number"] = number.into();
                    event
                }),
        )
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
