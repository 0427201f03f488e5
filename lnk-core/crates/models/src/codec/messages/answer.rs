//! An answer in the Messages API.

use std::collections::BTreeMap;

use lnk_agent::journal::StopReason;
use serde_json::{Value, json};

use super::request::is_thinking;
use crate::codec::answer::{Ending, Event, Piece, Reader, Writer};
use crate::codec::json::{fresh_id, items, named_events, text};
use crate::codec::tool::ToolCall;

#[derive(Default)]
pub struct Reading {
    /// The thinking block that is being read. It must go back whole.
    thinking: Option<Value>,
    /// The open tool calls by their index, each with the input that it began with.
    calls: BTreeMap<u64, (ToolCall, Value)>,
    kept_bytes: usize,
}

impl Reading {
    fn start(&mut self, index: u64, block: &Value) -> Vec<Event> {
        // llama.cpp stops its blocks only at the answer's end.
        let mut events = Vec::from_iter(self.thinking.take().map(Event::State));
        if is_thinking(block) {
            events.push(Event::Reasoning(text(&block["thinking"]).into()));
            self.thinking = Some(block.clone());
        } else if block["type"] == "tool_use" {
            let call = ToolCall::new(&block["id"], text(&block["name"]), &Value::Null);
            self.kept_bytes += block.to_string().len();
            self.calls.insert(index, (call, block["input"].clone()));
        } else {
            events.push(Event::Text(text(&block["text"]).into()));
        }
        events
    }

    fn delta(&mut self, index: u64, delta: &Value) -> Option<Event> {
        match text(&delta["type"]) {
            "text_delta" => return Some(Event::Text(text(&delta["text"]).into())),
            "thinking_delta" => {
                self.add_to_thinking("thinking", delta);
                return Some(Event::Reasoning(text(&delta["thinking"]).into()));
            }
            "signature_delta" => self.add_to_thinking("signature", delta),
            "input_json_delta" => {
                let more = text(&delta["partial_json"]);
                self.calls.get_mut(&index)?.0.arguments += more;
                self.kept_bytes += more.len();
            }
            _ => {}
        }
        None
    }

    fn add_to_thinking(&mut self, key: &str, delta: &Value) {
        let (Some(block), more) = (&mut self.thinking, text(&delta[key])) else {
            return;
        };
        self.kept_bytes += more.len();
        match &mut block[key] {
            Value::String(so_far) => *so_far += more,
            absent => *absent = more.into(),
        }
    }

    fn stop(&mut self, index: u64) -> Vec<Event> {
        let call = self.calls.remove(&index).map(whole_call);
        let thinking = self.thinking.take().map(Event::State);
        thinking.into_iter().chain(call).collect()
    }
}

fn whole_call((mut call, input): (ToolCall, Value)) -> Event {
    if call.arguments.is_empty() && input.is_object() {
        call.arguments = input.to_string();
    }
    Event::Call(call)
}

impl Reader for Reading {
    fn event(&mut self, event: &Value) -> Vec<Event> {
        let index = event["index"].as_u64().unwrap_or(0);
        match text(&event["type"]) {
            "content_block_start" => self.start(index, &event["content_block"]),
            "content_block_delta" => Vec::from_iter(self.delta(index, &event["delta"])),
            "content_block_stop" => self.stop(index),
            _ => Vec::new(),
        }
    }

    fn whole(&mut self, reply: &Value) -> Vec<Event> {
        let mut events = Vec::new();
        for block in items(&reply["content"]) {
            events.extend(self.start(0, block));
            events.extend(self.stop(0));
        }
        events
    }

    fn finish(&mut self) -> Vec<Event> {
        let calls = std::mem::take(&mut self.calls).into_values();
        let thinking = self.thinking.take().map(Event::State);
        thinking.into_iter().chain(calls.map(whole_call)).collect()
    }

    fn kept_bytes(&self) -> usize {
        self.kept_bytes
    }
}

pub struct Writing {
    model: String,
    /// The index of the open block, or else of the next.
    index: usize,
    /// The type of the open block.
    open: Option<&'static str>,
    has_calls: bool,
}

