//! The one path of every message: into the journal, behind its chat's running turn, to the
//! harness, and its answer back into the journal.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use lnk_agent::config::Service;
use lnk_agent::journal::{JournalError, Message, Outcome, Purpose, Turn, TurnState};
use lnk_agent::{ChatKey, Report};
use tokio::sync::mpsc;

use super::protocol::{Progress, Reply};
use super::storage::with_consequence;
use super::tickets::Ticket;
use super::{Supervisor, recovery, speak};

pub const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// How long to wait for a journal that cannot be written, as on a full disk.
const JOURNAL_RETRY: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum MessageError {
    #[error("the message is empty")]
    Empty,
    #[error("the message is larger than the limit of 1 MiB")]
    #[diagnostic(help("put it in a file in the agent's Home, and ask the agent to read that"))]
    TooLarge,
}

/// A message that has been stored.
pub struct Accepted {
    pub id: i64,
    /// Its progress, and last its outcome. Dropping this leaves the turn running.
    pub replies: mpsc::UnboundedReceiver<Reply>,
}

pub fn check(message: &Message) -> Result<(), MessageError> {
    if message.text.trim().is_empty() && message.attachments.is_empty() {
        return Err(MessageError::Empty);
    }
    if message.text.len() > MAX_MESSAGE_BYTES {
        return Err(MessageError::TooLarge);
    }
    Ok(())
}

impl Supervisor {
    /// Stores a message for the agent. `None` if one with its source has been stored before.
    pub fn accept(self: &Arc<Self>, message: &Message) -> Result<Option<Accepted>, Report> {
        self.enqueue(message, Purpose::Prompt)
    }

    pub fn enqueue(
        self: &Arc<Self>,
        message: &Message,
        purpose: Purpose,
    ) -> Result<Option<Accepted>, Report> {
        check(message)?;
        let (sender, replies) = mpsc::unbounded_channel();
        let id = {
            // Held across the write, so that the turn cannot run before its ticket exists.
            let mut queues = self.queues.lock();
            let Some(id) = self.journal.accept(message, purpose)? else {
                return Ok(None);
            };
            let ticket = Ticket::new(&message.chat, Some(sender));
            queues.tickets.insert(id, ticket);
            id
        };
        self.work_through(message.chat.clone());
        Ok(Some(Accepted { id, replies }))
    }

    /// Tells whoever waits for the chat's running turn, and returns whether anybody does.
    pub fn tell_waiter(&self, chat: &ChatKey, progress: Progress) -> bool {
        let running = self.journal.next_waiting(chat).unwrap_or_default();
        let ticket = running.and_then(|turn| self.queues.lock().tickets.get(&turn.id).cloned());
        ticket.is_some_and(|ticket| ticket.tell(Reply::Progress(progress)))
    }

    pub fn running_turns(&self) -> Result<Vec<Turn>, JournalError> {
        let mut turns = Vec::new();
        for chat in self.journal.waiting_chats()? {
            let next = self.journal.next_waiting(&chat)?;
            turns.extend(next.filter(|turn| turn.outcome.state == TurnState::Running));
        }
        Ok(turns)
    }

    pub fn cancel(&self, id: i64) -> Result<(), JournalError> {
        if !self.conclude(
            &self.journal.turn(id)?,
            TurnState::Queued,
            &Outcome::cancelled(),
        )? && let Some(ticket) = self.queues.lock().tickets.get(&id)
        {
            ticket.cancel.cancel();
        }
        Ok(())
    }

    /// Makes sure that a task is running the chat's waiting messages, in order.
    pub fn work_through(self: &Arc<Self>, chat: ChatKey) {
        if !self.queues.lock().busy.insert(chat.clone()) {
            return;
        }
        let supervisor = Arc::clone(self);
        self.tasks.spawn(async move {
            while !supervisor.stopping.is_cancelled() {
                match supervisor.take_next(&chat).await {
                    Ok(true) => {}
                    Ok(false) => break,
                    Err(error) => supervisor.wait_for_storage(&chat, error).await,
                }
            }
        });
    }

