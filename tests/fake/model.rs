//! The fake harness's calls to its model.

use std::path::Path;
use std::{env, fs};

use link_plugin::manifest::Dialect;
use link_plugin::setup::{Model, var};
use serde_json::{Value, json};

/// The fake cuts its system prompt here, as real harnesses do somewhere.
const MAX_PROMPT_CHARS: usize = 50_000;

/// Streams an answer. As real harnesses do, it treats a failed call as a normal end.
pub async fn ask(home: &Path, history: &[Value], mut say: impl FnMut(&str)) -> String {
    let model: Model =
        serde_json::from_slice(&fs::read(home.join(".lnk/model.json")).unwrap()).unwrap();
    let system: String = crate::state::prompt(home)
        .chars()
        .take(MAX_PROMPT_CHARS)
        .collect();
    let (path, mut body) = match model.dialect {
        Dialect::AnthropicMessages => (
            "/v1/messages",
            json!({"system": system, "messages": history, "max_tokens": model.max_output}),
        ),
        Dialect::OpenaiResponses => (
            "/responses",
            json!({"instructions": system, "input": history}),
        ),
        Dialect::Ollama => unreachable!("its manifest does not list that dialect"),
        Dialect::OpenaiChat => {
            let messages = [&[json!({"role": "system", "content": system})], history].concat();
            ("/chat/completions", json!({"messages": messages}))
        }
    };
    body["model"] = model.id.into();
    body["stream"] = true.into();
    body["tools"] = json!([{"type": "function", "name": "shell", "function": {"name": "shell"}}]);

    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap();
    let request = client
        .post(env::var(var::MODEL_URL).unwrap() + path)
        .bearer_auth(env::var(var::TOKEN).unwrap());
    let mut response = request.json(&body).send().await.unwrap();
    let (mut received, mut pending, mut answer) = (Vec::new(), Vec::new(), String::new());
    while let Ok(Some(chunk)) = response.chunk().await {
        received.extend(&chunk);
        pending.extend(&chunk);
        while let Some(end) = pending.iter().position(|byte| *byte == b'\n') {
            let line = Vec::from_iter(pending.drain(..=end));
            let event: Value =
                serde_json::from_slice(line.strip_prefix(b"data:").unwrap_or_default())
                    .unwrap_or_default();
            let texts = [
                &event["delta"]["text"],
                &event["delta"],
                &event["choices"][0]["delta"]["content"],
            ];
            if let Some(text) = texts.into_iter().find_map(Value::as_str) {
                say(text);
                answer += text;
            }
        }
    }
    // For tests to see what a harness is told.
    fs::write(
        home.join("last-reply"),
        [format!("{}\n", response.status()).into_bytes(), received].concat(),
    )
    .ok();
    answer
}