impl Writing {
    pub fn new(model: &str) -> Self {
        Self {
            model: model.into(),
            index: 0,
            open: None,
            has_calls: false,
        }
    }

    /// Adds `delta` to a block of this `kind`, which begins as `empty` unless it is open.
    fn add(&mut self, kind: &'static str, mut empty: Value, delta: Value) -> String {
        let mut events = String::new();
        if self.open != Some(kind) {
            events = self.close();
            (self.open, empty["type"]) = (Some(kind), kind.into());
            events += &self.block_event("content_block_start", "content_block", empty);
        }
        events + &self.block_event("content_block_delta", "delta", delta)
    }

    fn add_thinking(&mut self, delta: Value) -> String {
        self.add("thinking", json!({"thinking": "", "signature": ""}), delta)
    }

    fn close(&mut self) -> String {
        if self.open.take().is_none() {
            return String::new();
        }
        self.index += 1;
        named_events([json!({"type": "content_block_stop", "index": self.index - 1})])
    }

    fn block_event(&self, kind: &str, key: &str, value: Value) -> String {
        named_events([json!({"type": kind, "index": self.index, key: value})])
    }

    fn message(&self, content: Vec<Value>, stop_reason: Option<&str>, ending: Ending) -> Value {
        json!({
            "id": fresh_id("msg_"), "type": "message", "role": "assistant", "model": self.model,
            "content": content, "stop_reason": stop_reason, "stop_sequence": null,
            "usage": usage(ending),
        })
    }

    fn stop_reason(&self, ending: Ending) -> &'static str {
        match ending.stop_reason {
            Some(StopReason::MaxTokens) => "max_tokens",
            Some(_) => "refusal",
            None if self.has_calls => "tool_use",
            None => "end_turn",
        }
    }
}

fn usage(Ending { usage, .. }: Ending) -> Value {
    json!({
        "input_tokens": usage.input, "output_tokens": usage.output,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
    })
}

impl Writer for Writing {
    fn begin(&mut self) -> String {
        let message = self.message(Vec::new(), None, Ending::default());
        named_events([json!({"type": "message_start", "message": message})])
    }

    fn write(&mut self, piece: &Piece) -> String {
        match piece {
            Piece::Text(text) => {
                let delta = json!({"type": "text_delta", "text": text});
                self.add("text", json!({"text": ""}), delta)
            }
            Piece::Reasoning(text) => {
                self.add_thinking(json!({"type": "thinking_delta", "thinking": text}))
            }
            Piece::Signature(signature) => {
                self.add_thinking(json!({"type": "signature_delta", "signature": signature}))
                    + &self.close()
            }
            Piece::Call(tool, call) => {
                self.has_calls = true;
                let input = call.object().to_string();
                let empty = json!({"id": call.id, "name": tool.name, "input": {}});
                let delta = json!({"type": "input_json_delta", "partial_json": input});
                self.add("tool_use", empty, delta) + &self.close()
            }
        }
    }

    fn keep_alive(&mut self) -> String {
        named_events([json!({"type": "ping"})])
    }

    /// Most APIs count the input only now, so it is stated here and not at the start.
    fn end(&mut self, ending: Ending) -> String {
        let delta = json!({"stop_reason": self.stop_reason(ending), "stop_sequence": null});
        self.close()
            + &named_events([
                json!({"type": "message_delta", "delta": delta, "usage": usage(ending)}),
                json!({"type": "message_stop"}),
            ])
    }

    fn whole(&mut self, pieces: &[Piece], ending: Ending) -> Value {
        let (mut content, mut thinking) = (Vec::new(), "");
        for piece in pieces {
            match piece {
                Piece::Text(text) => content.push(json!({"type": "text", "text": text})),
                Piece::Reasoning(text) => thinking = text,
                Piece::Signature(signature) => content.push(json!({
                    "type": "thinking", "thinking": std::mem::take(&mut thinking), "signature": signature,
                })),
                Piece::Call(tool, call) => {
                    self.has_calls = true;
                    content.push(json!({
                        "type": "tool_use", "id": call.id, "name": tool.name, "input": call.object(),
                    }));
                }
            }
        }
        self.message(content, Some(self.stop_reason(ending)), ending)
    }
}
