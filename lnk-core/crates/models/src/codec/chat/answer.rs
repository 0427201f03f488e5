//! An answer in Chat Completions.

use lnk_agent::journal::StopReason;
use serde_json::{Value, json};

use super::request::REASONING_FIELDS;
use crate::codec::answer::{Ending, Event, Piece, Reader, Writer};
use crate::codec::json::{fresh_id, if_any, items, text, without_nulls};
use crate::codec::tool::{ToolCall, ToolId};

/// The fields of one of OpenRouter's reasoning details that arrive in fragments.
const FRAGMENTED: [&str; 2] = ["text", "summary"];

#[derive(Default)]
pub struct Reading {
    /// The field in which reasoning is arriving.
    field: Option<&'static str>,
    details: Vec<Value>,
    /// Their fragments may be interleaved, so none is whole before the answer ends.
    calls: Vec<OpenCall>,
    kept_bytes: usize,
}

#[derive(Default)]
struct OpenCall {
    index: Option<u64>,
    call: ToolCall,
    /// Holds Gemini's thought signature.
    extra_content: Option<Value>,
}

impl OpenCall {
    /// Gemini sends each call whole, and gives them all one index, or none.
    fn is_followed_by(&self, next: &ToolCall) -> bool {
        let (own, is_named) = (&self.call, !next.name.is_empty());
        let is_whole = || {
            own.arguments.ends_with('}') && serde_json::from_str::<Value>(&own.arguments).is_ok()
        };
        let has_other_id = !next.id.is_empty() && next.id != own.id;
        is_named && (has_other_id || (!next.arguments.is_empty() && is_whole()))
    }
}

impl Reading {
    /// A whole message has the fields of a delta.
    fn delta(&mut self, delta: &Value) -> Vec<Event> {
        let mut events = Vec::new();
        let mut fields = REASONING_FIELDS.into_iter();
        if let Some(field) = fields.find(|key| !text(&delta[key]).is_empty()) {
            self.field = Some(field);
            events.push(Event::Reasoning(text(&delta[field]).into()));
        }
        // Mistral's content may be a list, with its reasoning among the parts.
        let parts = items(&delta["content"]);
        let thoughts = parts.iter().flat_map(|part| items(&part["thinking"]));
        events.extend(thoughts.map(|it| Event::Reasoning(text(&it["text"]).into())));
        let said = parts.iter().map(|part| &part["text"]);
        let said = String::from_iter(said.chain([&delta["content"], &delta["refusal"]]).map(text));
        if !said.is_empty() {
            events.extend(self.end_reasoning());
            events.push(Event::Text(said));
        }
        for detail in items(&delta["reasoning_details"]) {
            self.add_detail(detail);
        }
        for fragment in items(&delta["tool_calls"]) {
            self.add_to_call(fragment);
        }
        events
    }

    fn end_reasoning(&mut self) -> Option<Event> {
        let field = self.field.take()?;
        Some(Event::State(json!({"field": field})))
    }

    fn add_detail(&mut self, detail: &Value) {
        let Some(fields) = detail.as_object() else {
            return;
        };
        self.kept_bytes += detail.to_string().len();
        let continues = |last: &&mut Value| {
            (&last["type"], &last["index"]) == (&detail["type"], &detail["index"])
                && detail["data"].is_null()
        };
        let Some(last) = self.details.last_mut().filter(continues) else {
            self.details.push(detail.clone());
            return;
        };
        for (key, value) in fields.iter().filter(|(_, it)| !it.is_null() && *it != "") {
            match &mut last[key] {
                Value::String(so_far) if FRAGMENTED.contains(&key.as_str()) => {
                    *so_far += text(value)
                }
                other => *other = value.clone(),
            }
        }
    }

    fn add_to_call(&mut self, fragment: &Value) {
        let (index, function) = (fragment["index"].as_u64(), &fragment["function"]);
        let next = ToolCall::new(
            &fragment["id"],
            text(&function["name"]),
            &function["arguments"],
        );
        let extra_content = fragment.get("extra_content").cloned();
        self.kept_bytes += next.arguments.len();
        match self.calls.iter_mut().rfind(|open| open.index == index) {
            Some(open) if open.call.name.is_empty() || !open.is_followed_by(&next) => {
                if open.call.name.is_empty() {
                    open.call.name = next.name;
                }
                open.call.arguments += &next.arguments;
                open.extra_content = extra_content.or(open.extra_content.take());
            }
            _ => {
                self.kept_bytes += fragment.to_string().len();
                self.calls.push(OpenCall {
                    index,
                    call: next,
                    extra_content,
                });
            }
        }
    }
}

