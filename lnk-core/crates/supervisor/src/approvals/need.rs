//! Putting a program or a skill that the agent wants to its owner.

use std::time::Duration;

use lnk_agent::ChatKey;

use super::questions::Decision;
use super::{Approvals, Question};

const QUESTION_TIME: Duration = Duration::from_secs(600);

impl Approvals {
    /// `wanted` is Markdown. `None` if no answer came.
    pub async fn ask_to_install(&self, chat: &ChatKey, wanted: &str) -> Option<bool> {
        let question = Question {
            text: format!(
                "The agent asks for {wanted}. It would run only in the sandbox. Install it?"
            ),
            choices: &[Decision::Yes, Decision::No],
            timeout: QUESTION_TIME,
        };
        Some(self.ask(chat, question).await? == Decision::Yes)
    }
}
