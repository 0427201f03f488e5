//! The open questions, and which of them the owner's words answer.

use std::collections::{BTreeSet, HashMap};

use lnk_agent::ChatKey;
use lnk_agent::text::excerpt;
use tokio::sync::oneshot;

use crate::protocol::Choice;

const MAX_ECHOED_CHARS: usize = 80;

/// A choice in one of Link's own questions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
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
    accepts: Accepts,
    answer: oneshot::Sender<Reply>,
}

/// The answers that a question takes.
#[derive(Default)]
pub struct Accepts {
    /// The owner may type a choice's word instead of its number.
    pub words: Vec<String>,
    /// More than one of them, with commas between.
    pub several: bool,
    /// Any other text.
    pub text: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Reply {
    /// The places of the choices among the question's words.
    Chosen(Vec<usize>),
    Text(String),
}

/// What the owner's words come to.
#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    /// In a few words.
    Chosen(String),
    /// A choice's word, while several questions are open.
    Ambiguous,
}

fn bare(text: &str) -> String {
    text.trim().trim_end_matches(['.', '!']).to_lowercase()
}

fn spelled_out(letter: &str) -> Option<&'static str> {
    match &*bare(letter) {
        "y" => Some("yes"),
        "n" => Some("no"),
        _ => None,
    }
}

fn as_number(text: &str) -> Option<usize> {
    bare(text).parse().ok()
}

impl Open {
    /// The choices that `text` names, and whether it does so by their numbers.
    fn chosen_by(&self, text: &str) -> Option<(Vec<usize>, bool)> {
        let words = &self.accepts.words;
        let one = |text: &str| {
            let place = as_number(text).and_then(|it| it.checked_sub(self.first_number));
            let by_number = place.filter(|it| *it < words.len()).map(|it| (it, true));
            let exact = words.iter().position(|it| it == text.trim());
            let by_word = exact.or_else(|| words.iter().position(|it| bare(it) == bare(text)));
            let by_letter = || {
                words
                    .iter()
                    .position(|it| Some(&*bare(it)) == spelled_out(text))
            };
            by_number.or(by_word.or_else(by_letter).map(|it| (it, false)))
        };
        let chosen = match one(text) {
            Some(chosen) => vec![chosen],
            None if self.accepts.several => text.split(',').map(one).collect::<Option<_>>()?,
            None => return None,
        };
        let by_number = chosen.iter().all(|(_, by_number)| *by_number);
        let places = BTreeSet::from_iter(chosen.into_iter().map(|(place, _)| place));
        Some((Vec::from_iter(places), by_number))
    }

    fn describe(&self, reply: &Reply) -> String {
        match reply {
            Reply::Chosen(places) => {
                let words = places.iter().filter_map(|it| self.accepts.words.get(*it));
                Vec::from_iter(words.cloned()).join(", ")
            }
            Reply::Text(text) => excerpt(text, MAX_ECHOED_CHARS),
        }
    }
}

impl Questions {
    /// Opens a question, which stays open for as long as the receiver is kept.
    pub fn open(
        &mut self,
        chat: &ChatKey,
        accepts: Accepts,
    ) -> (Vec<Choice>, oneshot::Receiver<Reply>) {
        let (answer, answered) = oneshot::channel();
        let series = self.0.entry(chat.clone()).or_default();
        let first_number = series.first_number_for(&accepts.words);
        series.last_number = first_number + accepts.words.len() - 1;
        let choices = (first_number..).zip(accepts.words.clone());
        let choices = choices.map(|(number, word)| Choice { number, word });
        series.still_open().push(Open {
            first_number,
            accepts,
            answer,
        });
        (choices.collect(), answered)
    }

    /// Takes `text` as the answer to one of the chat's questions, if it is one. A text that names
    /// no choice goes to the oldest question that takes any.
    pub fn answer(&mut self, chat: &ChatKey, text: &str) -> Option<Answer> {
        let series = self.0.get_mut(chat)?;
        let (open, text) = (series.still_open(), text.trim());
        let named = open.iter().enumerate();
        let named = named.filter_map(|(index, question)| Some((index, question.chosen_by(text)?)));
        let (index, reply) = match named.min_by_key(|(_, (_, by_number))| !by_number) {
            Some((_, (_, false))) if open.len() > 1 => return Some(Answer::Ambiguous),
            Some((index, (places, _))) => (index, Reply::Chosen(places)),
            None if text.is_empty() => return None,
            None => (
                open.iter().position(|it| it.accepts.text)?,
                Reply::Text(text.into()),
            ),
        };
        let question = open.remove(index);
        let described = question.describe(&reply);
        question.answer.send(reply).ok();
        series.was_ignored = false;
        if series.open.is_empty() {
            self.0.remove(chat);
        }
        Some(Answer::Chosen(described))
    }

