//! Asking the owner to choose, in a chat.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout;

use super::Supervisor;
use super::protocol::{Choice, Progress};
use crate::chats::Service;
use crate::journal::ChatKey;

pub struct Question {
    /// Markdown.
    pub text: String,
    /// One word each, which the owner may type instead of its number.
    pub choices: &'static [&'static str],
    pub timeout: Duration,
}

/// Each chat's questions since it last had none unanswered. Their choices are numbered on from
/// one to the next, so that an answer that comes late cannot be taken for a later question's.
#[derive(Default)]
pub struct Questions(HashMap<ChatKey, Vec<Asked>>);

struct Asked {
    first_number: usize,
    choices: &'static [&'static str],
    /// `None` once it has been answered.
    answer: Option<oneshot::Sender<&'static str>>,
}

impl Asked {
    fn is_open(&self) -> bool {
        self.answer
            .as_ref()
            .is_some_and(|answer| !answer.is_closed())
    }
}

impl Supervisor {
    /// The owner's choice, or `None` if none came in time or nobody is there to ask. A terminal's
    /// chat can be asked only while a turn runs in it.
    pub async fn ask_owner(&self, chat: &ChatKey, question: Question) -> Option<&'static str> {
        let (answer, answered) = oneshot::channel();
        let first_number = {
            let mut questions = self.questions.lock();
            let asked = questions.0.entry(chat.clone()).or_default();
            let first_number = asked
                .last()
                .map_or(1, |last| last.first_number + last.choices.len());
            asked.push(Asked {
                first_number,
                choices: question.choices,
                answer: Some(answer),
            });
            first_number
        };
        let choices = (first_number..)
            .zip(question.choices)
            .map(|(number, word)| Choice {
                number,
                word: (*word).into(),
            });
        let (text, choices) = (question.text, Vec::from_iter(choices));
        let is_phone = Service::of(chat).is_some();
        if is_phone {
            self.say(chat, &Choice::ask(&text, &choices), &[]).ok()?;
        } else if !self.tell_waiter(chat, Progress::Question { text, choices }) {
            return None;
        }
        let choice = timeout(question.timeout, answered).await;
        if choice.is_err() && is_phone {
            self.say(
                chat,
                "No answer came in time, so Link took that as a no.",
                &[],
            )
            .ok();
        }
        choice.ok()?.ok()
    }

    /// Takes `text` as the answer to one of the chat's questions if it is one, and returns the choice.
    pub fn answer_question(&self, chat: &ChatKey, text: &str) -> Option<&'static str> {
        let mut questions = self.questions.lock();
        let (asked, text) = (
            questions.0.get_mut(chat)?,
            text.trim().trim_end_matches(['.', '!']),
        );
        let is_only = asked
            .iter()
            .filter(|question| question.answer.is_some())
            .count()
            == 1;
        let (question, choice) = asked
            .iter_mut()
            .filter(|question| question.is_open())
            .find_map(|question| {
                let is_meant = |(number, choice): &(usize, &&str)| {
                    text.parse() == Ok(*number) || (is_only && text.eq_ignore_ascii_case(choice))
                };
                let (_, choice) = (question.first_number..)
                    .zip(question.choices)
                    .find(is_meant)?;
                Some((question, *choice))
            })?;
        question.answer.take()?.send(choice).ok();
        if !asked.iter().any(Asked::is_open) {
            questions.0.remove(chat);
        }
        Some(choice)
    }

    /// Gives up on the chat's oldest open question.
    pub fn decline_question(&self, chat: &ChatKey) {
        let mut questions = self.questions.lock();
        if let Some(question) = questions
            .0
            .get_mut(chat)
            .into_iter()
            .flatten()
            .find(|question| question.is_open())
        {
            question.answer = None;
        }
    }
}
