//! Putting a host that the agent wants to reach to its owner.

use std::sync::Arc;
use std::time::Duration;

use super::Supervisor;
use super::questions::Question;
use crate::egress::Verdict;

const QUESTION_TIME: Duration = Duration::from_secs(600);

impl Supervisor {
    /// Asks in the chat of a running turn. What a harness does by itself is not worth a question.
    pub async fn ask_about_host(self: Arc<Self>, host: String) -> Option<Verdict> {
        let chats = self.journal.waiting_chats().ok()?;
        let turn = chats.iter().find_map(|chat| {
            self.journal
                .next_waiting(chat)
                .ok()?
                .filter(|turn| turn.harness.is_some())
        })?;
        let question = Question {
            text: format!("The agent wants to reach `{host}`. May it?"),
            choices: &["once", "always", "no"],
            timeout: QUESTION_TIME,
        };
        let choice = self
            .ask_owner(turn.reply_to.as_ref().unwrap_or(&turn.chat), question)
            .await?;
        if choice == "always" {
            let listed = self.agent.config_file().edit("hosts", |document| {
                let hosts = document
                    .entry("hosts")
                    .or_insert_with(|| toml_edit::value(toml_edit::Array::new()));
                if let Some(hosts) = hosts.as_array_mut() {
                    hosts.push(&host);
                }
            });
            listed.unwrap_or_else(|error| tracing::warn!("{}", link_plugin::describe(&error)));
        }
        Some(if choice == "no" {
            Verdict::Refuse
        } else {
            Verdict::Allow
        })
    }
}
