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
    let (path, body) = request(&model, &system, history);

    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap();
    let request = client
        .post(env::var(var::MODEL_URL).unwrap() + path)
        .header("anthropic-version", "2023-06-01")
        .bearer_auth(env::var(var::TOKEN).unwrap());
    let mut response = request.json(&body).send().await.unwrap();
    let (mut received, mut pending, mut answer) = (Vec::new(), Vec::new(), String::new());
    while let Ok(Some(chunk)) = response.chunk().await {
        received.extend(&chunk);
        pending.extend(&chunk);
        while let Some(end) = pending.iter().position(|byte| *byte == b'\n') {
            let line = Vec::from_iter(pending.drain(..=end));
            let event: Value = serde_json::from_slice(line.strip_prefix(b"data:").unwrap_or(&line))
                .unwrap_or_default();
            let texts = [
                &event["delta"]["text"],
                &event["delta"],
                &event["choices"][0]["delta"]["content"],
                &event["message"]["content"],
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

/// The path and body of a request that a provider would take.
fn request(model: &Model, system: &str, history: &[Value]) -> (&'static str, Value) {
    // A failed call leaves an empty answer, which Anthropic refuses.
    let said = history.iter().filter(|message| message["content"] != "");
    let history = Vec::from_iter(said.map(|message| with_pictures(model.dialect, message)));
    let schema = json!({"type": "object"});
    let (path, mut body) = match model.dialect {
        Dialect::AnthropicMessages => (
            "/v1/messages",
            json!({
                "system": system, "messages": history, "max_tokens": model.max_output,
                "tools": [{"name": "shell", "input_schema": schema}], "cache_control": {"type": "ephemeral"},
            }),
        ),
        Dialect::OpenaiResponses => (
            "/responses",
            json!({"instructions": system, "input": history, "tools": [{"type": "function", "name": "shell", "parameters": schema}]}),
        ),
        Dialect::OpenaiChat | Dialect::Ollama => {
            let messages = [vec![json!({"role": "system", "content": system})], history].concat();
            let tool =
                json!({"type": "function", "function": {"name": "shell", "parameters": schema}});
            let path = match model.dialect {
                Dialect::Ollama => "/api/chat",
                _ => "/chat/completions",
            };
            (path, json!({"messages": messages, "tools": [tool]}))
        }
    };
    body["model"] = model.id.as_str().into();
    body["stream"] = true.into();
    (path, body)
}

/// The history keeps a picture as a line, `picture "TYPE" "DATA"`. The model gets it as a part.
fn with_pictures(dialect: Dialect, message: &Value) -> Value {
    let (mut lines, mut pictures) = (Vec::new(), Vec::new());
    for line in message["content"].as_str().unwrap_or_default().lines() {
        let ["picture ", kind, " ", data, ""] = Vec::from_iter(line.split('"'))[..] else {
            lines.push(line);
            continue;
        };
        let url = format!("data:{kind};base64,{data}");
        pictures.push(match dialect {
            Dialect::AnthropicMessages => {
                json!({"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}})
            }
            Dialect::OpenaiResponses => json!({"type": "input_image", "image_url": url}),
            _ => json!({"type": "image_url", "image_url": {"url": url}}),
        });
    }
    if pictures.is_empty() {
        // The history has fields of its own, which a provider would refuse.
        return json!({"role": message["role"], "content": message["content"]});
    }
    let kind = match dialect {
        Dialect::OpenaiResponses => "input_text",
        _ => "text",
    };
    pictures.insert(0, json!({"type": kind, "text": lines.join("\n")}));
    json!({"role": message["role"], "content": pictures})
}
