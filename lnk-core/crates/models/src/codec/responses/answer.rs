//! An answer in the Responses API.

use lnk_agent::journal::StopReason;
use serde_json::{Value, json};

use super::request::{read_call, read_content, reasoning_text};
use crate::codec::answer::{Ending, Event, Piece, Reader, Writer};
use crate::codec::conversation::Content;
use crate::codec::json::{fresh_id, if_any, items, named_events, text, without_nulls};
use crate::codec::tool::{Kind, ToolCall, ToolId};

/// This API repeats each item when it is done, and all of them at the end. So that memory stays
/// flat, an item ends at this size, and the last event repeats only so much. No model writes either.
const MAX_ITEM_BYTES: usize = 1 << 20;
const MAX_REPEATED_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Reading {
    has_text: bool,
    has_text_deltas: bool,
}

impl Reading {
    fn done(&mut self, item: &Value) -> Option<Event> {
        match text(&item["type"]) {
            "function_call" => Some(Event::Call(read_call(item))),
            // Any other tool that the harness runs. One that the provider runs has no `call_id`.
            kind if kind.ends_with("_call") && item["call_id"].is_string() => {
                Some(Event::Call(read_call(item)))
            }
            "reasoning" => reasoning_state(item).map(Event::State),
            "message" if !self.has_text_deltas => {
                let gap = if std::mem::replace(&mut self.has_text, true) {
                    "\n\n"
                } else {
                    ""
                };
                let said = Content::joined(&read_content(&item["content"]));
                Some(Event::Text(format!("{gap}{said}")))
            }
            _ => None,
        }
    }
}

/// Without its id, by which the provider would look for an item that it has not stored.
fn reasoning_state(item: &Value) -> Option<Value> {
    let (content, encrypted) = (
        if_any(items(&item["content"]).to_vec()),
        &item["encrypted_content"],
    );
    (!content.is_null() || !text(encrypted).is_empty()).then(|| {
        without_nulls(json!({
            "type": "reasoning", "summary": items(&item["summary"]), "content": content,
            "encrypted_content": encrypted,
        }))
    })
}

impl Reader for Reading {
    fn event(&mut self, event: &Value) -> Vec<Event> {
        let delta = text(&event["delta"]);
        let event = match text(&event["type"]).trim_start_matches("response.") {
            "output_text.delta" | "refusal.delta" => {
                (self.has_text, self.has_text_deltas) = (true, true);
                Some(Event::Text(delta.into()))
            }
            "output_item.added" if event["item"]["type"] == "message" && self.has_text_deltas => {
                Some(Event::Text("\n\n".into()))
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                Some(Event::Reasoning(delta.into()))
            }
            "reasoning_summary_part.added" if event["summary_index"].as_u64() > Some(0) => {
                Some(Event::Reasoning("\n\n".into()))
            }
            "output_item.done" => self.done(&event["item"]),
            _ => None,
        };
        Vec::from_iter(event)
    }

    fn whole(&mut self, reply: &Value) -> Vec<Event> {
        let mut events = Vec::new();
        for item in items(&reply["output"]) {
            if item["type"] == "reasoning" {
                events.push(Event::Reasoning(reasoning_text(item)));
            }
            events.extend(self.done(item));
        }
        events
    }
}

/// The two items whose text is streamed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Prose {
    Message,
    Reasoning,
}

struct OpenItem {
    prose: Prose,
    id: String,
    text: String,
}

impl OpenItem {
    fn new(prose: Prose, text: &str) -> Self {
        let id = fresh_id(if prose == Prose::Message {
            "msg_"
        } else {
            "rs_"
        });
        let text = text.into();
        Self { prose, id, text }
    }

    fn part(&self) -> Value {
        match self.prose {
            Prose::Message => json!({"type": "output_text", "text": self.text, "annotations": []}),
            Prose::Reasoning => json!({"type": "summary_text", "text": self.text}),
        }
    }

