//! Chat Completions to Ollama's own API and back, for a harness that speaks only the first.
//!
//! Ollama has such a route itself, but there it ignores the window and cuts long prompts silently.

use bytes::Bytes;
use serde_json::{Map, Value, json};

use super::api::fresh_id;

/// Each setting's name in Chat Completions, and among Ollama's options.
const OPTIONS: [(&str, &str); 8] = [
    ("max_tokens", "num_predict"),
    ("max_completion_tokens", "num_predict"),
    ("temperature", "temperature"),
    ("top_p", "top_p"),
    ("seed", "seed"),
    ("stop", "stop"),
    ("frequency_penalty", "frequency_penalty"),
    ("presence_penalty", "presence_penalty"),
];

/// The request as Ollama takes it.
pub fn request(chat: &Value) -> Value {
    let mut options = Map::new();
    for (name, option) in OPTIONS {
        match &chat[name] {
            Value::Null => None,
            Value::String(only) => options.insert(option.into(), json!([only])),
            value => options.insert(option.into(), value.clone()),
        };
    }
    let all = items(&chat["messages"]);
    let format = &chat["response_format"];
    without_nulls(json!({
        "model": chat["model"],
        "messages": Vec::from_iter((0..all.len()).map(|at| message(&all[at], &all[..at]))),
        "tools": (chat["tool_choice"] != "none").then_some(&chat["tools"]),
        "stream": chat["stream"] == true,
        "think": (chat["reasoning_effort"] == "none" || chat["think"] == false).then_some(false),
        "format": match format["type"].as_str() {
            Some("json_object") => "json".into(),
            _ => format["json_schema"]["schema"].clone(),
        },
        "options": options,
    }))
}

fn message(chat: &Value, earlier: &[Value]) -> Value {
    let parts = items(&chat["content"]);
    let texts = parts.iter().map(|part| &part["text"]);
    let texts = texts.chain([&chat["content"]]).filter_map(Value::as_str);
    let images = parts.iter().filter_map(|part| {
        let url = part["image_url"]["url"].as_str()?;
        // Anything else goes as it is, for Ollama to refuse.
        Some(url.split_once(";base64,").map_or(url, |(_, data)| data))
    });
    let calls = items(&chat["tool_calls"]).iter().map(|call| {
        let arguments = call["function"]["arguments"].as_str().unwrap_or_default();
        let arguments: Map<_, _> = serde_json::from_str(arguments).unwrap_or_default();
        json!({"id": call["id"], "function": {"name": call["function"]["name"], "arguments": arguments}})
    });
    let answered = chat.get("tool_call_id").and_then(|id| {
        let mut calls = earlier.iter().rev().flat_map(|it| items(&it["tool_calls"]));
        calls.find(|call| call["id"] == *id)
    });
    without_nulls(json!({
        "role": chat["role"].as_str().map(|role| if role == "developer" { "system" } else { role }),
        "content": Vec::from_iter(texts).join("\n"),
        "thinking": chat["reasoning"].as_str().or(chat["reasoning_content"].as_str()),
        "images": if_any(images),
        "tool_calls": if_any(calls),
        "tool_call_id": chat["tool_call_id"],
        "tool_name": answered.map(|call| &call["function"]["name"]),
    }))
}

/// Translates one of Ollama's answers.
pub struct Translator {
    id: String,
    tool_calls: usize,
}

impl Translator {
    pub fn new() -> Self {
        Self {
            id: fresh_id("chatcmpl-"),
            tool_calls: 0,
        }
    }

    pub fn whole(mut self, reply: &Value) -> Bytes {
        let completion = self.completion("chat.completion", "message", reply);
        completion.to_string().into()
    }

