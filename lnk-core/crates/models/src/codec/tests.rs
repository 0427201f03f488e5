//! What particular harnesses and providers send. `tests/translation.rs` tries every pair of APIs.

mod fuzz;

use link_plugin::manifest::Dialect::{
    self, AnthropicMessages as Messages, Ollama, OpenaiChat as Chat, OpenaiResponses as Responses,
};
use serde_json::{Value, json};

use super::json::{items, text};
use super::{Ending, Translation, adapt};

fn translated(mut body: Value, from: Dialect, to: Dialect) -> (Value, Translation) {
    let translation = adapt(&mut body, from, to, "model", 1000).unwrap().unwrap();
    (body, translation)
}

/// The events that the harness gets for a provider's.
fn streamed(translation: &Translation, events: &[Value]) -> Vec<Value> {
    let mut translator = translation.translator();
    let lines = events.iter().map(|event| format!("data: {event}\n\n"));
    let stream = String::from_iter(lines.map(|it| translator.events(it.as_bytes()).unwrap()));
    let stream = stream + &translator.end(Ending::default());
    let data = stream.lines().map(|line| line.trim_start_matches("data:"));
    data.filter_map(|it| serde_json::from_str(it).ok())
        .collect()
}

/// The items of the answer that a Responses harness gets for these deltas of Chat Completions.
fn output(translation: &Translation, deltas: &[Value]) -> Vec<Value> {
    let chunks = deltas.iter().map(|it| json!({"choices": [{"delta": it}]}));
    let last = streamed(translation, &Vec::from_iter(chunks))
        .pop()
        .unwrap();
    items(&last["response"]["output"]).to_vec()
}

fn call(index: u64, id: &str, name: &str, arguments: &str) -> Value {
    json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]})
}

fn tool_names(chat: &Value) -> Vec<&str> {
    let tools = items(&chat["tools"]).iter();
    tools.map(|tool| text(&tool["function"]["name"])).collect()
}

#[test]
fn custom_namespaced_and_found_tools_are_functions_and_come_back_as_they_were() {
    let long = "x.".repeat(50);
    let later = json!({"type": "function", "name": "later", "defer_loading": true});
    let mut request = json!({"input": [{"type": "additional_tools", "role": "developer", "tools": [
        {"type": "namespace", "name": "functions", "tools": [{"type": "custom", "name": "exec"}]},
        {"type": "namespace", "name": "clock", "tools": [{"type": "function", "name": "sleep"}, later]},
        {"type": "tool_search", "execution": "client"},
        {"type": "function", "name": long},
        {"type": "web_search"},
    ]}, {"role": "user", "content": "Go."}]});
    let (chat, translation) = translated(request.clone(), Responses, Chat);
    let names = tool_names(&chat);
    assert_eq!(names[..3], ["exec", "clock__sleep", "tool_search"]);
    assert_eq!((names.len(), names[3].len() <= 64), (4, true));

    let calls = names.iter().zip(0..);
    let calls = calls.map(|(name, n)| call(n, &format!("c{n}"), name, r#"{"input": "1 + 1"}"#));
    let answer = output(&translation, &Vec::from_iter(calls));
    let seen = |item: &Value| json!([item["type"], item["namespace"], item["name"], item["input"]]);
    assert_eq!(
        Value::from_iter(answer.iter().map(seen)),
        json!([
            ["custom_tool_call", "functions", "exec", "1 + 1"],
            ["function_call", "clock", "sleep", null],
            ["tool_search_call", null, null, null],
            ["function_call", null, long, null],
        ])
    );

    let input = request["input"].as_array_mut().unwrap();
    input.extend(answer);
    input.push(json!({"type": "tool_search_output", "call_id": "c2", "tools": [later]}));
    let (again, _) = translated(request, Responses, Chat);
    assert_eq!(tool_names(&again)[4], "later");
    let calls = items(&again["messages"][1]["tool_calls"]);
    assert_eq!(
        Vec::from_iter(calls.iter().map(|it| text(&it["function"]["name"]))),
        names
    );
    assert_eq!(calls[0]["function"]["arguments"], r#"{"input":"1 + 1"}"#);
}

#[test]
fn a_deferred_tool_of_claude_codes_is_offered_once_it_is_found() {
    let tool = |name| json!({"name": name, "input_schema": {}, "defer_loading": name != "Search"});
    let request = json!({"tools": [tool("Search"), tool("Found"), tool("Hidden")], "messages": [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "Search", "input": {}}]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "tool_reference", "tool_name": "Found"}]},
        ]},
    ]});
    let (chat, _) = translated(request, Messages, Chat);
    assert_eq!(tool_names(&chat), ["Search", "Found"]);
}