    /// As it begins, or else whole, with its `signature` if it is reasoning.
    fn item(&self, is_whole: bool, signature: Option<&str>) -> Value {
        let parts = Vec::from_iter(is_whole.then(|| self.part()));
        match self.prose {
            Prose::Message => json!({
                "type": "message", "id": self.id, "role": "assistant", "content": parts,
                "status": if is_whole { "completed" } else { "in_progress" },
            }),
            Prose::Reasoning => without_nulls(json!({
                "type": "reasoning", "id": self.id, "summary": parts, "encrypted_content": signature,
            })),
        }
    }

    /// An event about its one part, or about that part's text.
    fn event(&self, step: &str, key: &str, value: Value) -> Value {
        let (kind, index) = match (self.prose, key) {
            (Prose::Message, "part") => ("content_part", "content_index"),
            (Prose::Message, _) => ("output_text", "content_index"),
            (Prose::Reasoning, "part") => ("reasoning_summary_part", "summary_index"),
            (Prose::Reasoning, _) => ("reasoning_summary_text", "summary_index"),
        };
        let mut event =
            json!({"type": format!("response.{kind}.{step}"), "item_id": self.id, index: 0});
        event[key] = value;
        if kind == "output_text" {
            event["logprobs"] = json!([]);
        }
        event
    }
}

pub struct Writing {
    id: String,
    model: String,
    created: i64,
    events: u64,
    open: Option<OpenItem>,
    /// The index of the open item, or else of the next.
    index: usize,
    output: Vec<Value>,
    output_bytes: usize,
}

impl Writing {
    pub fn new(model: &str) -> Self {
        Self {
            id: fresh_id("resp_"),
            model: model.into(),
            created: jiff::Timestamp::now().as_second(),
            events: 0,
            open: None,
            index: 0,
            output: Vec::new(),
            output_bytes: 0,
        }
    }

    fn send(&mut self, mut event: Value) -> String {
        event["sequence_number"] = self.events.into();
        self.events += 1;
        named_events([event])
    }

    fn send_for_item(&mut self, mut event: Value) -> String {
        event["output_index"] = self.index.into();
        self.send(event)
    }

    fn added(&mut self, item: Value) -> String {
        self.send_for_item(json!({"type": "response.output_item.added", "item": item}))
    }

    fn done(&mut self, item: Value) -> String {
        let event = self.send_for_item(json!({"type": "response.output_item.done", "item": item}));
        self.index += 1;
        self.output_bytes += event.len();
        if self.output_bytes <= MAX_REPEATED_BYTES {
            self.output.push(item);
        }
        event
    }

    fn add(&mut self, prose: Prose, text: &str) -> String {
        let has_room = |it: &mut OpenItem| it.prose == prose && it.text.len() < MAX_ITEM_BYTES;
        let (mut open, mut events) = match self.open.take_if(has_room) {
            Some(open) => (open, String::new()),
            None => {
                let open = OpenItem::new(prose, "");
                let events = self.close(None)
                    + &self.added(open.item(false, None))
                    + &self.send_for_item(open.event("added", "part", open.part()));
                (open, events)
            }
        };
        if !text.is_empty() {
            events += &self.send_for_item(open.event("delta", "delta", text.into()));
        }
        open.text += text;
        self.open = Some(open);
        events
    }

    fn close(&mut self, signature: Option<&str>) -> String {
        let Some(open) = self.open.take() else {
            return String::new();
        };
        self.send_for_item(open.event("done", "text", open.text.as_str().into()))
            + &self.send_for_item(open.event("done", "part", open.part()))
            + &self.done(open.item(true, signature))
    }

