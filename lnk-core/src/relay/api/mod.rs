//! The model APIs that the relay speaks.

mod anthropic;
mod chat;
mod ollama;
mod responses;

use link_plugin::manifest::Dialect;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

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

    fn authorize(&self, request: reqwest::RequestBuilder, key: &str) -> reqwest::RequestBuilder {
        request.bearer_auth(key)
    }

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

    /// A whole reply that says `text`.
    fn answer(&self, model: &str, text: &str) -> Value;

    /// The same reply, streamed.
    fn answer_stream(&self, model: &str, text: &str) -> String;

    fn error(&self, message: &str) -> Value {
        json!({"error": {"message": message, "type": "invalid_request_error"}})
    }

    /// An error in the middle of a stream.
    fn error_event(&self, message: &str) -> String;

    /// Whether one line of a stream shows that the answer is complete.
    fn is_last(&self, event: &Value) -> bool;
}

pub fn of(dialect: Dialect) -> &'static dyn Api {
    match dialect {
        Dialect::AnthropicMessages => &anthropic::Messages,
        Dialect::OpenaiChat => &chat::Completions,
        Dialect::OpenaiResponses => &responses::Responses,
        Dialect::Ollama => &ollama::Chat,
    }
}

/// What a model is told before the conversation.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Prompt {
    pub system: String,
    pub tools: Vec<String>,
    /// The size of the whole request.
    pub bytes: usize,
}

impl dyn Api {
    pub fn prompt(&self, request: &Value) -> Prompt {
        let mut request = request.clone();
        let bytes = request.to_string().len();
        let tools = request["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tool| {
                let name = [&tool["name"], &tool["function"]["name"], &tool["type"]];
                name.into_iter().find_map(Value::as_str).map(str::to_owned)
            });
        let tools = tools.collect();
        let mut apart = self
            .system_key()
            .map_or(Value::Null, |key| request[key].clone());
        let mut parts = texts(&mut apart);
        parts.extend(self.texts_by(&mut request, &["system", "developer"]));
        let system = Vec::from_iter(parts.into_iter().map(|part| part.as_str())).join("\n");
        Prompt {
            system,
            tools,
            bytes,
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

/// The reason in a reply or a streamed event that reports an error, in any dialect.
pub fn error_in(reply: &Value) -> Option<String> {
    let error = [&reply["error"], &reply["response"]["error"]]
        .into_iter()
        .find(|error| !error.is_null());
    let error = error.or(Some(reply).filter(|_| reply["type"] == "error"))?;
    let reason = error["message"].as_str().or(error.as_str());
    Some(reason.map_or_else(|| error.to_string(), str::to_owned))
}

/// Server-sent events, each named after its `type`.
fn named_events(events: impl IntoIterator<Item = Value>) -> String {
    let event = |event: Value| {
        format!(
            "event: {}\ndata: {event}\n\n",
            event["type"].as_str().unwrap_or_default()
        )
    };
    events.into_iter().map(event).collect()
}

/// The object under `key`, which takes the place of anything else there.
fn object_at<'a>(request: &'a mut Value, key: &str) -> &'a mut Value {
    if !request[key].is_object() {
        request[key] = json!({});
    }
    &mut request[key]
}

pub fn fresh_id(prefix: &str) -> String {
    format!("{prefix}{:016x}", rand::random::<u64>())
}
