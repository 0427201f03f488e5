//! Asking the owner to choose, in a chat.

mod forms;
mod hosts;
mod need;
mod questions;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use lnk_agent::config::Service;
use lnk_agent::sync::{Shared, unblock};
use lnk_agent::{Agent, ChatKey};
use tokio::time::timeout;

pub use self::questions::Answer;
use self::questions::{Accepts, Decision, Questions, Reply};
use crate::events::Events;
use crate::outbound::Outbound;
use crate::protocol::{Choice, Event};
use crate::queue::TurnQueue;
use crate::run::{Permission, Request};

const PERMISSION_TIME: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum AnswerError {
    #[error("that question is no longer open")]
    #[diagnostic(code(conflict))]
    Closed,
    #[error("that is not one of the question's choices")]
    #[diagnostic(code(invalid))]
    NoChoice,
}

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
    choice: Option<String>,
}

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.events.publish(Event::QuestionClosed {
            id: self.id,
            chat: self.chat.clone(),
            choice: self.choice.take(),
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

    /// For a front end that shows the question itself. What is no answer leaves it open.
    pub fn answer_by_id(&self, id: u64, text: &str) -> Result<(), AnswerError> {
        let chat = self.events.chat_of_question(id);
        match self.answer(&chat.ok_or(AnswerError::Closed)?, text) {
            Some(Answer::Chosen(_)) => Ok(()),
            Some(Answer::Ambiguous) | None => Err(AnswerError::NoChoice),
        }
    }

    /// For what was typed at a question: whatever is not a choice declines the oldest.
    pub fn answer_or_decline(&self, chat: &ChatKey, text: &str) {
        let mut questions = self.questions.lock();
        if !matches!(questions.answer(chat, text), Some(Answer::Chosen(_))) {
            questions.decline(chat);
        }
    }

    pub fn has_open(&self, chat: &ChatKey) -> bool {
        self.questions.lock().has_open(chat)
    }

    /// Declines the chat's open questions, and returns whether it had any.
    pub fn decline_all(&self, chat: &ChatKey) -> bool {
        self.questions.lock().decline_all(chat)
    }

    /// Puts a harness's request to the owner. A permission waits no longer than `timeout`.
    pub async fn consult(&self, chat: &ChatKey, request: Request, timeout: Duration) {
        match request {
            Request::Permission(permission) => self.ask_permission(chat, permission, timeout).await,
            Request::Form(form) => self.fill_in(chat, form).await.unwrap_or_default(),
        }
    }

    /// Whether the owner says yes to `text`, which is Markdown.
    pub async fn confirm(&self, chat: &ChatKey, text: String) -> bool {
        let question = Question {
            text,
            choices: &[Decision::Yes, Decision::No],
            timeout: PERMISSION_TIME,
        };
        self.ask(chat, question).await == Some(Decision::Yes)
    }

    async fn ask_permission(&self, chat: &ChatKey, permission: Permission, timeout: Duration) {
        let question = Question {
            text: format!("The agent asks for permission:\n\n{}", permission.subject()),
            choices: &[Decision::Yes, Decision::No],
            timeout: timeout.min(PERMISSION_TIME),
        };
        if self.ask(chat, question).await == Some(Decision::Yes) {
            permission.grant();
        }
    }

    /// The owner's choice, or `None` if none came in time or nobody is there to ask.
    async fn ask(&self, chat: &ChatKey, question: Question) -> Option<Decision> {
        let accepts = Accepts {
            words: question.choices.iter().map(ToString::to_string).collect(),
            ..Accepts::default()
        };
        let unanswered = "No answer came in time, so Link took that as a no.";
        match self
            .put(chat, question.text, accepts, question.timeout, unanswered)
            .await?
        {
            Reply::Chosen(places) => question.choices.get(*places.first()?).copied(),
            Reply::Text(_) => None,
        }
    }

    /// A terminal's chat can be asked only while a turn runs in it. A phone is sent `unanswered`
    /// if no reply comes within `time`.
    async fn put(
        &self,
        chat: &ChatKey,
        text: String,
        accepts: Accepts,
        time: Duration,
        unanswered: &str,
    ) -> Option<Reply> {
        let is_phone = Service::of(chat).is_some();
        let (queue, own) = (Arc::clone(&self.queue), chat.clone());
        let turn = unblock(move || queue.first_in(&own).filter(|_| !is_phone)).await;
        let (takes_several, takes_text) = (accepts.several, accepts.several || accepts.text);
        let (choices, answered) = self.questions.lock().open(chat, accepts);
        let for_phone = Choice::ask(&text, &choices);
        let mut closing = Closing {
            events: &self.events,
            id: self.last_id.fetch_add(1, Ordering::Relaxed) + 1,
            chat,
            choice: None,
        };
        let is_shown = self.events.publish(Event::QuestionAsked {
            id: closing.id,
            chat: chat.clone(),
            turn,
            text,
            takes_text,
            choices: choices.clone(),
        });
        let buttons = if is_phone {
            // Else a harness could ring the phone for as long as it keeps its turn alive.
            let is_unasked = self.questions.lock().are_ignored_in(chat);
            // One press would end a question that takes several choices.
            let shown = Vec::from_iter(choices.iter().filter(|_| !takes_several).cloned());
            let (outbound, chat) = (Arc::clone(&self.outbound), chat.clone());
            let send = move || outbound.send_question(&chat, &for_phone, &shown, is_unasked);
            Some(unblock(send).await.ok()?)
        } else if is_shown {
            None
        } else {
            return None;
        };
        let reply = timeout(time, answered).await;
        drop(buttons);
        if reply.is_err() && is_phone {
            self.send(chat, unanswered.into()).await;
        }
        let reply = reply.ok()?.ok()?;
        closing.choice = match &reply {
            Reply::Chosen(places) => places
                .first()
                .and_then(|it| choices.get(*it))
                .map(|it| it.word.clone()),
            Reply::Text(text) => Some(text.clone()),
        };
        Some(reply)
    }

    async fn send(&self, chat: &ChatKey, text: String) -> Option<()> {
        let (outbound, chat) = (Arc::clone(&self.outbound), chat.clone());
        unblock(move || outbound.send(&chat, &text, &[]).ok()).await
    }
}
