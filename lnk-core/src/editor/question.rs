//! A question for the user, as a request for permission.

use lnk_agent::ChatKey;
use lnk_agent::text::excerpt;
use lnk_supervisor::protocol::Choice;
use serde_json::json;

use super::{Server, fresh_id};

/// An editor shows a question as a tool call, which runs until it is given an end.
struct ToolCall<'a> {
    server: &'a Server,
    chat: &'a ChatKey,
    id: String,
    is_granted: bool,
}

impl Drop for ToolCall<'_> {
    fn drop(&mut self) {
        let status = if self.is_granted {
            "completed"
        } else {
            "failed"
        };
        let update =
            json!({"sessionUpdate": "tool_call_update", "toolCallId": self.id, "status": status});
        self.server.update(self.chat, update);
    }
}

impl Server {
    /// The number of the user's choice; anything else counts as a no.
    pub(super) async fn ask(&self, chat: &ChatKey, text: String, choices: Vec<Choice>) -> String {
        let options = choices.iter().map(|Choice { number, word }| {
            let kind = match word.as_str() {
                "no" => "reject_once",
                "always" => "allow_always",
                _ => "allow_once",
            };
            json!({"optionId": number.to_string(), "name": word, "kind": kind})
        });
        let mut call = ToolCall {
            server: self,
            chat,
            id: fresh_id(),
            is_granted: false,
        };
        let shown = json!({"toolCallId": call.id, "title": excerpt(&text, 2000)});
        let request =
            json!({"sessionId": chat, "toolCall": shown, "options": Vec::from_iter(options)});
        let reply = self
            .editor
            .forward("session/request_permission".into(), request)
            .await
            .unwrap_or_default();
        let chosen = reply["outcome"]["optionId"].as_str().unwrap_or_default();
        call.is_granted = choices
            .iter()
            .any(|choice| choice.number.to_string() == chosen && choice.word != "no");
        chosen.to_owned()
    }
}
