//! What happens in a running agent, as its subscribers are told.

use lnk_agent::journal::Outcome;
use lnk_agent::{ChatKey, Report};
use serde::{Deserialize, Serialize};

use super::status::State;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The harness's state has changed. A subscription begins with the current one.
    State {
        state: State,
        /// What is being waited for.
        step: Option<String>,
        error: Option<Report>,
    },
    Turn {
        chat: ChatKey,
        /// As in the journal.
        id: i64,
        event: TurnEvent,
    },
    /// A subscription to all events begins with those that are open.
    QuestionAsked {
        id: u64,
        chat: ChatKey,
        /// The turn whose sender is to answer. `None` on a phone, where the next message does.
        turn: Option<i64>,
        text: String,
        /// Whether an answer can be more than one choice's number.
        takes_text: bool,
        choices: Vec<Choice>,
    },
    QuestionClosed {
        id: u64,
        chat: ChatKey,
        /// The word that was chosen or the text that was given, if either was.
        choice: Option<String>,
    },
    /// A message that answers no turn, from Link or from the agent.
    Notice { chat: ChatKey, text: String },
    /// This subscriber read too slowly. The journal has the turns that it missed.
    Lagged { missed: u64 },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnEvent {
    /// The message has been stored.
    Accepted { message: String },
    /// Not for a message that Link answers itself.
    Begun { harness: String },
    /// What is being waited for.
    Step(String),
    /// The next piece of the answer.
    Text(String),
    /// The title of a tool call.
    Tool(String),
    /// Something that went wrong without ending the turn, such as a file that could not be read.
    Warning(String),
    /// The message is kept, but its answer will be too long in coming to wait for.
    HeldUp(Report),
    /// The outcome has been stored.
    Ended(Outcome),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    /// What to answer for it.
    pub number: usize,
    pub word: String,
}

impl Choice {
    /// A question as it is put where the answer is typed.
    pub fn ask(question: &str, choices: &[Self]) -> String {
        if choices.is_empty() {
            return format!("{question}\n\nReply with your answer.");
        }
        let choices = choices
            .iter()
            .map(|Self { number, word }| format!("{number} for {word}"));
        format!(
            "{question}\n\nReply {}.",
            Vec::from_iter(choices).join(", or ")
        )
    }
}
