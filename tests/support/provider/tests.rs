//! The stand-in's own tests: the others prove nothing if it lets everything pass.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Answer, KEY, Model, Provider, png};
use crate::support::{RUNTIME, assert_has};

const MESSAGES: &str = "/v1/messages";
const RESPONSES: &str = "/v1/responses";
const CHAT: &str = "/api/v1/chat/completions";

/// The status and the body, as one text.
fn post(provider: &Provider, path: &str, body: &Value) -> String {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let request = client
        .build()
        .unwrap()
        .post(format!("{}{path}", provider.url));
    let request = request
        .bearer_auth(KEY)
        .header("anthropic-version", "2023-06-01");
    RUNTIME.block_on(async {
        let response = request.json(body).send().await.unwrap();
        format!(
            "{} {}",
            response.status().as_u16(),
            response.text().await.unwrap()
        )
    })
}

fn asking(path: &str, messages: Value) -> Value {
    match path {
        RESPONSES => json!({"model": "x", "max_output_tokens": 100, "input": messages}),
        _ => json!({"model": "x", "max_tokens": 100, "messages": messages}),
    }
}

fn user(content: impl Into<Value>) -> Value {
    json!({"role": "user", "content": content.into()})
}

fn with(mut body: Value, key: &str, value: impl Into<Value>) -> Value {
    body[key] = value.into();
    body
}

#[test]
fn each_api_refuses_what_is_malformed_or_too_large() {
    let provider = Provider::start();
    provider.serves(Model {
        window: 1000,
        max_output: 100,
        ..Model::default()
    });
    let call = json!({"type": "tool_use", "id": "lost", "name": "a", "input": {}});
    for (path, limit, unanswered, overflow) in [
        (
            MESSAGES,
            "max_tokens",
            json!({"role": "assistant", "content": [call]}),
            "prompt is too long",
        ),
        (
            RESPONSES,
            "max_output_tokens",
            json!({"type": "function_call", "call_id": "lost", "name": "a", "arguments": "{}"}),
            "context_length_exceeded",
        ),
        (
            CHAT,
            "max_tokens",
            json!({"role": "assistant", "tool_calls": [{"id": "lost"}]}),
            "maximum context length",
        ),
    ] {
        let valid = || asking(path, json!([user("hi")]));
        assert_has(&post(&provider, path, &valid()), "Noted.");
        for (body, cause) in [
            (with(valid(), "colour", 1), "colour"),
            (with(valid(), "model", Value::Null), "model"),
            (with(valid(), limit, 101), "101"),
            (with(valid(), "tools", json!([{"name": "a"}])), "tools"),
            (
                asking(path, json!([{"role": "cat", "content": "hi"}])),
                "'cat'",
            ),
            (
                asking(path, json!([user("hi"), unanswered, user("hi")])),
                "lost",
            ),
            (asking(path, json!([user("word ".repeat(1000))])), overflow),
        ] {
            let said = post(&provider, path, &body);
            assert!(said.starts_with("400 "), "{said}");
            assert_has(&said, cause);
        }
        assert_has(&post(&provider, &format!("/v1{path}"), &valid()), "404 ");
    }
    let counted = json!({"model": "x", "messages": [user("word ".repeat(4000))]});
    assert_has(
        &post(&provider, "/v1/messages/count_tokens", &counted),
        ":5000}",
    );
}

#[test]
fn pictures_have_limits_and_a_model_may_take_none() {
    let provider = Provider::start();
    let show = |file: &[u8]| {
        let source = json!({"type": "base64", "media_type": "image/png", "data": BASE64_STANDARD.encode(file)});
        let message = user(json!([{"type": "image", "source": source}]));
        post(&provider, MESSAGES, &asking(MESSAGES, json!([message])))
    };
    assert_has(&show(&png(300, 250)), r#""input_tokens":100,"#);
    assert_has(&show(&png(8001, 1)), "8000 pixels");
    assert_has(&show(b"no picture"), "Could not process image");
    provider.serves(Model {
        sees_pictures: false,
        ..Model::default()
    });
    assert_has(&show(&png(1, 1)), "does not support image input");
}

#[test]
fn thinking_is_bound_to_what_came_before_it() {
    let provider = Provider::start();
    provider.serves(Model {
        thinks: true,
        ..Model::default()
    });
    let first = post(&provider, MESSAGES, &asking(MESSAGES, json!([user("hi")])));
    let first: Value = serde_json::from_str(first.strip_prefix("200 ").unwrap()).unwrap();
    let answer = json!({"role": "assistant", "content": first["content"]});
    let second = asking(MESSAGES, json!([user("hi"), answer, user("More.")]));
    assert_has(&post(&provider, MESSAGES, &second), "Noted.");
    assert_has(
        &post(&provider, MESSAGES, &with(second, "system", "New.")),
        "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound",
    );
}

#[test]
fn the_cache_is_read_until_it_expires_or_the_prefix_changes() {
    let marker = json!({"type": "ephemeral"});
    for (path, extra, minutes) in [
        (MESSAGES, ("cache_control", marker), 5),
        (RESPONSES, ("store", false.into()), 30),
    ] {
        let provider = Provider::start();
        let billed = |texts: &[&str]| {
            let messages = texts.iter().map(|text| user(text.repeat(2000))).collect();
            post(
                &provider,
                path,
                &with(asking(path, messages), extra.0, extra.1.clone()),
            );
            let [_, _, read, written] = provider.requests().pop().unwrap().count;
            (read, written)
        };
        assert_eq!(billed(&["one "]), (0, 2000));
        provider.advance(Duration::from_mins(minutes - 2));
        assert_eq!(billed(&["one ", "two "]), (2000, 2000));
        assert_eq!(billed(&["uno ", "two "]), (0, 4000));
        provider.advance(Duration::from_mins(minutes));
        assert_eq!(billed(&["one ", "two "]), (0, 4000));
    }
}

#[test]
fn a_script_calls_only_an_offered_tool_and_a_long_answer_is_cut() {
    let provider = Provider::start();
    let tools = json!([{"name": "shell", "input_schema": {"type": "object"}}]);
    let body = with(asking(MESSAGES, json!([user("hi")])), "tools", tools);
    for (answer, seen) in [
        (
            Answer::Tool("shell", json!({})),
            r#""stop_reason":"tool_use""#,
        ),
        (Answer::Tool("search", json!({})), "offered only: shell"),
        (
            Answer::Text("word ".repeat(100)),
            r#""stop_reason":"max_tokens""#,
        ),
        (Answer::Overloaded, "overloaded_error"),
    ] {
        provider.will([answer]);
        assert_has(&post(&provider, MESSAGES, &body), seen);
    }
}
