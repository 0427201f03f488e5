//! What holds for any request or answer.

use proptest::prelude::*;

use super::*;

const DIALECTS: [Dialect; 4] = [Messages, Chat, Responses, Ollama];

/// JSON of any shape, in the words of the APIs.
fn noise() -> impl Strategy<Value = Value> {
    let key = "type|role|content|messages|input|tools|function|name|id|index|delta|choices|message|\
               tool_calls|arguments|content_block|item|output|text|thinking|reasoning_details|source";
    let word = "user|assistant|tool|text|tool_use|tool_result|thinking|reasoning|function_call|namespace|\
                content_block_(start|delta|stop)|thinking_delta|response.output_item.done|猫|";
    let leaf = prop_oneof![
        word.prop_map(Value::from),
        any::<i8>().prop_map(Value::from),
        Just(Value::Null)
    ];
    leaf.prop_recursive(5, 96, 8, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..8).prop_map(Value::from_iter),
        ]
    })
}

/// From Chat Completions through up to three other APIs, and back.
fn route() -> impl Strategy<Value = Vec<Dialect>> {
    prop::collection::vec(prop::sample::select(&DIALECTS[..]), 1..4).prop_map(|between| {
        let mut route = [&[Chat], &between[..], &[Chat]].concat();
        route.dedup();
        route
    })
}

/// The text, reasoning and calls in a stream of Chat Completions.
fn heard(stream: &str) -> (String, String, Vec<Value>) {
    let (mut said, mut reasoning, mut calls) = (String::new(), String::new(), Vec::new());
    for data in stream.lines().filter_map(|line| line.strip_prefix("data:")) {
        let chunk: Value = serde_json::from_str(data).unwrap_or_default();
        let delta = &chunk["choices"][0]["delta"];
        said += text(&delta["content"]);
        reasoning += text(&delta["reasoning"]);
        for function in items(&delta["tool_calls"]).iter().map(|it| &it["function"]) {
            let arguments: Value = serde_json::from_str(text(&function["arguments"])).unwrap();
            calls.push(json!([function["name"], arguments]));
        }
    }
    // The Responses API begins a new message after reasoning, which is read as a new paragraph.
    (said.replace('\n', ""), reasoning, calls)
}

/// Text that could be taken for a part of the stream around it.
const TEXT: &str = r#"(a|猫| |\n|\n\n|\r|"|\\|\}|\x00|data: |\[DONE\]|\u{2028}){0,4}"#;

proptest! {
    #![proptest_config(lnk_agent::fuzz::config())]

    #[test]
    fn json_of_any_shape_is_translated(parts in prop::collection::vec(noise(), 0..4), from in 0..4usize, step in 1..4usize) {
        let request = json!({"messages": parts, "input": parts, "tools": parts});
        let (sent, translation) = translated(request, DIALECTS[from], DIALECTS[(from + step) % 4]);
        prop_assert_eq!(&sent["model"], "model");
        prop_assert!(!streamed(&translation, &parts).is_empty());
        let reply = json!({"content": parts, "output": parts, "choices": parts, "message": parts.first()});
        prop_assert!(translation.translator().whole(&reply, Ending::default()).is_object());
    }

    #[test]
    fn an_answer_is_the_same_after_any_translations(
        parts in prop::collection::vec(("content|reasoning|call", TEXT), 0..6),
        route in route(),
    ) {
        let mut stream = String::from_iter(parts.iter().zip(0..).map(|((kind, said), n)| {
            let delta = match kind.as_str() {
                "call" => call(n, &format!("c{n}"), "ls", &json!({"path": said}).to_string()),
                field => json!({field: said}),
            };
            format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}))
        }));
        let expected = heard(&stream);
        for hop in route.windows(2) {
            let (_, translation) = translated(json!({"messages": [], "input": []}), hop[1], hop[0]);
            let mut translator = translation.translator();
            stream = translator.events(stream.as_bytes())? + &translator.end(Ending::default());
        }
        prop_assert_eq!(heard(&stream), expected);
    }

    #[test]
    fn a_chat_in_any_order_keeps_each_text_once(
        turns in prop::collection::vec(("system|user|assistant|call|tool", "[ab]?", TEXT), 1..8),
        route in route(),
    ) {
        let messages = turns.iter().enumerate().map(|(n, (kind, id, said))| {
            let said = format!("<{n}>{said}");
            match kind.as_str() {
                "call" => {
                    let mut message = call(0, id, "ls", &json!({"path": said}).to_string());
                    message["role"] = "assistant".into();
                    message
                }
                role => json!({"role": role, "tool_call_id": id, "content": said}),
            }
        });
        let mut request = json!({"messages": Value::from_iter(messages)});
        for hop in route.windows(2) {
            request = translated(request, hop[0], hop[1]).0;
            let sent = request.to_string();
            for n in 0..turns.len() {
                prop_assert_eq!(sent.matches(&format!("<{n}>")).count(), 1, "{} in {}", n, sent);
            }
        }
    }
}
