//! Asking the owner to choose, in a chat.

mod hosts;
mod questions;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use lnk_agent::config::Service;
use lnk_agent::sync::{Shared, unblock};
use lnk_agent::{Agent, ChatKey};
use tokio::time::timeout;

pub use self::questions::Answer;
use self::questions::{Decision, Questions};
use crate::events::Events;
use crate::outbound::Outbound;
use crate::protocol::{Choice, Event};
use crate::queue::TurnQueue;
use crate::run::Permission;

const PERMISSION_TIME: Duration = Duration::from_secs(120);

struct Question {
    /// Markdown.
    text: String,
    choices: &'static [Decision],
    timeout: Duration,
}

pub struct Approvals {
    agent: Agent,
    queue: Arc<TurnQueue>,
    outbound: Arc<Outbound>,
    events: Events,
    questions: Shared<Questions>,
    last_id: AtomicU64,
}

/// Publishes a question's end, which may be that its asker has gone.
struct Closing<'a> {
    events: &'a Events,
    id: u64,
    chat: &'a ChatKey,
    decision: Option<Decision>,
}

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.events.publish(Event::QuestionClosed {
            id: self.id,
            chat: self.chat.clone(),
            choice: self.decision.map(|it| it.to_string()),
        });
    }
}

impl Approvals {
    pub fn new(
        agent: &Agent,
        queue: &Arc<TurnQueue>,
        outbound: &Arc<Outbound>,
        events: &Events,
    ) -> Self {
        Self {
            agent: agent.clone(),
            queue: Arc::clone(queue),
            outbound: Arc::clone(outbound),
            events: events.clone(),
            questions: Shared::default(),
            last_id: AtomicU64::default(),
        }
    }

    /// Takes `text` as the answer to one of the chat's questions, if it is one.
    pub fn answer(&self, chat: &ChatKey, text: &str) -> Option<Answer> {
        self.questions.lock().answer(chat, text)
    }

    /// For what was typed at a question: whatever is not a choice declines the oldest.
    pub fn answer_or_decline(&self, chat: &ChatKey, text: &str) {
        let mut questions = self.questions.lock();
        if !matches!(questions.answer(chat, text), Some(Answer::Chosen(_))) {
            questions.decline(chat);
        }
    }

    pub async fn ask_permission(&self, chat: &ChatKey, permission: Permission, timeout: Duration) {
        let question = Question {
            text: format!("The agent asks for permission:\n\n{}", permission.subject()),
            choices: &[Decision::Yes, Decision::No],
            timeout: timeout.min(PERMISSION_TIME),
        };
        if self.ask(chat, question).await == Some(Decision::Yes) {
            permission.grant();
        }
    }

    /// The owner's choice, or `None` if none came in time or nobody is there to ask. A terminal's
    /// chat can be asked only while a turn runs in it.
    async fn ask(&self, chat: &ChatKey, question: Question) -> Option<Decision> {
        let is_phone = Service::of(chat).is_some();
        let (queue, own) = (Arc::clone(&self.queue), chat.clone());
        let turn = unblock(move || queue.first_in(&own).filter(|_| !is_phone)).await;
        let (choices, answered) = self.questions.lock().open(chat, question.choices);
        let for_phone = Choice::ask(&question.text, &choices);
        let mut closing = Closing {
            events: &self.events,
            id: self.last_id.fetch_add(1, Ordering::Relaxed) + 1,
            chat,
            decision: None,
        };
        let is_shown = self.events.publish(Event::QuestionAsked {
            id: closing.id,
            chat: chat.clone(),
            turn,
            text: question.text,
            choices,
        });
        if is_phone {
            // Else a harness could ring the phone for as long as it keeps its turn alive.
            let is_unasked = self.questions.lock().are_ignored_in(chat);
            self.send(chat, for_phone, is_unasked).await?;
        } else if !is_shown {
            return None;
        }
        match timeout(question.timeout, answered).await {
            Ok(answer) => closing.decision = answer.ok(),
            Err(_) if is_phone => {
                let text = "No answer came in time, so Link took that as a no.";
                self.send(chat, text.into(), false).await;
            }
            Err(_) => {}
        }
        closing.decision
    }

    async fn send(&self, chat: &ChatKey, text: String, is_unasked: bool) -> Option<()> {
        let (outbound, chat) = (Arc::clone(&self.outbound), chat.clone());
        let send = if is_unasked {
            Outbound::send_unasked
        } else {
            Outbound::send
        };
        unblock(move || send(&outbound, &chat, &text, &[]).ok()).await
    }
}
