//! An editor's prompt, as a message in its chat.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use lnk_agent::journal::StopReason;
use lnk_agent::{ChatKey, Report};
use lnk_supervisor::protocol::Progress;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{EditorError, Server, fresh_id, session_of};
use crate::chat::{RunningTurn, SendOptions, Update};

const END_TURN: &str = "end_turn";

impl Server {
    /// Looks the session up at once, so that a cancel which follows cannot miss the turn.
    pub(super) fn prompt(
        self: Arc<Self>,
        params: &Value,
    ) -> impl Future<Output = Result<Value, EditorError>> + use<> {
        let begun = session_of(params)
            .map_err(EditorError::from)
            .and_then(|chat| {
                let mut text = text_of(&params["prompt"])?;
                let mut sessions = self.sessions.lock();
                let session = sessions
                    .get_mut(&chat)
                    .ok_or_else(|| EditorError::NotOpen(chat.clone()))?;
                // A command must stay at the start of its message.
                if let Some(folder) = session.untold_folder.take_if(|_| !text.starts_with('/')) {
                    text += &format!(
                        "\n\n[The user's editor is open in `{}`. Work there.]",
                        folder.display()
                    );
                }
                Ok((chat, text, session.cancel.clone()))
            });
        async move {
            let (chat, text, cancel) = begun?;
            let ended = match cancel.run_until_cancelled(self.decide_offers(&chat)).await {
                Some(()) => self.take_turn(&chat, text, &cancel).await,
                None => Ok(END_TURN),
            };
            // ACP wants this however the turn ended, lest the editor show a cancel as an error.
            let stop_reason = if cancel.is_cancelled() {
                "cancelled"
            } else {
                ended?
            };
            Ok(json!({"stopReason": stop_reason}))
        }
    }

    /// Returns ACP's reason for its end.
    async fn take_turn(
        &self,
        chat: &ChatKey,
        text: String,
        cancel: &CancellationToken,
    ) -> Result<&'static str, EditorError> {
        let mut turn = RunningTurn::begin(&self.agent, SendOptions::new(chat, &text))
            .await
            .map_err(Report::from)?;
        let (mut questions, mut streamed, mut cancelled) = (FuturesUnordered::new(), false, false);
        let outcome = loop {
            tokio::select! {
                update = turn.next() => match update {
                    Update::Progress(Progress::Text(text)) => {
                        streamed = true;
                        self.send_text(chat, "agent_message_chunk", &text);
                    }
                    Update::Progress(Progress::Tool(title)) => {
                        self.update(chat, json!({"sessionUpdate": "tool_call", "toolCallId": fresh_id(), "title": title, "status": "completed"}));
                    }
                    Update::Progress(Progress::Step(step) | Progress::Warning(step)) => self.show_step(chat, &step),
                    Update::Progress(Progress::Question { text, choices }) => questions.push(self.ask(chat, text, choices)),
                    Update::Ended(outcome) => break outcome,
                },
                Some(answer) = questions.next() => turn.answer(answer).await,
                () = cancel.cancelled(), if !cancelled => {
                    cancelled = true;
                    turn.cancel().await;
                }
            }
        };
        let stop_reason = match outcome.stop_reason {
            Some(StopReason::MaxTokens) => "max_tokens",
            Some(StopReason::Refusal) => "refusal",
            Some(StopReason::InvalidRequest) | None => END_TURN,
        };
        match outcome.error {
            Some(error) if stop_reason == END_TURN => return Err(error.into()),
            Some(error) => self.send_text(chat, "agent_message_chunk", &error.to_string()),
            // Link's own answers come whole.
            None if !streamed => self.send_text(chat, "agent_message_chunk", &outcome.answer),
            None => {}
        }
        Ok(stop_reason)
    }
}

fn text_of(prompt: &Value) -> Result<String, EditorError> {
    let parts = prompt.as_array().into_iter().flatten().map(|part| {
        let (resource, text) = (&part["resource"], |value: &Value| {
            value.as_str().unwrap_or_default().to_owned()
        });
        match part["type"].as_str() {
            Some("text") => Ok(text(&part["text"])),
            Some("resource_link") => Ok(text(&part["uri"])),
            Some("resource") if resource["text"].is_string() => Ok(format!(
                "\n\n[{} holds:]\n{}\n[End of that file.]\n\n",
                text(&resource["uri"]),
                text(&resource["text"])
            )),
            _ => Err(EditorError::NotText),
        }
    });
    parts.collect()
}