    fn call(&mut self, tool: &ToolId, call: &ToolCall) -> String {
        let (mut events, item) = (self.close(None), call_item(tool, call));
        let mut begun = item.clone();
        begun["status"] = "in_progress".into();
        let (kind, key) = match tool.kind {
            Kind::Function => ("function_call_arguments", "arguments"),
            Kind::Custom => ("custom_tool_call_input", "input"),
            Kind::Search => return events + &self.added(begun) + &self.done(item),
        };
        begun[key] = "".into();
        events += &self.added(begun);
        for (step, field) in [("delta", "delta"), ("done", key)] {
            let kind = format!("response.{kind}.{step}");
            events +=
                &self.send_for_item(json!({"type": kind, "item_id": item["id"], field: item[key]}));
        }
        events + &self.done(item)
    }

    /// The response as it begins, or with its `ending`.
    fn response(&mut self, ending: Option<Ending>) -> Value {
        let reason = ending.and_then(|ending| ending.stop_reason);
        let status = match (ending, reason) {
            (None, _) => "in_progress",
            (_, None) => "completed",
            _ => "incomplete",
        };
        json!({
            "id": self.id, "object": "response", "model": self.model, "created_at": self.created,
            "status": status, "output": ending.map_or_else(Vec::new, |_| std::mem::take(&mut self.output)),
            "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
            "incomplete_details": reason.map(|reason| match reason {
                StopReason::MaxTokens => json!({"reason": "max_output_tokens"}),
                _ => json!({"reason": "content_filter"}),
            }),
            "usage": ending.map(|Ending { usage, .. }| json!({
                "input_tokens": usage.read(), "output_tokens": usage.output,
                "total_tokens": usage.read() + usage.output,
                "input_tokens_details": {
                    "cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write,
                },
                "output_tokens_details": {"reasoning_tokens": 0},
            })),
        })
    }

    fn send_response(&mut self, step: &str, response: Value) -> String {
        self.send(json!({"type": format!("response.{step}"), "response": response}))
    }
}

fn call_item(tool: &ToolId, call: &ToolCall) -> Value {
    let mut item = match tool.kind {
        Kind::Function => json!({
            "type": "function_call", "id": fresh_id("fc_"), "name": tool.name, "arguments": call.json(),
        }),
        Kind::Custom => json!({
            "type": "custom_tool_call", "id": fresh_id("ctc_"), "name": tool.name,
            "input": call.custom_input(),
        }),
        Kind::Search => json!({
            "type": "tool_search_call", "id": fresh_id("tsc_"), "execution": "client",
            "arguments": call.object(),
        }),
    };
    item["call_id"] = call.id.as_str().into();
    item["namespace"] = tool.namespace.clone().into();
    item["status"] = "completed".into();
    without_nulls(item)
}

impl Writer for Writing {
    fn begin(&mut self) -> String {
        let response = self.response(None);
        self.send_response("created", response)
    }

    fn write(&mut self, piece: &Piece) -> String {
        match piece {
            Piece::Text(text) => self.add(Prose::Message, text),
            Piece::Reasoning(text) => self.add(Prose::Reasoning, text),
            Piece::Signature(it) => self.add(Prose::Reasoning, "") + &self.close(Some(it)),
            Piece::Call(tool, call) => self.call(tool, call),
        }
    }

    fn keep_alive(&mut self) -> String {
        let response = self.response(None);
        self.send_response("in_progress", response)
    }

    fn end(&mut self, ending: Ending) -> String {
        let events = self.close(None);
        let response = self.response(Some(ending));
        let status = text(&response["status"]).to_owned();
        events + &self.send_response(&status, response)
    }

    fn whole(&mut self, pieces: &[Piece], ending: Ending) -> Value {
        let mut reasoning = "";
        for piece in pieces {
            self.output.push(match piece {
                Piece::Text(text) => OpenItem::new(Prose::Message, text).item(true, None),
                Piece::Reasoning(text) => {
                    reasoning = text;
                    continue;
                }
                Piece::Signature(signature) => {
                    OpenItem::new(Prose::Reasoning, std::mem::take(&mut reasoning))
                        .item(true, Some(signature))
                }
                Piece::Call(tool, call) => call_item(tool, call),
            });
        }
        self.response(Some(ending))
    }
}