    /// Tells whoever still waits that their message is kept for the next start.
    pub fn dismiss_waiters(&self) {
        let report = Report::new(
            "the agent stopped before the message's turn came; it runs at the next start",
        );
        let report =
            report.hint("run `lnk agent start`, and read the answer with `lnk agent chat show`");
        self.queues.lock().dismiss(None, &report);
    }

    /// Deals with the chat's next message, and returns whether there was one.
    async fn take_next(self: &Arc<Self>, chat: &ChatKey) -> Result<bool, Report> {
        let (turn, ticket) = {
            let mut queues = self.queues.lock();
            let Some(turn) = self.journal.next_waiting(chat)? else {
                queues.busy.remove(chat);
                self.storage.resume(chat);
                return Ok(false);
            };
            let ticket = queues.tickets.entry(turn.id);
            (
                turn,
                ticket.or_insert_with(|| Ticket::new(chat, None)).clone(),
            )
        };
        // A bug that one message meets must cost that message, and not the chat.
        let dealt = AssertUnwindSafe(self.deal_with(&turn, &ticket)).catch_unwind();
        dealt.await.unwrap_or_else(|_| {
            let outcome = Outcome::cut_off("Link met a bug of its own, which its log names");
            for state in [TurnState::Queued, TurnState::Running] {
                self.conclude(&turn, state, &outcome)?;
            }
            Ok(())
        })?;
        Ok(true)
    }

    async fn deal_with(self: &Arc<Self>, turn: &Turn, ticket: &Ticket) -> Result<(), Report> {
        debug_assert!(
            std::env::var("LNK_TEST_PANIC")
                .ok()
                .is_none_or(|text| Some(text) != turn.message),
            "a test asked for a panic at this message"
        );
        if turn.outcome.state == TurnState::Running {
            let outcome = Outcome::cut_off("Link itself was stopped");
            self.conclude(turn, TurnState::Running, &outcome)?;
        } else if turn.purpose == Purpose::NewThread {
            let answer = recovery::answer_to_new(&self.journal, &turn.chat)?;
            self.conclude(turn, TurnState::Queued, &Outcome::answered(answer))?;
            self.streaks.lock().clear(&turn.chat);
        } else if self.run_when_ready(turn, ticket).await? {
            self.restart().await;
        }
        Ok(())
    }

    /// Ends a turn that is in state `from`, and returns whether it was.
    pub fn conclude(
        &self,
        turn: &Turn,
        from: TurnState,
        outcome: &Outcome,
    ) -> Result<bool, JournalError> {
        if !self
            .journal
            .finish(turn, from, outcome, speak::reply(turn, outcome).as_ref())?
        {
            return Ok(false);
        }
        self.storage.resume(&turn.chat);
        self.bridge.wake();
        if let Some(error) = &outcome.error {
            tracing::warn!("turn {}: {}", turn.id, error.message);
        }
        if let Some(ticket) = self.queues.lock().tickets.remove(&turn.id) {
            ticket.tell(Reply::Outcome(outcome.clone()));
        }
        Ok(true)
    }

    /// Tells whoever waits in `chat` why it is held up, and pauses before the next try.
    pub async fn wait_for_storage(&self, chat: &ChatKey, error: Report) {
        let cause = self.storage.explain(error);
        let report = with_consequence(
            &cause,
            "the message is kept, and is answered in this chat once that has passed",
        );
        self.queues.lock().dismiss(Some(chat), &report);
        let is_first = self.storage.stall(chat, cause.clone());
        if is_first {
            tracing::error!("{}", cause.message);
        }
        if Service::of(chat).is_some() {
            self.warn_of_storage(chat, &report);
        } else if is_first {
            self.bridge.send_unstored(
                &self.owner_chat(),
                &format!("The agent is held up: {cause}"),
            );
        }
        self.stopping
            .run_until_cancelled(tokio::time::sleep(JOURNAL_RETRY))
            .await;
    }
}
