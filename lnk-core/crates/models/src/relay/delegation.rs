//! Tying the calls of sub-agents, and of work that outlasts its turn, to the chat that began it.
//!
//! A sub-agent's prompt has no tag. But it holds the task that the turn wrote into a tool call.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lnk_agent::ChatKey;
use lnk_agent::journal::TurnTag;
use lnk_agent::sync::Shared;
use serde_json::Value;

use super::turns::TurnCalls;

const MAX_PHRASES: usize = 256;
/// A shorter text could be in any prompt.
const MIN_PHRASE_BYTES: usize = 12;
const MAX_PHRASE_BYTES: usize = 200;
const MAX_SEARCHED_BYTES: usize = 64 << 10;
/// A harness may call the model about a task after it has said that the task has ended.
const AFTERMATH: Duration = Duration::from_secs(120);

#[derive(Default, Clone)]
pub struct Delegations(Arc<Shared<State>>);

#[derive(Default)]
struct State {
    /// How the texts in tool calls begin, the most recently seen first.
    phrases: VecDeque<(String, TurnTag)>,
    work: HashMap<ChatKey, Work>,
}

/// A chat's background work, whose calls count like those of one more turn.
struct Work {
    tag: TurnTag,
    calls: Arc<TurnCalls>,
    ended: Option<Instant>,
}

impl Delegations {
    /// Notes the input of one of the turn's tool calls, any text in which may be a sub-agent's task.
    pub fn note_tool_input(&self, tag: TurnTag, input: &Value) {
        match input {
            Value::Array(items) => items.iter().for_each(|it| self.note_tool_input(tag, it)),
            Value::Object(fields) => fields.values().for_each(|it| self.note_tool_input(tag, it)),
            Value::String(text) => {
                let phrase = beginning(text.trim(), MAX_PHRASE_BYTES);
                if phrase.len() >= MIN_PHRASE_BYTES && phrase.contains(|c| !is_in_name(c)) {
                    let phrases = &mut self.0.lock().phrases;
                    phrases.retain(|(known, _)| known != phrase);
                    phrases.push_front((phrase.into(), tag));
                    phrases.truncate(MAX_PHRASES);
                }
            }
            _ => {}
        }
    }

    /// Notes that the chat has a task, whose latest turn has this tag.
    pub fn begin(&self, chat: &ChatKey, tag: TurnTag) {
        let work = &mut self.0.lock().work;
        // Only a new turn renews the count, or a harness could do so at will.
        let same = work.remove(chat).filter(|old| old.tag == tag);
        let (calls, ended) = (same.map(|old| old.calls).unwrap_or_default(), None);
        work.insert(chat.clone(), Work { tag, calls, ended });
    }

    /// Notes that the chat's last task has ended.
    pub fn end(&self, chat: &ChatKey) {
        if let Some(work) = self.0.lock().work.get_mut(chat) {
            work.ended = Some(Instant::now());
        }
    }

    /// Has the relay refuse the work's calls, whether or not the harness stops it.
    pub fn cut(&self, chat: &ChatKey) {
        if let Some(work) = self.0.lock().work.get(chat) {
            work.calls.cut.cancel();
        }
    }

    /// The turn whose tool call is quoted at the greatest length in a request's `texts`.
    pub(super) fn turn_quoted_in(&self, texts: &[&mut String]) -> Option<TurnTag> {
        let mut opening = String::new();
        for text in texts {
            opening += beginning(text, MAX_SEARCHED_BYTES - opening.len());
        }
        let phrases = &mut self.0.lock().phrases;
        let quoted = phrases.iter().enumerate().rev();
        let quoted = quoted.filter(|(_, (phrase, _))| opening.contains(phrase));
        let (index, _) = quoted.max_by_key(|(_, (phrase, _))| phrase.len())?;
        let (phrase, tag) = phrases.remove(index)?;
        phrases.push_front((phrase, tag));
        Some(tag)
    }

    /// The turn of the one chat that has tasks running, if just one has.
    pub(super) fn only_working_turn(&self) -> Option<TurnTag> {
        let state = self.0.lock();
        let mut running = state.work.values().filter(|work| work.ended.is_none());
        let only = running.next().filter(|_| running.next().is_none())?;
        Some(only.tag)
    }

    pub(super) fn work_in(&self, chat: &ChatKey) -> Option<(TurnTag, Arc<TurnCalls>)> {
        let state = self.0.lock();
        let work = state.work.get(chat)?;
        let is_current = work.ended.is_none_or(|at| at.elapsed() < AFTERMATH);
        is_current.then(|| (work.tag, Arc::clone(&work.calls)))
    }
}

fn beginning(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The names of tools and files turn up in every chat.
fn is_in_name(c: char) -> bool {
    c.is_ascii_graphic()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_belongs_to_the_turn_that_it_quotes_most_fully() {
        let (delegations, [first, second]) = (
            Delegations::default(),
            ["1", "2"].map(|it| it.parse().unwrap()),
        );
        let input = json!({"id": "sessions_spawn", "tasks": ["Count the hives in the orchard"]});
        delegations.note_tool_input(first, &input);
        delegations.note_tool_input(second, &json!({"task": "Count the hives"}));
        let turn = |text: &str| delegations.turn_quoted_in(&[&mut text.to_owned()]);
        assert_eq!(turn("Task: Count the hives in the orchard."), Some(first));
        assert_eq!(turn("Task: Count the hives."), Some(second));
        assert_eq!(turn("Use sessions_spawn."), None);
    }
}