    /// Takes whole lines of the stream.
    pub fn events(&mut self, lines: &[u8]) -> Bytes {
        let mut events = String::new();
        for line in lines.split(|byte| *byte == b'\n') {
            if let Ok(part) = serde_json::from_slice::<Value>(line) {
                let chunk = self.completion("chat.completion.chunk", "delta", &part);
                events += &format!("data: {chunk}\n\n");
                if part["done"] == true {
                    events += "data: [DONE]\n\n";
                }
            }
        }
        events.into()
    }

    fn completion(&mut self, object: &str, key: &str, part: &Value) -> Value {
        let answer = &part["message"];
        let calls = items(&answer["tool_calls"]).iter().map(|call| {
            self.tool_calls += 1;
            let function = &call["function"];
            let arguments = function["arguments"].as_object().cloned();
            json!({
                "index": self.tool_calls - 1, "id": fresh_id("call_"), "type": "function",
                "function": {"name": function["name"], "arguments": json!(arguments.unwrap_or_default()).to_string()},
            })
        });
        let message = without_nulls(json!({
            "role": "assistant", "content": answer["content"], "reasoning": answer["thinking"],
            "tool_calls": if_any(calls),
        }));
        let finish = (part["done"] == true).then(|| match self.tool_calls {
            0 if part["done_reason"] == "length" => "length",
            0 => "stop",
            _ => "tool_calls",
        });
        let [input, output] =
            ["prompt_eval_count", "eval_count"].map(|count| part[count].as_u64().unwrap_or(0));
        without_nulls(json!({
            "id": self.id, "object": object, "model": part["model"],
            "created": jiff::Timestamp::now().as_second(),
            "choices": [{"index": 0, key: message, "finish_reason": finish}],
            "usage": finish.map(|_| json!({
                "prompt_tokens": input, "completion_tokens": output,
                "total_tokens": input.saturating_add(output),
            })),
        }))
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn if_any<T>(items: impl Iterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tools_images_and_settings_reach_ollama() {
        let chat = json!({"model": "m", "max_tokens": 9, "stop": "END", "tools": [{"type": "function"}], "messages": [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": [
                {"type": "text", "text": "Look."},
                {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
            ]},
            {"role": "assistant", "content": null, "tool_calls": [
                {"id": "c", "function": {"name": "ls", "arguments": "{\"path\": \".\"}"}},
            ]},
            {"role": "tool", "tool_call_id": "c", "content": "a.txt"},
        ]});
        let native = json!({
            "model": "m", "stream": false, "tools": [{"type": "function"}],
            "options": {"num_predict": 9, "stop": ["END"]},
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "Look.", "images": ["AAAA"]},
                {"role": "assistant", "content": "", "tool_calls": [
                    {"id": "c", "function": {"name": "ls", "arguments": {"path": "."}}},
                ]},
                {"role": "tool", "content": "a.txt", "tool_call_id": "c", "tool_name": "ls"},
            ],
        });
        assert_eq!(request(&chat), native);
    }

    #[test]
    fn tool_calls_are_numbered_across_a_stream_that_ends_with_its_usage() {
        let call = json!({"message": {"tool_calls": [{"function": {"name": "ls", "arguments": {"n": 1}}}]}});
        let end = json!({"done": true, "prompt_eval_count": 7, "eval_count": 2});
        let events = Translator::new().events(format!("{call}\n{call}\n{end}\n").as_bytes());
        let events = str::from_utf8(&events).unwrap();
        let events = events.strip_suffix("\n\ndata: [DONE]\n\n").unwrap();
        let parse = |event: &str| serde_json::from_str::<Value>(&event["data:".len()..]).unwrap();
        let chunks = Vec::from_iter(events.split("\n\n").map(parse));
        let second = &chunks[1]["choices"][0]["delta"]["tool_calls"][0];
        assert_eq!(second["index"], 1);
        assert_eq!(second["function"]["arguments"], r#"{"n":1}"#);
        assert_eq!(chunks[2]["choices"][0]["finish_reason"], "tool_calls");
        assert_eq!(chunks[2]["usage"]["total_tokens"], 9);
    }
}
