//! The one path of every message: into the journal, behind its chat's running turn, and its
//! outcome back into the journal.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use lnk_agent::journal::{Journal, JournalError, Message, Outcome, Purpose, Turn, TurnState};
use lnk_agent::sync::Shared;
use lnk_agent::{ChatKey, Report};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::events::{Events, Filter, Subscription};
use crate::outbound::{Outbound, is_quiet};
use crate::protocol::{Event, TurnEvent};

pub const MAX_MESSAGE_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum MessageError {
    #[error("the message is empty")]
    #[diagnostic(code(invalid))]
    Empty,
    #[error("the message is larger than the limit of 1 MiB")]
    #[diagnostic(
        code(limit_reached),
        help("put it in a file in the agent's Home, and ask the agent to read that")
    )]
    TooLarge,
    #[error("the message was not stored")]
    #[diagnostic(code(already_exists))]
    Duplicate,
    #[error("the agent stopped before the message's turn came; it runs at the next start")]
    #[diagnostic(
        code(conflict),
        help("run `lnk agent start`, and read the answer with `lnk agent chat show`")
    )]
    KeptForNextStart,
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

/// A message that has been stored.
pub struct Accepted {
    pub id: i64,
    /// The turn's events. Dropping this leaves the turn running.
    pub events: Subscription,
}

/// What the journal does not know of a turn that has yet to end.
#[derive(Clone)]
pub struct Ticket {
    chat: ChatKey,
    is_held_up: bool,
    /// When this supervisor learned of the message.
    pub issued: Instant,
    /// Cancelled when the turn is to end, or has.
    pub cancel: CancellationToken,
}

#[derive(Default)]
struct State {
    /// The chats that a worker has been asked for, or is working through.
    busy: HashSet<ChatKey>,
    tickets: HashMap<i64, Ticket>,
    /// How many turns have ended in each way under this supervisor.
    ended: HashMap<TurnState, u64>,
}

impl State {
    fn ticket(&mut self, chat: &ChatKey, id: i64) -> &Ticket {
        self.tickets.entry(id).or_insert_with(|| Ticket {
            chat: chat.clone(),
            is_held_up: false,
            issued: Instant::now(),
            cancel: CancellationToken::new(),
        })
    }
}

pub struct TurnQueue {
    journal: Arc<Journal>,
    outbound: Arc<Outbound>,
    events: Events,
    state: Shared<State>,
    need_worker: mpsc::UnboundedSender<ChatKey>,
}

impl TurnQueue {
    /// Also returns the chats that need a worker, beginning with those that were left waiting.
    pub fn open(
        journal: &Arc<Journal>,
        outbound: &Arc<Outbound>,
        events: &Events,
    ) -> Result<(Arc<Self>, mpsc::UnboundedReceiver<ChatKey>), JournalError> {
        let (need_worker, chats) = mpsc::unbounded_channel();
        let queue = Self {
            journal: Arc::clone(journal),
            outbound: Arc::clone(outbound),
            events: events.clone(),
            state: Shared::default(),
            need_worker,
        };
        for chat in journal.waiting_chats()? {
            queue.mark_busy(&mut queue.state.lock(), &chat);
        }
        Ok((Arc::new(queue), chats))
    }

    /// Stores a message for the agent. `None` if one with its source has been stored before.
    pub fn accept(&self, message: &Message, purpose: Purpose) -> Result<Option<Accepted>, Report> {
        check(message)?;
        // Held across the write, so that the turn cannot run before its sender has subscribed.
        let mut state = self.state.lock();
        Ok(self.journal.accept(message, purpose)?.map(|id| {
            state.ticket(&message.chat, id);
            self.mark_busy(&mut state, &message.chat);
            self.announce(message, id)
        }))
    }