    pub fn has_open(&mut self, chat: &ChatKey) -> bool {
        let open = self.0.get_mut(chat).map(Series::still_open);
        open.is_some_and(|open| !open.is_empty())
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

    /// Gives up on the chat's open questions, and returns whether it had any.
    pub fn decline_all(&mut self, chat: &ChatKey) -> bool {
        let open = self.0.get_mut(chat).map(Series::still_open);
        open.is_some_and(|open| !std::mem::take(open).is_empty())
    }
}

impl Series {
    /// Skips ahead until none of the numbers for `words` is another open choice's word.
    fn first_number_for(&mut self, words: &[String]) -> usize {
        let others = self.still_open().iter().flat_map(|it| &it.accepts.words);
        let others = others.filter_map(|word| Some((as_number(word)?, None)));
        let own = words.iter().enumerate();
        let own = own.filter_map(|(place, word)| Some((as_number(word)?, Some(place))));
        let numeric: Vec<(usize, Option<usize>)> = own.chain(others).collect();
        let mut first = self.last_number + 1;
        while let Some((number, _)) = numeric.iter().find(|(number, place)| {
            (first..first + words.len()).contains(number) && *place != Some(*number - first)
        }) {
            first = number + 1;
        }
        first
    }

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

    fn yes_no() -> Accepts {
        Accepts {
            words: vec!["yes".into(), "no".into()],
            ..Accepts::default()
        }
    }

    #[test]
    fn free_text_answers_only_a_question_that_takes_it_and_several_choices_take_commas() {
        let (mut questions, chat) = (Questions::default(), ChatKey::main());
        let lenient = || Accepts {
            several: true,
            text: true,
            ..yes_no()
        };
        let [_strict, (_, mut first), (_, mut second)] =
            [yes_no(), lenient(), lenient()].map(|it| questions.open(&chat, it));
        for text in [" ", "6, 5", "yes, but later"] {
            questions.answer(&chat, text);
        }
        assert_eq!(second.try_recv(), Ok(Reply::Chosen(vec![0, 1])));
        assert_eq!(first.try_recv(), Ok(Reply::Text("yes, but later".into())));
        assert_eq!(questions.answer(&chat, "yes, but later"), None);
    }

    #[test]
    fn y_and_n_are_yes_and_no() {
        let (mut questions, chat) = (Questions::default(), ChatKey::main());
        for (typed, place) in [("y", 0), ("N", 1)] {
            let (_, mut answered) = questions.open(&chat, yes_no());
            questions.answer(&chat, typed);
            assert_eq!(answered.try_recv(), Ok(Reply::Chosen(vec![place])));
        }
    }

    #[test]
    fn a_word_answers_the_question_after_one_that_expired_but_the_old_number_does_not() {
        let (mut questions, chat) = (Questions::default(), ChatKey::main());
        drop(questions.open(&chat, yes_no()));
        assert_eq!(questions.answer(&chat, "yes"), None);
        let (choices, mut answered) = questions.open(&chat, yes_no());
        assert_eq!(choices[0].number, 3);
        assert_eq!(questions.answer(&chat, "1"), None);
        assert_eq!(
            questions.answer(&chat, "Yes!"),
            Some(Answer::Chosen("yes".into()))
        );
        assert_eq!(answered.try_recv(), Ok(Reply::Chosen(vec![0])));
    }

    #[test]
    fn no_number_is_another_choices_word() {
        let (mut questions, chat) = (Questions::default(), ChatKey::main());
        for (words, first, place) in [
            (["2", "4", "6"], 3, 0),
            (["1", "2", "3"], 1, 1),
            (["4", "3", "2"], 4, 2),
        ] {
            let accepts = Accepts {
                words: words.map(String::from).to_vec(),
                ..Accepts::default()
            };
            let (choices, mut answered) = questions.open(&chat, accepts);
            assert_eq!(choices[0].number, first);
            questions.answer(&chat, "2");
            assert_eq!(answered.try_recv(), Ok(Reply::Chosen(vec![place])));
        }
    }

    #[test]
    fn declined_questions_take_no_answer() {
        let (mut questions, chat) = (Questions::default(), ChatKey::main());
        let _open = [(); 2].map(|()| questions.open(&chat, yes_no()));
        assert!(questions.decline_all(&chat));
        assert_eq!(questions.answer(&chat, "yes"), None);
        assert!(!questions.decline_all(&chat));
    }

    #[test]
    fn of_two_open_questions_only_a_number_answers_one() {
        let (mut questions, chat) = (Questions::default(), ChatKey::main());
        let [(_, mut first), (_, mut second)] = [(); 2].map(|()| questions.open(&chat, yes_no()));
        assert_eq!(questions.answer(&chat, "yes"), Some(Answer::Ambiguous));
        questions.answer(&chat, "4");
        questions.answer(&chat, "yes");
        assert_eq!(
            (first.try_recv(), second.try_recv()),
            (Ok(Reply::Chosen(vec![0])), Ok(Reply::Chosen(vec![1])))
        );
    }
}
