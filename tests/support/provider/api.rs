//! The APIs, where they are, and how each words an error.

use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Messages,
    Responses,
    Chat,
    /// Chat Completions, with errors of its own.
    OpenRouter,
    Ollama,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Endpoint {
    Answer,
    CountTokens,
}

/// What is wrong with a request.
pub struct Complaint {
    pub status: u16,
    /// Only OpenAI gives one.
    pub code: Option<&'static str>,
    pub message: String,
}

pub type Checked = Result<(), Complaint>;

impl Complaint {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            status: 400,
            code: None,
            message: message.into(),
        }
    }

    pub fn code(mut self, code: &'static str) -> Self {
        self.code = Some(code);
        self
    }

    pub fn status(mut self, status: u16) -> Self {
        self.status = status;
        self
    }
}

pub fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Checked {
    holds
        .then_some(())
        .ok_or_else(|| Complaint::new(otherwise()))
}

impl Api {
    pub fn at(path: &str) -> Option<(Self, Endpoint)> {
        Some(match &*usual_path(path) {
            "/v1/messages" => (Self::Messages, Endpoint::Answer),
            "/v1/messages/count_tokens" => (Self::Messages, Endpoint::CountTokens),
            "/v1/responses" => (Self::Responses, Endpoint::Answer),
            "/v1/responses/input_tokens" => (Self::Responses, Endpoint::CountTokens),
            "/v1/chat/completions" => (Self::Chat, Endpoint::Answer),
            "/api/v1/chat/completions" => (Self::OpenRouter, Endpoint::Answer),
            "/api/chat" => (Self::Ollama, Endpoint::Answer),
            _ => return None,
        })
    }

    /// The body of an error.
    pub fn error(self, complaint: &Complaint) -> Value {
        let Complaint {
            status,
            code,
            message,
        } = complaint;
        match self {
            Self::Messages => {
                let kind = match status {
                    401 => "authentication_error",
                    402 => "billing_error",
                    403 => "permission_error",
                    404 => "not_found_error",
                    413 => "request_too_large",
                    429 => "rate_limit_error",
                    529 => "overloaded_error",
                    500.. => "api_error",
                    _ => "invalid_request_error",
                };
                json!({"type": "error", "error": {"type": kind, "message": message}})
            }
            Self::Responses | Self::Chat => {
                let (kind, usual) = match status {
                    401 => ("invalid_request_error", Some("invalid_api_key")),
                    429 => ("tokens", Some("rate_limit_exceeded")),
                    500.. => ("server_error", None),
                    _ => ("invalid_request_error", None),
                };
                json!({"error": {"message": message, "type": kind, "param": null, "code": code.or(usual)}})
            }
            Self::OpenRouter => json!({"error": {"message": message, "code": status}}),
            Self::Ollama => json!({"error": message}),
        }
    }

    /// An error as an event of a stream.
    pub fn error_event(self, code: &str, message: &str) -> Value {
        let error = json!({"code": code, "message": message});
        match self {
            Self::Messages => json!({"type": "error", "error": {"type": code, "message": message}}),
            Self::Responses => {
                let response = json!({"id": "resp_0", "status": "failed", "output": [], "usage": null, "error": error});
                json!({"type": "response.failed", "response": response})
            }
            Self::Chat | Self::OpenRouter => {
                json!({"error": error, "choices": [{"index": 0, "delta": {"content": ""}, "finish_reason": "error"}]})
            }
            Self::Ollama => json!({"error": message}),
        }
    }

    /// `value`, which is `at` that place, has each of the `fields`.
    pub fn requires(self, at: &str, value: &Value, fields: &str) -> Checked {
        let missing = fields.split_whitespace().find(|key| value[key].is_null());
        match missing.map(|key| place(at, key)) {
            None => Ok(()),
            Some(at) if self == Self::Messages => {
                Err(Complaint::new(format!("{at}: Field required")))
            }
            Some(at) => Err(
                Complaint::new(format!("Missing required parameter: '{at}'."))
                    .code("missing_required_parameter"),
            ),
        }
    }

    /// `value` has the `required` fields, and no others but `optional` ones.
    pub fn shape(self, at: &str, value: &Value, required: &str, optional: &str) -> Checked {
        self.requires(at, value, required)?;
        let mut keys = value.as_object().into_iter().flat_map(|it| it.keys());
        let unknown = keys.find(|key| !is_among(key, required) && !is_among(key, optional));
        match unknown.map(|key| place(at, key)) {
            None => Ok(()),
            Some(at) if self == Self::Messages => Err(Complaint::new(format!(
                "{at}: Extra inputs are not permitted"
            ))),
            Some(at) => {
                Err(Complaint::new(format!("Unknown parameter: '{at}'.")).code("unknown_parameter"))
            }
        }
    }

    /// The field `key` of `value` is one of the `words`.
    pub fn one_of(self, at: &str, value: &Value, key: &str, words: &str) -> Checked {
        self.requires(at, value, key)?;
        let found = super::request::text(&value[key]);
        if is_among(found, words) {
            return Ok(());
        }
        let words = Vec::from_iter(words.split_whitespace().map(|word| format!("'{word}'")));
        let words = words.join(", ");
        Err(if self == Self::Messages {
            Complaint::new(format!(
                "{at}: Input tag '{found}' found using '{key}' does not match any of the expected tags: {words}"
            ))
        } else {
            Complaint::new(format!(
                "Invalid value: '{found}'. Supported values are: {words}."
            ))
            .code("invalid_value")
        })
    }
}

/// A path as its API's makers have it. Other providers put an API under a folder.
pub fn usual_path(path: &str) -> String {
    let path = path.replace("/v1beta/openai/", "/v1/");
    let mut folders = ["/anthropic", "/openai"].into_iter();
    let inner = folders.find_map(|folder| path.strip_prefix(folder));
    inner.unwrap_or(&path).into()
}

fn is_among(word: &str, words: &str) -> bool {
    words.split_whitespace().any(|it| it == word)
}

fn place(at: &str, key: &str) -> String {
    format!("{at}.{key}").trim_start_matches('.').into()
}
