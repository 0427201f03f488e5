//! The model APIs that the relay speaks.

mod anthropic;
mod chat;
mod error;
mod ollama;
mod responses;

use link_plugin::manifest::Dialect;
use lnk_agent::Prompt;
use lnk_agent::config::Usd;
use lnk_agent::journal::StopReason;
use serde_json::{Value, json};

pub use self::error::ApiError;
use crate::codec;
use crate::spend::Usage;

/// Opens a block of Claude Code's, which Anthropic takes out only if it comes first.
const ATTRIBUTION: &str = "x-anthropic-billing-header:";

/// How a stream is cut into events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    ServerSent,
    Lines,
}

impl Framing {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::ServerSent => "text/event-stream",
            Self::Lines => "application/x-ndjson",
        }
    }
}

/// What is particular to one dialect.
pub trait Api: Send + Sync {
    fn dialect(&self) -> Dialect;

    /// What a harness's SDK is given as its base address, under the relay's.
    fn base_path(&self) -> &'static str {
        "/v1"
    }

    /// The part of a request's path that comes before an endpoint.
    fn api_path(&self) -> &'static str {
        self.base_path()
    }

    /// The endpoints that a harness may call, the one that answers a turn first.
    fn endpoints(&self) -> &'static [&'static str];

    /// The key of the conversation in a request.
    fn messages_key(&self) -> &'static str {
        "messages"
    }

    /// The key of the system prompt, where it is not among the messages.
    fn system_key(&self) -> Option<&'static str> {
        None
    }

    fn framing(&self) -> Framing {
        Framing::ServerSent
    }

    fn is_streamed(&self, request: &Value) -> bool {
        request["stream"] == true
    }

    /// Adds what Link needs in every request for an answer.
    fn complete(&self, _request: &mut Value, _window: u32) {}

    /// Whether the provider charges nothing for `endpoint`.
    fn is_free(&self, _endpoint: &str) -> bool {
        false
    }

    /// The keys that limit the length of an answer, the usual one first.
    fn output_keys(&self) -> &'static [&'static str] {
        &[]
    }

    /// Adjusts what must stay below the limit of the answer's length.
    fn fit_under(&self, _request: &mut Value, _limit: u64) {}

    /// Takes what a reply or a streamed event says of tokens, and returns whether it says anything.
    fn read_usage(&self, event: &Value, usage: &mut Usage) -> bool;

    fn error(&self, message: &str) -> Value {
        json!({"error": {"message": message, "type": "invalid_request_error"}})
    }

    /// An error in the middle of a stream.
    fn error_event(&self, message: &str) -> String;

    /// Whether one line of a stream shows that the answer is complete.
    fn is_last(&self, event: &Value) -> bool;

    /// Whether a streamed event holds some of the answer, and not only its frame.
    fn is_output(&self, event: &Value) -> bool;

    /// What a reply or a streamed event says of an answer that the model did not finish.
    fn stop_reason(&self, event: &Value) -> Option<StopReason>;
}

pub fn of(dialect: Dialect) -> &'static dyn Api {
    match dialect {
        Dialect::AnthropicMessages => &anthropic::Messages,
        Dialect::OpenaiChat => &chat::Completions,
        Dialect::OpenaiResponses => &responses::Responses,
        Dialect::Ollama => &ollama::Chat,
    }
}

impl dyn Api {
    /// A whole reply that says `text`.
    pub fn answer(&self, model: &str, text: &str) -> Value {
        codec::answer(self.dialect(), model, text)
    }

    /// The same reply, streamed.
    pub fn answer_stream(&self, model: &str, text: &str) -> String {
        codec::answer_stream(self.dialect(), model, text)
    }

    /// Whether `endpoint` is the one that answers a turn.
    pub fn is_answer(&self, endpoint: &str) -> bool {
        self.endpoints().first() == Some(&endpoint)
    }

    pub fn prompt(&self, request: &Value) -> Prompt {
        let mut request = request.clone();
        let bytes = request.to_string().len();
        let tools = Vec::from_iter(tools_in(&request).filter_map(|tool| {
            let name = [&tool["name"], &tool["function"]["name"], &tool["type"]];
            name.into_iter().find_map(Value::as_str).map(str::to_owned)
        }));
        // Some harnesses put their standing text in the user's voice, ahead of the message.
        let mut preamble = Vec::from_iter(
            self.texts_by(&mut request, &["user"])
                .into_iter()
                .map(std::mem::take),
        );
        preamble.pop();
        let mut apart = self
            .system_key()
            .map_or(Value::Null, |key| request[key].clone());
        let mut parts = texts(&mut apart);
        parts.extend(self.texts_by(&mut request, &["system", "developer"]));
        parts.extend(&mut preamble);
        let system = Vec::from_iter(parts.into_iter().map(|part| part.as_str())).join("\n");
        Prompt {
            system,
            tools,
            bytes,
        }
    }

