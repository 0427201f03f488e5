//! What a harness is told where the provider speaks another API, and has no words that it knows.

use hyper::StatusCode;
use link_plugin::manifest::Dialect;
use lnk_net::http::{self, Response};
use serde_json::{Value, json};

use super::api::Api;
use super::refusal::Refusal;
use super::tokens::{Counts, Pieces};
use super::{JSON, refuse};
use crate::codec::named_events;

/// OpenAI's code for a conversation that has outgrown the window.
const OVERFLOW: &str = "context_length_exceeded";

/// Answers a call to an endpoint that only the harness's own API has.
pub fn other_endpoint(api: &dyn Api, endpoint: &str, body: &Value) -> Response {
    if !endpoint.ends_with("/count_tokens") {
        let reason = format!("This model's provider has no {endpoint}.");
        return refuse(api, StatusCode::NOT_FOUND, &reason);
    }
    let input = Counts::default().predict(&Pieces::of(body, api.messages_key()), u64::MAX);
    let count = json!({"input_tokens": input.likely});
    http::respond(StatusCode::OK, JSON, count.to_string())
}

/// A provider's objection to a request, as the harness's own provider would state it. Harnesses
/// choose a repair by an error's status, code and words.
pub struct Objection {
    api: &'static dyn Api,
    status: StatusCode,
    is_overflow: bool,
    message: String,
}

impl Objection {
    /// `reason` is the refusal's, without the key.
    pub fn new(api: &'static dyn Api, refusal: &Refusal, reason: String) -> Self {
        let is_overflow = refusal.is_overflow();
        let is_too_large = refusal.status == Some(StatusCode::PAYLOAD_TOO_LARGE) && !is_overflow;
        Self {
            api,
            status: if is_too_large {
                StatusCode::PAYLOAD_TOO_LARGE
            } else {
                StatusCode::BAD_REQUEST
            },
            is_overflow,
            message: if is_overflow {
                format!("{} ({reason})", overflow_words(api.dialect()))
            } else {
                reason
            },
        }
    }

    pub fn response(&self, is_streamed: bool) -> Response {
        let dialect = self.api.dialect();
        // OpenAI reports this in a stream, and Codex looks for it there.
        if self.is_overflow && is_streamed && dialect == Dialect::OpenaiResponses {
            return http::respond(
                StatusCode::OK,
                self.api.framing().content_type(),
                self.event(),
            );
        }
        let mut body = self.api.error(&self.message);
        match dialect {
            Dialect::OpenaiChat | Dialect::OpenaiResponses if self.is_overflow => {
                body["error"]["code"] = OVERFLOW.into();
            }
            Dialect::AnthropicMessages if self.status == StatusCode::PAYLOAD_TOO_LARGE => {
                body["error"]["type"] = "request_too_large".into();
            }
            _ => {}
        }
        http::respond(self.status, JSON, body.to_string())
    }

    /// As an event of a stream.
    pub fn event(&self) -> String {
        if self.api.dialect() != Dialect::OpenaiResponses {
            return self.api.error_event(&self.message);
        }
        let code = if self.is_overflow {
            OVERFLOW
        } else {
            "invalid_prompt"
        };
        named_events([
            json!({"type": "response.failed", "sequence_number": 0, "response": {
                "object": "response", "status": "failed", "output": [],
                "error": {"code": code, "message": self.message},
            }}),
        ])
    }
}

fn overflow_words(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::AnthropicMessages => "prompt is too long",
        Dialect::OpenaiChat => "The request exceeds this model's maximum context length",
        Dialect::OpenaiResponses => "Your input exceeds the context window of this model",
        Dialect::Ollama => "the input length exceeds the context length",
    }
}
