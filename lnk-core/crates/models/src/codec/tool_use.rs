//! Finding the tool calls in an answer, and their results in the next request.

use std::sync::LazyLock;

use link_plugin::manifest::Dialect;
use regex::bytes::Regex;
use serde_json::{Value, json};

use super::answer::{Event, Reader};
use super::conversation::{Content, Message, Output};
use super::json::{events, items, text};
use super::signature::Signer;
use super::tool::ToolCall;

const MAX_KEPT_BYTES: usize = 16 << 20;

/// In every API, each event that is part of a tool call has one of these. No other is parsed.
static ABOUT_A_CALL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("tool_use|input_json_delta|content_block_stop|_call").expect("the pattern is valid")
});

/// Reads the calls in one answer.
pub struct CallReader(Box<dyn Reader>);

impl CallReader {
    pub fn new(dialect: Dialect) -> Self {
        Self((super::of(dialect).reader)())
    }

    /// Takes whole events of a stream, and returns the calls that they complete.
    pub fn events(&mut self, stream: &[u8]) -> Vec<ToolCall> {
        let mut found = Vec::new();
        for event in events(stream, |line| ABOUT_A_CALL.is_match(line)) {
            if self.0.kept_bytes() <= MAX_KEPT_BYTES {
                found.extend(self.0.event(&event));
            }
        }
        calls_among(found)
    }

    pub fn whole(&mut self, reply: &Value) -> Vec<ToolCall> {
        calls_among(self.0.whole(reply))
    }

    /// The calls that only the answer's end completes.
    pub fn finish(&mut self) -> Vec<ToolCall> {
        calls_among(self.0.finish())
    }
}

fn calls_among(events: Vec<Event>) -> Vec<ToolCall> {
    let calls = events.into_iter().filter_map(|event| match event {
        Event::Call(call) => Some(call),
        _ => None,
    });
    calls.collect()
}

/// What a harness tells the model of one of its calls.
pub struct Returned {
    pub call: ToolCall,
    pub text: String,
    pub is_error: bool,
}

/// The results of the calls in the model's last message, which is among those under `key`. The
/// conversation before that message is not read, so a long one costs no more than a short one.
pub fn latest_results(dialect: Dialect, request: &Value, key: &str) -> Vec<Returned> {
    let all = items(&request[key]);
    let Some(last) = all.iter().rposition(is_models) else {
        return Vec::new();
    };
    let before = all[..last].iter().rposition(|it| !is_models(it));
    let end = json!({key: all[before.map_or(0, |it| it + 1)..]});
    let read = (super::of(dialect).read_request)(&end, &Signer::new(dialect, ""));
    let mut messages = read.map(|it| it.messages).unwrap_or_default();
    let (Some(Message::User { results, .. }), Some(Message::Assistant(outputs))) =
        (messages.pop(), messages.pop())
    else {
        return Vec::new();
    };
    let given = results.into_iter().filter(|it| !it.is_missing());
    let returned = given.filter_map(|result| {
        let mut calls = outputs.iter().filter_map(Output::as_call);
        Some(Returned {
            call: calls.find(|it| it.id == result.call_id)?.clone(),
            text: Content::joined(&result.content),
            is_error: result.is_error,
        })
    });
    returned.collect()
}

/// In the Responses API, the model's message is several items.
fn is_models(item: &Value) -> bool {
    let kind = text(&item["type"]);
    item["role"] == "assistant" || kind == "reasoning" || kind.ends_with("_call")
}
