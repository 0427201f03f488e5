//! One answer as each API gives it: signed reasoning, a text and two calls. Of its 100 input
//! tokens 70 were cached, and it has 9 of output.

use link_plugin::manifest::Dialect;
use serde_json::{Value, json};

use crate::support::Answer;

pub const THOUGHT: &str = "Two sides.";
pub const SIGNATURE: &str = "c2lnbmVk";
pub const TEXT: &str = "Looking 👀";
const SIDES: [&str; 2] = ["east", "west"];

pub fn whole(api: Dialect) -> Answer {
    let kind = vec![("content-type", "application/json")];
    Answer::Raw(200, kind, reply(api).to_string())
}

pub fn streamed(api: Dialect) -> Answer {
    let (kind, body) = stream(api);
    Answer::Raw(200, vec![("content-type", kind)], body)
}

/// The content type and the events.
pub fn stream(api: Dialect) -> (&'static str, String) {
    let (reply, sse) = (reply(api), "text/event-stream");
    let named = |it: &Value| format!("event: {}\ndata: {it}\n\n", it["type"].as_str().unwrap());
    match api {
        Dialect::AnthropicMessages => (sse, messages_events(&reply).iter().map(named).collect()),
        Dialect::OpenaiResponses => (sse, responses_events(&reply).iter().map(named).collect()),
        Dialect::OpenaiChat => {
            let chunks = chat_chunks(&reply)
                .into_iter()
                .map(|it| format!("data: {it}\n\n"));
            (sse, String::from_iter(chunks) + "data: [DONE]\n\n")
        }
        Dialect::Ollama => {
            let part = |key: &str| json!({"message": {key: reply["message"][key]}, "done": false});
            let mut last = reply.clone();
            last["message"] = json!({"role": "assistant", "content": ""});
            let lines = [part("thinking"), part("content"), part("tool_calls"), last];
            (
                "application/x-ndjson",
                lines.map(|it| format!("{it}\n")).concat(),
            )
        }
    }
}

fn reply(api: Dialect) -> Value {
    let arguments = |side| json!({"side": side});
    match api {
        Dialect::AnthropicMessages => {
            let [east, west] = SIDES.map(|side| {
                json!({"type": "tool_use", "id": format!("toolu_{side}"), "name": "look", "input": arguments(side)})
            });
            json!({
                "type": "message", "role": "assistant", "stop_reason": "tool_use",
                "content": [
                    {"type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE},
                    {"type": "text", "text": TEXT}, east, west,
                ],
                "usage": {"input_tokens": 30, "cache_read_input_tokens": 70, "output_tokens": 9},
            })
        }
        Dialect::OpenaiResponses => {
            let [east, west] = SIDES.map(|side| {
                json!({"type": "function_call", "call_id": format!("call_{side}"), "name": "look", "arguments": arguments(side).to_string()})
            });
            json!({
                "object": "response", "status": "completed",
                "output": [
                    {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": THOUGHT}], "encrypted_content": SIGNATURE},
                    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": TEXT}]},
                    east, west,
                ],
                "usage": {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 70}, "output_tokens": 9},
            })
        }
        // With DeepSeek's reasoning, and Gemini's signature and its way to count reasoning.
        Dialect::OpenaiChat => {
            let mut calls = SIDES.map(|side| {
                json!({"id": format!("call_{side}"), "type": "function", "function": {"name": "look", "arguments": arguments(side).to_string()}})
            });
            calls[0]["extra_content"] = json!({"google": {"thought_signature": SIGNATURE}});
            let message = json!({"role": "assistant", "reasoning_content": THOUGHT, "content": TEXT, "tool_calls": calls});
            json!({
                "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
                "usage": {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 70}, "completion_tokens": 5, "total_tokens": 109},
            })
        }
        Dialect::Ollama => {
            let calls = SIDES
                .map(|side| json!({"function": {"name": "look", "arguments": arguments(side)}}));
            json!({
                "message": {"role": "assistant", "thinking": THOUGHT, "content": TEXT, "tool_calls": calls},
                "done": true, "done_reason": "stop", "prompt_eval_count": 100, "eval_count": 9,
            })
        }
    }
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(5).into()
}

fn messages_events(reply: &Value) -> Vec<Value> {
    let mut events = vec![json!({"type": "message_start", "message": {"usage": reply["usage"]}})];
    for (index, block) in reply["content"].as_array().unwrap().iter().enumerate() {
        let (mut begun, mut deltas) = (block.clone(), Vec::new());
        for key in ["thinking", "signature", "text"]
            .into_iter()
            .filter(|it| block[it].is_string())
        {
            begun[key] = "".into();
            let delta = |half| json!({"type": format!("{key}_delta"), key: half});
            deltas.extend(halves(block[key].as_str().unwrap()).map(delta));
        }
        if let Some(input) = block.get("input") {
            begun["input"] = json!({});
            let delta = |half| json!({"type": "input_json_delta", "partial_json": half});
            deltas.extend(halves(&input.to_string()).map(delta));
        }
        events.push(json!({"type": "content_block_start", "index": index, "content_block": begun}));
        let delta = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        events.extend(deltas.into_iter().map(delta));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 9}}));
    events.push(json!({"type": "message_stop"}));
    events
}

fn responses_events(reply: &Value) -> Vec<Value> {
    let mut events = vec![json!({"type": "response.created", "response": {"output": []}})];
    for (index, item) in reply["output"].as_array().unwrap().iter().enumerate() {
        let event = |kind: &str, key: &str, value: Value| json!({"type": format!("response.{kind}"), "output_index": index, key: value});
        let (kind, text) = match item["type"].as_str().unwrap() {
            "reasoning" => ("reasoning_summary_text.delta", THOUGHT),
            "message" => ("output_text.delta", TEXT),
            _ => (
                "function_call_arguments.delta",
                item["arguments"].as_str().unwrap(),
            ),
        };
        events.push(event(
            "output_item.added",
            "item",
            json!({"type": item["type"]}),
        ));
        events.extend(halves(text).map(|half| event(kind, "delta", half.into())));
        events.push(event("output_item.done", "item", item.clone()));
    }
    events.push(json!({"type": "response.completed", "response": reply}));
    events
}

/// The two calls' arguments are interleaved.
fn chat_chunks(reply: &Value) -> Vec<Value> {
    let mut deltas = Vec::from(halves(THOUGHT).map(|half| json!({"reasoning_content": half})));
    deltas.extend(halves(TEXT).map(|half| json!({"content": half})));
    for (half, index) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let call = &reply["choices"][0]["message"]["tool_calls"][index];
        let mut fragment = if half == 0 { call.clone() } else { json!({}) };
        fragment["index"] = index.into();
        fragment["function"]["arguments"] =
            halves(call["function"]["arguments"].as_str().unwrap())[half].into();
        deltas.push(json!({"tool_calls": [fragment]}));
    }
    let chunks = deltas
        .into_iter()
        .map(|it| json!({"choices": [{"index": 0, "delta": it}]}));
    let end = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]});
    chunks
        .chain([end, json!({"choices": [], "usage": reply["usage"]})])
        .collect()
}
