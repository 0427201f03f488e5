//! The open questions, and which of them the owner's words answer.

use std::collections::HashMap;

use lnk_agent::ChatKey;
use tokio::sync::oneshot;

use crate::protocol::Choice;

/// The owner may type its word instead of its number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Decision {
    Yes,
    No,
    Once,
    Always,
}

/// The open questions of each chat.
#[derive(Default)]
pub struct Questions(HashMap<ChatKey, Series>);

/// A chat's questions since it last answered all that were open. Their choices are numbered on from
/// one to the next, so that a number that comes late cannot be taken for a later question's.
#[derive(Default)]
struct Series {
    last_number: usize,
    open: Vec<Open>,
    /// Whether one has gone unanswered since the owner last answered.
    was_ignored: bool,
}

struct Open {
    first_number: usize,
    choices: &'static [Decision],
    answer: oneshot::Sender<Decision>,
}

/// What the owner's words come to.
#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    Chosen(Decision),
    /// A choice's word, while several questions are open.
    Ambiguous,
}

impl Questions {
    /// Opens a question, which stays open for as long as the receiver is kept.
    pub fn open(
        &mut self,
        chat: &ChatKey,
        words: &'static [Decision],
    ) -> (Vec<Choice>, oneshot::Receiver<Decision>) {
        let (answer, answered) = oneshot::channel();
        let series = self.0.entry(chat.clone()).or_default();
        let first_number = series.last_number + 1;
        series.last_number += words.len();
        series.still_open().push(Open {
            first_number,
            choices: words,
            answer,
        });
        let choices = (first_number..).zip(words).map(|(number, word)| Choice {
            number,
            word: word.to_string(),
        });
        (choices.collect(), answered)
    }

    /// Takes `text` as the answer to one of the chat's questions, if it is one.
    pub fn answer(&mut self, chat: &ChatKey, text: &str) -> Option<Answer> {
        let series = self.0.get_mut(chat)?;
        let open = series.still_open();
        let text = text.trim().trim_end_matches(['.', '!']);
        let number = text.parse::<usize>().ok();
        let (index, choice) = open.iter().enumerate().find_map(|(index, question)| {
            let (_, choice) = (question.first_number..)
                .zip(question.choices)
                .find(|(its, word)| number == Some(*its) || text.parse() == Ok(**word))?;
            Some((index, *choice))
        })?;
        if number.is_none() && open.len() > 1 {
            return Some(Answer::Ambiguous);
        }
        open.remove(index).answer.send(choice).ok();
        series.was_ignored = false;
        if series.open.is_empty() {
            self.0.remove(chat);
        }
        Some(Answer::Chosen(choice))
    }

    pub fn are_ignored_in(&self, chat: &ChatKey) -> bool {
        self.0.get(chat).is_some_and(|series| series.was_ignored)
    }

    /// Gives up on the chat's oldest open question.
    pub fn decline(&mut self, chat: &ChatKey) {
        let open = self.0.get_mut(chat).map(Series::still_open);
        if let Some(open) = open.filter(|open| !open.is_empty()) {
            open.remove(0);
        }
    }
}

impl Series {
    fn still_open(&mut self) -> &mut Vec<Open> {
        let before = self.open.len();
        self.open.retain(|question| !question.answer.is_closed());
        self.was_ignored |= self.open.len() < before;
        &mut self.open
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const YES_NO: &[Decision] = &[Decision::Yes, Decision::No];

    #[test]
    fn a_word_answers_the_question_after_one_that_expired_but_the_old_number_does_not() {
        let (mut questions, chat) = (Questions::default(), ChatKey::main());
        drop(questions.open(&chat, YES_NO));
        assert_eq!(questions.answer(&chat, "yes"), None);
        let (choices, mut answered) = questions.open(&chat, YES_NO);
        assert_eq!(choices[0].number, 3);
        assert_eq!(questions.answer(&chat, "1"), None);
        assert_eq!(
            questions.answer(&chat, "Yes!"),
            Some(Answer::Chosen(Decision::Yes))
        );
        assert_eq!(answered.try_recv(), Ok(Decision::Yes));
    }

    #[test]
    fn of_two_open_questions_only_a_number_answers_one() {
        let (mut questions, chat) = (Questions::default(), ChatKey::main());
        let [(_, mut first), (_, mut second)] = [(); 2].map(|()| questions.open(&chat, YES_NO));
        assert_eq!(questions.answer(&chat, "yes"), Some(Answer::Ambiguous));
        questions.answer(&chat, "4");
        questions.answer(&chat, "yes");
        assert_eq!(
            (first.try_recv(), second.try_recv()),
            (Ok(Decision::Yes), Ok(Decision::No))
        );
    }
}