    /// Stores a message with Link's own answer to it, past the chat's waiting turns.
    pub fn answer_at_once(
        &self,
        message: &Message,
        answer: String,
    ) -> Result<Option<Accepted>, Report> {
        let mut reply = lnk_chats::outgoing(message.chat.clone(), &answer);
        reply.contents.retain(|_| message.reply_to.is_some());
        let stored =
            self.journal
                .record_outgoing(&reply, Some(&message.text), message.source.as_deref())?;
        self.outbound.chats.wake();
        Ok(stored.map(|id| {
            let accepted = self.announce(message, id);
            let ended = TurnEvent::Ended(Outcome::answered(answer));
            self.events.publish_turn(&message.chat, id, ended);
            accepted
        }))
    }

    /// The chat's oldest turn that has not ended. After `None`, its worker must end.
    pub fn next(&self, chat: &ChatKey) -> Result<Option<(Turn, Ticket)>, JournalError> {
        let mut state = self.state.lock();
        let Some(turn) = self.journal.next_waiting(chat)? else {
            state.busy.remove(chat);
            self.outbound.storage.resume(chat);
            return Ok(None);
        };
        let ticket = state.ticket(chat, turn.id).clone();
        Ok(Some((turn, ticket)))
    }

    /// Marks a turn as running, unless it has been cancelled meanwhile.
    pub fn begin(&self, turn: &Turn, harness: &str) -> Result<bool, JournalError> {
        let has_begun = self.journal.begin(turn.id, harness)?;
        if has_begun {
            self.outbound.storage.resume(&turn.chat);
            let harness = harness.into();
            self.publish(turn, TurnEvent::Begun { harness });
        }
        Ok(has_begun)
    }

    pub fn publish(&self, turn: &Turn, event: TurnEvent) {
        self.events.publish_turn(&turn.chat, turn.id, event);
    }

    /// Ends a turn that is in state `from`, and returns whether it was.
    pub fn conclude(
        &self,
        turn: &Turn,
        from: TurnState,
        outcome: &Outcome,
    ) -> Result<bool, JournalError> {
        let reply = self.outbound.reply(turn, outcome);
        if !self.journal.finish(turn, from, outcome, reply.as_ref())? {
            return Ok(false);
        }
        *self.state.lock().ended.entry(outcome.state).or_default() += 1;
        self.outbound.storage.resume(&turn.chat);
        self.outbound.chats.wake();
        if let Some(error) = &outcome.error {
            tracing::warn!("turn {}: {}", turn.id, error.message);
        }
        if let Some(ticket) = self.state.lock().tickets.remove(&turn.id) {
            ticket.cancel.cancel();
        }
        self.publish(turn, TurnEvent::Ended(outcome.clone()));
        // No sender waits for it, so an open terminal is shown it as a notice.
        if turn.is_unasked() && turn.reply_to.is_none() && !is_quiet(turn, &outcome.answer) {
            let (chat, text) = (turn.chat.clone(), outcome.answer.clone());
            self.events.publish(Event::Notice { chat, text });
        }
        Ok(true)
    }

    pub fn count_ended(&self, outcome: TurnState) -> u64 {
        self.state.lock().ended.get(&outcome).copied().unwrap_or(0)
    }

    pub fn cancel(&self, id: i64) -> Result<(), JournalError> {
        let turn = self.journal.turn(id)?;
        if !self.conclude(&turn, TurnState::Queued, &Outcome::cancelled())?
            && let Some(ticket) = self.state.lock().tickets.get(&id)
        {
            ticket.cancel.cancel();
        }
        Ok(())
    }

    /// Ends the wait of the senders in `chat`, or in every chat. Their messages stay queued.
    pub fn hold_up(&self, chat: Option<&ChatKey>, why: &Report) {
        for (id, ticket) in &mut self.state.lock().tickets {
            if chat.is_none_or(|chat| *chat == ticket.chat) && !ticket.is_held_up {
                ticket.is_held_up = true;
                self.events
                    .publish_turn(&ticket.chat, *id, TurnEvent::HeldUp(why.clone()));
            }
        }
    }

    pub fn running(&self) -> Result<Vec<Turn>, JournalError> {
        let mut turns = Vec::new();
        for chat in self.journal.waiting_chats()? {
            let next = self.journal.next_waiting(&chat)?;
            turns.extend(next.filter(|turn| turn.outcome.state == TurnState::Running));
        }
        Ok(turns)
    }