impl Reader for Reading {
    fn event(&mut self, event: &Value) -> Vec<Event> {
        self.delta(&event["choices"][0]["delta"])
    }

    fn whole(&mut self, reply: &Value) -> Vec<Event> {
        self.delta(&reply["choices"][0]["message"])
    }

    fn finish(&mut self) -> Vec<Event> {
        let mut events = Vec::from_iter(self.end_reasoning());
        let details = std::mem::take(&mut self.details);
        if !details.is_empty() {
            events.push(Event::State(json!({"reasoning_details": details})));
        }
        for open in self.calls.drain(..) {
            let extra = open.extra_content.filter(Value::is_object);
            events.extend(extra.map(|it| Event::State(json!({"extra_content": it}))));
            events.push(Event::Call(open.call));
        }
        events
    }

    fn kept_bytes(&self) -> usize {
        self.kept_bytes
    }
}

pub struct Writing {
    id: String,
    model: String,
    created: i64,
    calls: usize,
    signatures: usize,
}

impl Writing {
    pub fn new(model: &str) -> Self {
        Self {
            id: fresh_id("chatcmpl-"),
            model: model.into(),
            created: jiff::Timestamp::now().as_second(),
            calls: 0,
            signatures: 0,
        }
    }

    /// `key` names the message in the one choice. Only the last object has an `ending`.
    fn object(&self, kind: &str, key: &str, message: Value, ending: Option<Ending>) -> Value {
        let finish_reason = ending.map(|ending| match ending.stop_reason {
            Some(StopReason::MaxTokens) => "length",
            Some(_) => "content_filter",
            None if self.calls > 0 => "tool_calls",
            None => "stop",
        });
        without_nulls(json!({
            "id": self.id, "object": kind, "model": self.model, "created": self.created,
            "choices": [{"index": 0, key: message, "finish_reason": finish_reason}],
            "usage": ending.map(|Ending { usage, .. }| json!({
                "prompt_tokens": usage.read(), "completion_tokens": usage.output,
                "total_tokens": usage.read() + usage.output,
                "prompt_tokens_details": {
                    "cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write,
                },
            })),
        }))
    }

    fn chunk(&self, delta: Value, ending: Option<Ending>) -> String {
        let chunk = self.object("chat.completion.chunk", "delta", delta, ending);
        format!("data: {chunk}\n\n")
    }

    /// In OpenRouter's form, which harnesses know to send back.
    fn detail(&mut self, signature: &str) -> Value {
        self.signatures += 1;
        json!({"type": "reasoning.encrypted", "index": self.signatures - 1, "data": signature})
    }

    fn call(&mut self, tool: &ToolId, call: &ToolCall) -> Value {
        self.calls += 1;
        json!({
            "index": self.calls - 1, "id": call.id, "type": "function",
            "function": {"name": tool.name, "arguments": call.json()},
        })
    }
}

impl Writer for Writing {
    fn begin(&mut self) -> String {
        self.chunk(json!({"role": "assistant"}), None)
    }

    fn write(&mut self, piece: &Piece) -> String {
        let delta = match piece {
            Piece::Text(text) => json!({"content": text}),
            Piece::Reasoning(text) => json!({"reasoning": text}),
            Piece::Signature(signature) => json!({"reasoning_details": [self.detail(signature)]}),
            Piece::Call(tool, call) => json!({"tool_calls": [self.call(tool, call)]}),
        };
        self.chunk(delta, None)
    }

    fn keep_alive(&mut self) -> String {
        self.chunk(json!({}), None)
    }

    fn end(&mut self, ending: Ending) -> String {
        self.chunk(json!({}), Some(ending)) + "data: [DONE]\n\n"
    }

    fn whole(&mut self, pieces: &[Piece], ending: Ending) -> Value {
        let (mut said, mut reasoning) = (String::new(), None::<String>);
        let (mut details, mut calls) = (Vec::new(), Vec::new());
        for piece in pieces {
            match piece {
                Piece::Text(text) => said += text,
                Piece::Reasoning(text) => *reasoning.get_or_insert_default() += text,
                Piece::Signature(signature) => details.push(self.detail(signature)),
                Piece::Call(tool, call) => calls.push(self.call(tool, call)),
            }
        }
        let message = without_nulls(json!({
            "role": "assistant", "content": said, "reasoning": reasoning,
            "reasoning_details": if_any(details), "tool_calls": if_any(calls),
        }));
        self.object("chat.completion", "message", message, Some(ending))
    }
}