    /// Puts `text` first in the system prompt, where it is part of every cached prefix.
    pub fn prepend_system(&self, request: &mut Value, text: &str) {
        let content = match self.system_key() {
            Some(key) => &mut request[key],
            None => {
                let Some(Value::Array(messages)) = request.get_mut(self.messages_key()) else {
                    return;
                };
                // Many local models' templates take only one system message.
                let role = messages.first().and_then(|first| first["role"].as_str());
                if !matches!(role, Some("system" | "developer")) {
                    messages.insert(0, json!({"role": "system"}));
                }
                &mut messages[0]["content"]
            }
        };
        match content {
            Value::Array(parts) => {
                let first = parts.first().and_then(|part| part["text"].as_str());
                let at = usize::from(first.is_some_and(|it| it.starts_with(ATTRIBUTION)));
                let is_input = parts.iter().any(|part| part["type"] == "input_text");
                let kind = if is_input { "input_text" } else { "text" };
                parts.insert(at, json!({"type": kind, "text": text}));
            }
            Value::String(rest) => *rest = format!("{text}\n\n{rest}"),
            _ => *content = text.into(),
        }
    }

    pub fn output_limit(&self, request: &Value) -> Option<u64> {
        let keys = self.output_keys().iter();
        keys.filter_map(|key| request[key].as_u64()).max()
    }

    pub fn limit_output(&self, request: &mut Value, limit: u64) {
        let keys = self.output_keys();
        let used = Vec::from_iter(keys.iter().filter(|key| !request[key].is_null()));
        for key in used
            .iter()
            .copied()
            .chain(keys.first().filter(|_| used.is_empty()))
        {
            request[key] = limit.into();
        }
        self.fit_under(request, limit);
    }

    /// The parts of the system prompt.
    pub fn system_texts<'a>(&self, request: &'a mut Value) -> Vec<&'a mut String> {
        match self.system_key().filter(|key| !request[key].is_null()) {
            Some(key) => texts(&mut request[key]),
            None => self.texts_by(request, &["system", "developer"]),
        }
    }

    /// The text of each message by one of `roles`, in order. Tools' results are not among them.
    pub fn texts_by<'a>(&self, request: &'a mut Value, roles: &[&str]) -> Vec<&'a mut String> {
        match request.get_mut(self.messages_key()) {
            Some(Value::Array(messages)) => messages
                .iter_mut()
                .filter(|message| roles.iter().any(|role| message["role"] == *role))
                .filter_map(|message| message.get_mut("content"))
                .flat_map(texts)
                .collect(),
            Some(Value::String(only)) if roles.contains(&"user") => vec![only],
            _ => Vec::new(),
        }
    }
}

/// The tools that a request offers. The Responses API also takes them as an item of the input.
pub fn tools_in(request: &Value) -> impl Iterator<Item = &Value> {
    let items = request["input"].as_array().into_iter().flatten();
    std::iter::once(request)
        .chain(items.filter(|item| item["type"] == "additional_tools"))
        .filter_map(|holder| holder["tools"].as_array())
        .flatten()
}

/// Content is a string, or a list of parts of which some have text.
fn texts(content: &mut Value) -> Vec<&mut String> {
    match content {
        Value::String(text) => vec![text],
        Value::Array(parts) => parts
            .iter_mut()
            .filter_map(|part| part.get_mut("text"))
            .flat_map(texts)
            .collect(),
        _ => Vec::new(),
    }
}

/// Bounded, so that no sum of a provider's figures overflows.
fn count(tokens: &Value) -> Option<u64> {
    tokens.as_u64().map(|tokens| tokens.min(u32::MAX.into()))
}

/// OpenAI's two APIs count cached tokens within the input, and differ only in their names.
fn read_openai_usage(stated: &Value, [input, output]: [&str; 2], usage: &mut Usage) -> bool {
    let Some((read, output)) = count(&stated[input]).zip(count(&stated[output])) else {
        return false;
    };
    // xAI and Gemini count reasoning only in the total.
    let output = output.max(
        count(&stated["total_tokens"])
            .unwrap_or(0)
            .saturating_sub(read),
    );
    let details = &stated[format!("{input}_details")];
    let [cache_read, cache_write] =
        ["cached_tokens", "cache_write_tokens"].map(|key| count(&details[key]).unwrap_or(0));
    // With the user's own key at OpenRouter, `cost` is only its fee.
    let passed_on = stated["cost_details"]["upstream_inference_cost"].as_f64();
    let passed_on = passed_on
        .filter(|_| stated["is_byok"] == true)
        .unwrap_or(0.0);
    *usage = Usage {
        input: read.saturating_sub(cache_read + cache_write),
        output,
        cache_read,
        cache_write,
        cache_write_hour: 0,
        billed: stated["cost"]
            .as_f64()
            .map(|fee| Usd::near(fee + passed_on)),
    };
    read > 0
}

/// The object under `key`, which takes the place of anything else there.
fn object_at<'a>(request: &'a mut Value, key: &str) -> &'a mut Value {
    if !request[key].is_object() {
        request[key] = json!({});
    }
    &mut request[key]
}