    /// The id of the chat's oldest turn that has not ended.
    pub fn first_in(&self, chat: &ChatKey) -> Option<i64> {
        self.journal.waiting(chat).ok()?.first().copied()
    }

    pub fn is_busy(&self) -> bool {
        !self.state.lock().busy.is_empty()
    }

    fn mark_busy(&self, state: &mut State, chat: &ChatKey) {
        if state.busy.insert(chat.clone()) {
            self.need_worker.send(chat.clone()).ok();
        }
    }

    fn announce(&self, message: &Message, id: i64) -> Accepted {
        let events = self.events.subscribe(Filter::Turn(id));
        let accepted = TurnEvent::Accepted {
            message: message.text.clone(),
        };
        self.events.publish_turn(&message.chat, id, accepted);
        Accepted { id, events }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::tests::drain;
    use crate::outbound::tests::Fixture;

    fn open(fixture: &Fixture) -> (Arc<TurnQueue>, mpsc::UnboundedReceiver<ChatKey>) {
        TurnQueue::open(&fixture.journal, &fixture.outbound, &fixture.events).unwrap()
    }

    fn send(queue: &TurnQueue, text: &str) -> Accepted {
        let message = Message::new(ChatKey::main(), text);
        queue.accept(&message, Purpose::Prompt).unwrap().unwrap()
    }

    fn seen(accepted: &mut Accepted) -> Vec<TurnEvent> {
        let events = drain(&mut accepted.events).into_iter();
        Vec::from_iter(events.filter_map(|event| match event {
            Event::Turn { event, .. } => Some(event),
            _ => None,
        }))
    }

    #[test]
    fn a_chat_has_one_worker_at_a_time_and_its_turns_come_in_order() {
        let (fixture, chat) = (Fixture::new(), ChatKey::main());
        let (queue, workers) = open(&fixture);
        for accepted in [send(&queue, "one"), send(&queue, "two")] {
            let (turn, _) = queue.next(&chat).unwrap().unwrap();
            assert_eq!(turn.id, accepted.id);
            let outcome = Outcome::answered("yes".into());
            assert!(queue.conclude(&turn, TurnState::Queued, &outcome).unwrap());
        }
        assert!(workers.len() == 1 && queue.is_busy());
        assert!(queue.next(&chat).unwrap().is_none() && !queue.is_busy());
        send(&queue, "three");
        assert_eq!(workers.len(), 2);
    }

    #[test]
    fn a_cancel_ends_a_waiting_turn_for_good_but_only_interrupts_a_running_one() {
        let fixture = Fixture::new();
        let (queue, _workers) = open(&fixture);
        let [mut running, mut waiting] = ["one", "two"].map(|text| send(&queue, text));
        let (turn, ticket) = queue.next(&ChatKey::main()).unwrap().unwrap();
        assert!(queue.begin(&turn, "fake").unwrap());

        queue.cancel(waiting.id).unwrap();
        assert_eq!(
            seen(&mut waiting)[1..],
            [TurnEvent::Ended(Outcome::cancelled())]
        );
        let cancelled = fixture.journal.turn(waiting.id).unwrap();
        assert!(!queue.begin(&cancelled, "fake").unwrap() && !ticket.cancel.is_cancelled());

        queue.cancel(running.id).unwrap();
        assert!(ticket.cancel.is_cancelled());
        assert!(matches!(seen(&mut running)[1..], [TurnEvent::Begun { .. }]));
    }

    #[test]
    fn a_message_that_is_held_up_says_so_once_and_is_there_at_the_next_start() {
        let fixture = Fixture::new();
        let (queue, _workers) = open(&fixture);
        let (mut accepted, why) = (send(&queue, "one"), MessageError::KeptForNextStart.into());
        queue.hold_up(None, &why);
        queue.hold_up(None, &why);
        assert_eq!(seen(&mut accepted)[1..], [TurnEvent::HeldUp(why)]);

        let (restarted, mut workers) = open(&fixture);
        let (turn, _) = restarted
            .next(&workers.try_recv().unwrap())
            .unwrap()
            .unwrap();
        assert_eq!(turn.id, accepted.id);
    }
}
