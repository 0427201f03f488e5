//! A harness's request for permission, which only the owner's yes grants.

use std::convert::Infallible;
use std::time::Duration;

use link_plugin::acp::Responder;
use lnk_agent::ChatKey;
use lnk_agent::text::excerpt;
use serde_json::{Value, json};

use super::Supervisor;
use super::questions::Question;

const LONGEST_WAIT: Duration = Duration::from_secs(120);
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
    fn subject(&self) -> String {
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

impl Supervisor {
    pub async fn ask_permission(
        &self,
        chat: &ChatKey,
        mut permission: Permission,
        timeout: Duration,
    ) {
        let question = Question {
            text: format!("The agent asks for permission:\n\n{}", permission.subject()),
            choices: &["yes", "no"],
            timeout: timeout.min(LONGEST_WAIT),
        };
        if self.ask_owner(chat, question).await == Some("yes") {
            permission.settle("allow_once");
        }
    }
}