#[test]
fn calls_are_told_apart_whether_interleaved_or_all_of_one_index() {
    let (_, translation) = translated(json!({"input": "Go."}), Responses, Chat);
    let interleaved = [
        call(0, "a", "ls", r#"{"n""#),
        call(1, "b", "ls", r#"{"n":"#),
        call(0, "", "", ":1}"),
        call(1, "b", "ls", "2}"),
    ];
    let alike = [
        call(0, "", "ls", r#"{"n":1}"#),
        call(0, "", "ls", r#"{"n":2}"#),
    ];
    for deltas in [&interleaved[..], &alike] {
        let calls = output(&translation, deltas);
        let arguments = Vec::from_iter(calls.iter().map(|it| text(&it["arguments"])));
        assert_eq!(arguments, [r#"{"n":1}"#, r#"{"n":2}"#]);
        assert_ne!(calls[0]["call_id"], calls[1]["call_id"]);
    }
}

#[test]
fn reasoning_goes_back_only_to_the_model_that_wrote_it() {
    let (_, translation) = translated(json!({"input": "Go."}), Responses, Chat);
    let detail = |key: &str, text: &str| json!({"reasoning_details": [{"type": "reasoning.text", key: text}]});
    let mut signed = call(1, "b", "ls", "{}");
    signed["tool_calls"][0]["extra_content"] = json!({"google": {"thought_signature": "GEMINI"}});
    let deltas = [
        json!({"reasoning_content": "Let me "}),
        json!({"reasoning_content": "look."}),
        detail("text", "A"),
        detail("text", "B"),
        detail("signature", "ROUTED"),
        call(0, "a", "ls", "{}"),
        signed.clone(),
    ];
    let request = json!({"input": output(&translation, &deltas)});
    let said = &translated(request.clone(), Responses, Chat).0["messages"][0];
    assert_eq!(said["reasoning_content"], "Let me look.");
    let whole = json!([{"type": "reasoning.text", "text": "AB", "signature": "ROUTED"}]);
    assert_eq!(said["reasoning_details"], whole);
    let extra = [0, 1].map(|n| &said["tool_calls"][n]["extra_content"]);
    assert_eq!(
        extra,
        [&Value::Null, &signed["tool_calls"][0]["extra_content"]]
    );

    for dialect in [Messages, Chat, Responses] {
        let mut other = request.clone();
        adapt(&mut other, Responses, dialect, "other", 1000).unwrap();
        let other = other.to_string();
        assert!(other.contains("ls"));
        for part in ["GEMINI", "ROUTED", "look", "lnk."] {
            assert!(!other.contains(part), "{other}");
        }
    }
}

#[test]
fn each_call_gets_one_result_and_an_id_that_every_api_takes() {
    let asked = json!({"role": "assistant", "tool_calls": [{"id": "functions.ls:0", "function": {"name": "ls", "arguments": "{"}}]});
    let request = json!({"messages": [
        {"role": "user", "content": "Go."},
        asked,
        {"role": "system", "content": "Hurry."},
        {"role": "tool", "tool_call_id": "functions.ls:0", "content": ""},
        {"role": "tool", "tool_call_id": "unknown", "content": "Late."},
        asked,
    ]});
    let (sent, _) = translated(request.clone(), Chat, Messages);
    let blocks = |n: usize| items(&sent["messages"][n]["content"]);
    for n in [1, 3] {
        assert_eq!(blocks(n)[0]["id"], blocks(n + 1)[0]["tool_use_id"]);
        assert!(text(&blocks(n)[0]["id"]).starts_with("call_"));
        assert_eq!(blocks(n)[0]["input"], json!({"INVALID_JSON": "{"}));
    }
    assert_ne!(blocks(1)[0]["id"], blocks(3)[0]["id"]);
    assert_eq!(
        [1, 2].map(|n| text(&blocks(2)[n]["text"])),
        ["Hurry.", "Late."]
    );
    assert_eq!(sent, translated(request, Chat, Messages).0);
}

#[test]
fn settings_reach_ollama() {
    let request = json!({"max_tokens": 9, "stop": "END", "seed": 1, "reasoning_effort": "none", "messages": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": "Go."},
    ]});
    let native = json!({
        "model": "model", "stream": false, "think": false,
        "options": {"num_predict": 9, "stop": ["END"], "seed": 1},
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Go."}],
    });
    assert_eq!(translated(request, Chat, Ollama).0, native);
}

#[test]
fn an_endless_tool_call_is_refused() {
    let (_, translation) = translated(json!({"input": "Go."}), Responses, Chat);
    let delta = call(0, "a", "ls", &"x".repeat(1 << 20));
    let event = format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}));
    let mut translator = translation.translator();
    assert!((0..20).any(|_| translator.events(event.as_bytes()).is_err()));
}
