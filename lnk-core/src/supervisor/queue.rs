//! The one path of every message: into the journal, behind its chat's running turn, to the
//! harness, and its answer back into the journal.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use link_plugin::setup::Thread;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::protocol::{Progress, Reply};
use super::run::Run;
use super::turn::{Ask, Ended, Recap};
use super::{Phase, Supervisor, speak};
use crate::journal::{ChatKey, JournalError, Message, Outcome, Purpose, Turn, TurnState};
use crate::report::Report;
use crate::switch::chats;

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

#[derive(Default)]
pub struct Queues {
    /// The chats that a task is working through.
    busy: HashSet<ChatKey>,
    tickets: HashMap<i64, Ticket>,
}

impl Queues {
    pub fn is_busy(&self) -> bool {
        !self.busy.is_empty()
    }
}

/// The link between a turn and whoever waits for it.
#[derive(Clone, Default)]
struct Ticket {
    replies: Option<mpsc::UnboundedSender<Reply>>,
    cancel: CancellationToken,
}

impl Ticket {
    /// Returns whether anybody waits.
    fn tell(&self, reply: Reply) -> bool {
        self.replies
            .as_ref()
            .is_some_and(|replies| replies.send(reply).is_ok())
    }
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
            queues.tickets.insert(
                id,
                Ticket {
                    replies: Some(sender),
                    ..Ticket::default()
                },
            );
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
                    Err(error) => supervisor.wait_for_journal(&error).await,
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
        for (_, ticket) in self.queues.lock().tickets.drain() {
            ticket.tell(Reply::Failed(report.clone()));
        }
    }

    /// Deals with the chat's next message, and returns whether there was one.
    async fn take_next(self: &Arc<Self>, chat: &ChatKey) -> Result<bool, JournalError> {
        let (turn, ticket) = {
            let mut queues = self.queues.lock();
            let Some(turn) = self.journal.next_waiting(chat)? else {
                queues.busy.remove(chat);
                return Ok(false);
            };
            let ticket = queues.tickets.entry(turn.id).or_default().clone();
            (turn, ticket)
        };
        if turn.outcome.state == TurnState::Running {
            self.conclude(
                &turn,
                TurnState::Running,
                &Outcome::cut_off("Link itself was stopped"),
            )?;
        } else if turn.purpose == Purpose::NewThread {
            let done =
                Outcome::answered("This chat starts afresh. The agent keeps its memory.".into());
            self.conclude(&turn, TurnState::Queued, &done)?;
        } else if self.run_when_ready(&turn, &ticket).await? {
            self.restart().await;
        }
        Ok(true)
    }

    /// Returns whether the turn left the harness wedged.
    async fn run_when_ready(
        self: &Arc<Self>,
        turn: &Turn,
        ticket: &Ticket,
    ) -> Result<bool, JournalError> {
        let typing = turn
            .source
            .as_ref()
            .and_then(|source| self.bridge.show_work(&turn.chat, source));
        self.wake();
        let phase = self
            .settled(|step| {
                ticket.tell(Reply::Progress(Progress::Step(step.into())));
            })
            .await;
        if let Phase::Ready(run) = phase {
            self.before_turn(&run).await;
        }
        let running = self.gate.read().await;
        let run = match self.phase() {
            Phase::Ready(run) if !run.plugin.has_ended() && !self.stopping.is_cancelled() => run,
            Phase::Failed(error) => {
                return self
                    .conclude(turn, TurnState::Queued, &Outcome::failed(error))
                    .map(|_| false);
            }
            // It changed while this turn waited at the gate, or is about to.
            _ => {
                tokio::time::sleep(Duration::from_millis(20)).await;
                return Ok(false);
            }
        };
        let (harness, text) = (
            run.plan.harness.name(),
            turn.message.as_deref().unwrap_or_default(),
        );
        let recap = |is_blank| {
            if is_blank {
                self.journal.mark_seen(harness, &turn.chat, 0)?;
            }
            chats::recap(
                &self.agent,
                &self.journal,
                harness,
                &run.plan.model,
                &turn.chat,
            )
        };
        let thread = self.journal.thread(&turn.chat)?;
        if !self.journal.begin(turn.id, harness)? {
            return Ok(false);
        }
        let Ended {
            outcome,
            wedged,
            afterwards,
            prompt,
        } = self.prompt(&run, turn, thread, &recap, ticket).await;
        drop(typing);
        let recap_waits = run.inbox.is_command(text) && !matches!(recap(false), Ok(None));
        if outcome.state == TurnState::Answered && !recap_waits {
            // Failing this, the harness is only told of the turn once more.
            self.journal.mark_seen(harness, &turn.chat, turn.id).ok();
        }
        // An answer that has been paid for is held until it can be stored.
        while let Err(error) = self.conclude(turn, TurnState::Running, &outcome) {
            if self.stopping.is_cancelled() {
                return Err(error);
            }
            self.wait_for_journal(&error).await;
        }
        drop(running);
        if let Some(updates) = afterwards {
            self.follow(turn, updates);
        }
        self.after_turn(&run, &turn.chat).await;
        let is_suspect = outcome.state == TurnState::Failed && prompt.is_none();
        Ok(wedged || (is_suspect && self.is_broken(&run).await))
    }

    /// Whether a harness lives on but can no longer answer, as a full disk can leave one.
    async fn is_broken(&self, run: &Arc<Run>) -> bool {
        let proof = self.stopping.run_until_cancelled(run.dry_turn()).await;
        matches!(proof, Some(Err(_)))
            && !run.plugin.has_ended()
            && matches!(self.phase(), Phase::Ready(current) if Arc::ptr_eq(&current, run))
    }

    async fn prompt(
        &self,
        run: &Run,
        turn: &Turn,
        thread: String,
        recap: &Recap<'_>,
        ticket: &Ticket,
    ) -> Ended {
        let interrupted = async || {
            tokio::select! {
                () = ticket.cancel.cancelled() => Outcome::cancelled(),
                () = self.stopping.cancelled() => Outcome::cut_off("the agent was stopped"),
            }
        };
        let (text, pictures) = tokio::select! {
            unpacked = self.unpack(turn) => unpacked,
            outcome = interrupted() => return outcome.into(),
        };
        // A limit that the owner has just saved holds for this turn.
        let timeout = self.settings.settled().await.turn_timeout;
        let ask = Ask {
            thread: Thread {
                name: thread,
                scratch: false,
            },
            tag: turn.tag,
            text: &text,
            pictures,
            recap,
            timeout,
        };
        let show = |progress| {
            ticket.tell(Reply::Progress(progress));
        };
        let asked_in = turn.reply_to.as_ref().unwrap_or(&turn.chat);
        let consult = |permission| self.ask_permission(asked_in, permission, timeout.0);
        run.turn(ask, interrupted(), show, consult).await
    }

    /// Ends a turn that is in state `from`, and returns whether it was.
    fn conclude(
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
        self.bridge.wake();
        if let Some(error) = &outcome.error {
            tracing::warn!("turn {}: {}", turn.id, error.message);
        }
        if let Some(ticket) = self.queues.lock().tickets.remove(&turn.id) {
            ticket.tell(Reply::Outcome(outcome.clone()));
        }
        Ok(true)
    }

    async fn wait_for_journal(&self, error: &JournalError) {
        tracing::error!("{}", link_plugin::describe(error));
        self.stopping
            .run_until_cancelled(tokio::time::sleep(JOURNAL_RETRY))
            .await;
    }
}
