//! A harness's request for permission, which only the owner's yes grants.

use std::convert::Infallible;

use link_plugin::acp::Responder;
use lnk_agent::text::excerpt;
use serde_json::{Value, json};

const MAX_SHOWN_CHARS: usize = 1500;

/// Denied when it is dropped.
pub struct Permission {
    request: Value,
    responder: Option<Responder>,
}

impl Permission {
    pub fn new(request: Value, responder: Responder) -> Self {
        Self {
            request,
            responder: Some(responder),
        }
    }

    /// Only ever for this once.
    pub fn grant(mut self) {
        self.settle("allow_once");
    }

    fn settle(&mut self, kind: &str) {
        let options = self.request["options"].as_array().into_iter().flatten();
        let chosen = options
            .filter(|option| option["kind"] == kind)
            .find_map(|option| option.get("optionId"));
        let outcome = chosen.map_or(
            json!({"outcome": "cancelled"}),
            |id| json!({"outcome": "selected", "optionId": id}),
        );
        if let Some(responder) = self.responder.take() {
            tracing::info!("answered a permission request: {kind}");
            responder.respond(Ok::<_, Infallible>(json!({"outcome": outcome})));
        }
    }

    /// On one indented line, so that the harness's words stay a block of code.
    pub fn subject(&self) -> String {
        let call = &self.request["toolCall"];
        let input = Some(&call["rawInput"])
            .filter(|input| !input.is_null())
            .map(Value::to_string);
        format!(
            "    {}",
            excerpt(
                &format!(
                    "{} {}",
                    call["title"].as_str().unwrap_or("a tool call"),
                    input.unwrap_or_default()
                ),
                MAX_SHOWN_CHARS
            )
        )
    }
}

impl Drop for Permission {
    fn drop(&mut self) {
        self.settle("reject_once");
    }
}
