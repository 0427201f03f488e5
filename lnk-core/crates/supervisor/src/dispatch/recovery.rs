//! The way out of a chat that keeps failing for what is in it: `/new`, with a recap.

use std::collections::HashMap;

use lnk_agent::ChatKey;
use lnk_agent::journal::{Journal, JournalError, Outcome, Purpose, StopReason, Turn, TurnState};
use lnk_agent::text::excerpt;

const FAILURES: u32 = 3;
/// The hint of a failure in a stuck chat. The journal keeps it, so the offer outlasts a restart.
const OFFER: &str = "this chat keeps failing for something in it: send /new to start it afresh, \
                     with a recap of the latest turns";
/// How far back a recap looks, how many turns it quotes, and how much of each message and answer.
const TURNS_READ: u32 = 50;
const TURNS_QUOTED: usize = 8;
const CHARS_QUOTED: usize = 600;

/// How many times each chat has failed for its content since it was last answered.
#[derive(Default)]
pub struct FailureStreaks(HashMap<ChatKey, u32>);

impl FailureStreaks {
    /// Notes how a turn ended. If the chat is stuck, it makes the offer and returns true.
    pub fn record(&mut self, chat: &ChatKey, outcome: &mut Outcome, called_model: bool) -> bool {
        let Some(error) = &mut outcome.error else {
            self.clear(chat);
            return false;
        };
        let is_refused = matches!(
            outcome.stop_reason,
            Some(StopReason::InvalidRequest | StopReason::Refusal)
        );
        // A harness can give up on its own record of a chat, too.
        let gave_up = outcome.state == TurnState::Failed && !called_model;
        if !is_refused && !gave_up {
            return false;
        }
        let streak = self.0.entry(chat.clone()).or_default();
        *streak += 1;
        if *streak >= FAILURES {
            error.remedy = Some(OFFER.to_owned().into());
        }
        *streak >= FAILURES
    }

    pub fn clear(&mut self, chat: &ChatKey) {
        self.0.remove(chat);
    }
}

/// Link's answer to a `/new` that is about to take effect.
pub fn answer_to_new(journal: &Journal, chat: &ChatKey) -> Result<String, JournalError> {
    let mut answer = String::from("This chat starts afresh. The agent keeps its memory.");
    if quote_if_stuck(&history(journal, chat)?).is_some() {
        answer += " It gets a recap of the latest turns; send /new again to go without.";
    }
    Ok(answer)
}

/// What goes before the chat's next message, until one has been answered after such a `/new`.
pub fn recap(journal: &Journal, chat: &ChatKey) -> Result<Option<String>, JournalError> {
    let history = history(journal, chat)?;
    let quoted = match history.split_at(unanswered(&history)).1 {
        [new, before @ ..] if new.purpose == Purpose::NewThread => quote_if_stuck(before),
        _ => None,
    };
    Ok(quoted.map(|quoted| {
        format!(
            "[Link: this chat kept failing, and was started afresh. Its latest turns follow, as \
             background only.]\n\n{quoted}[Link: the new message follows.]\n"
        )
    }))
}

/// The chat's fresh starts and the turns that a harness has run, newest first.
fn history(journal: &Journal, chat: &ChatKey) -> Result<Vec<Turn>, JournalError> {
    let counts = |turn: &Turn| match turn.purpose {
        Purpose::NewThread => turn.outcome.state == TurnState::Answered,
        Purpose::Prompt | Purpose::Undo => turn.harness.is_some(),
    };
    let turns = journal.latest(chat, TURNS_READ)?;
    Ok(turns.into_iter().rev().filter(counts).collect())
}

/// How many of the newest turns have no answer.
fn unanswered(history: &[Turn]) -> usize {
    let is_unanswered = |turn: &&Turn| turn.outcome.state != TurnState::Answered;
    history.iter().take_while(is_unanswered).count()
}

/// The text of the last answered turns, if the failures after them made the offer. What was
/// refused, and the pictures and tool calls that may be why, stay behind.
fn quote_if_stuck(history: &[Turn]) -> Option<String> {
    let (failed, earlier) = history.split_at(unanswered(history));
    failed
        .iter()
        .filter_map(|turn| turn.outcome.error.as_ref())
        .find(|error| error.remedy == Some(OFFER.to_owned().into()))?;
    let quote = |turn: &Turn| {
        format!(
            "> User: {}\n> You: {}\n\n",
            excerpt(turn.message.as_deref().unwrap_or_default(), CHARS_QUOTED),
            excerpt(&turn.outcome.answer, CHARS_QUOTED)
        )
    };
    earlier
        .iter()
        .take_while(|turn| turn.purpose == Purpose::Prompt)
        .filter(|turn| turn.outcome.state == TurnState::Answered)
        .take(TURNS_QUOTED)
        .map(quote)
        .reduce(|newer, older| older + &newer)
}

#[cfg(test)]
mod tests {
    use lnk_agent::Report;

    use super::*;

    #[test]
    fn only_failures_for_content_count_and_an_answer_ends_the_streak() {
        let outage = Outcome::failed(Report::new("no"));
        let refused = Outcome {
            stop_reason: Some(StopReason::InvalidRequest),
            ..outage.clone()
        };
        let answered = Outcome::answered("yes".into());
        let mut streaks = FailureStreaks::default();
        let outcomes = [
            &refused, &refused, &answered, &refused, &outage, &refused, &outage, &refused,
        ];
        let stuck = outcomes.map(|it| streaks.record(&ChatKey::main(), &mut it.clone(), true));
        assert_eq!(stuck.iter().position(|is_stuck| *is_stuck), Some(7));
    }
}
