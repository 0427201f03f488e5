//! Questions with buttons. A button outlives its question, and even this process, so it names the
//! question by a random token: an old "yes" must never answer a new question.

use std::collections::HashMap;
use std::sync::Arc;

use lnk_agent::journal::{Button, Content, OutgoingMessage};
use lnk_agent::sync::Shared;
use lnk_agent::{ChatKey, Report};

use super::Outbound;
use crate::protocol::Choice;

/// The chat of each open question, by its token.
pub type OpenQuestions = Arc<Shared<HashMap<u64, ChatKey>>>;

/// A question's buttons answer it until this is dropped.
pub struct OpenButtons {
    open: OpenQuestions,
    token: u64,
}

impl Drop for OpenButtons {
    fn drop(&mut self) {
        self.open.lock().remove(&self.token);
    }
}

impl Outbound {
    /// Sends a question to a phone. Its `text` must also say how to answer without buttons.
    pub fn send_question(
        &self,
        chat: &ChatKey,
        text: &str,
        choices: &[Choice],
        is_unasked: bool,
    ) -> Result<OpenButtons, Report> {
        self.check_reach(chat)?;
        if is_unasked {
            self.admit_unasked(text, 0)?;
        }
        let (open, token) = (Arc::clone(&self.questions), rand::random());
        open.lock().insert(token, chat.clone());
        let guard = OpenButtons { open, token };
        let button = |Choice { number, word }: &Choice| Button {
            label: word.clone(),
            value: format!("{token}:{number}"),
        };
        let question = Content::Question(text.into(), choices.iter().map(button).collect());
        self.store(OutgoingMessage {
            chat: chat.clone(),
            text: text.into(),
            contents: vec![question],
        })?;
        Ok(guard)
    }

    /// The chat and the choice's number that a button stands for, at the first press of an open
    /// question's.
    pub fn take_press(&self, value: &str) -> Option<(ChatKey, usize)> {
        let (token, number) = value.split_once(':')?;
        let (token, number) = (token.parse().ok()?, number.parse().ok()?);
        Some((self.questions.lock().remove(&token)?, number))
    }

    pub(super) fn is_asking(&self, chat: &ChatKey) -> bool {
        self.questions.lock().values().any(|asked| asked == chat)
    }
}
