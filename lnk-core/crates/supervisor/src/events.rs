//! The one stream of events. Publishing never waits: each subscriber has a bounded backlog.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use lnk_agent::ChatKey;
use lnk_agent::sync::Shared;
use tokio::sync::mpsc;

use crate::protocol::{Event, TurnEvent};

/// A backlog of this size takes only what its subscriber cannot do without.
const MAX_BACKLOG_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Filter {
    All,
    State,
    /// What the sender of that turn is shown. It never loses the text or the end, which an
    /// answer's own limit bounds.
    Turn(i64),
}

impl Filter {
    fn admits(self, event: &Event) -> bool {
        match (self, event) {
            (Self::All, _) | (Self::State, Event::State { .. }) => true,
            (Self::Turn(own), Event::Turn { id, .. }) => own == *id,
            (Self::Turn(own), Event::QuestionAsked { turn, .. }) => Some(own) == *turn,
            _ => false,
        }
    }
}

#[derive(Clone, Default)]
pub struct Events(Arc<Shared<Bus>>);

#[derive(Default)]
struct Bus {
    subscribers: Vec<Subscriber>,
    /// The latest `Event::State`.
    state: Option<Event>,
    /// Each `Event::QuestionAsked` that is still open.
    questions: BTreeMap<u64, Event>,
}

struct Subscriber {
    filter: Filter,
    backlog: Arc<Shared<Backlog>>,
    wake: mpsc::Sender<()>,
}

impl Events {
    pub fn subscribe(&self, filter: Filter) -> Subscription {
        let (backlog, (wake, woken)) = (Arc::<Shared<Backlog>>::default(), mpsc::channel(1));
        let mut bus = self.0.lock();
        let standing = bus.state.iter().chain(bus.questions.values());
        for event in standing.filter(|event| filter.admits(event)) {
            backlog.lock().push(event, filter);
        }
        bus.subscribers.retain(|it| !it.wake.is_closed());
        bus.subscribers.push(Subscriber {
            filter,
            backlog: Arc::clone(&backlog),
            wake,
        });
        Subscription { backlog, woken }
    }

    /// Returns whether the sender of the event's turn is there to be shown it.
    pub fn publish(&self, event: Event) -> bool {
        let (mut bus, mut is_shown) = (self.0.lock(), false);
        if matches!(event, Event::State { .. })
            && bus.state.replace(event.clone()).as_ref() == Some(&event)
        {
            return false;
        }
        match &event {
            Event::QuestionAsked { id, .. } => _ = bus.questions.insert(*id, event.clone()),
            Event::QuestionClosed { id, .. } => _ = bus.questions.remove(id),
            _ => {}
        }
        bus.subscribers.retain(|it| !it.wake.is_closed());
        for subscriber in bus.subscribers.iter().filter(|it| it.filter.admits(&event)) {
            let is_kept = subscriber.backlog.lock().push(&event, subscriber.filter);
            is_shown |= is_kept && matches!(subscriber.filter, Filter::Turn(_));
            subscriber.wake.try_send(()).ok();
        }
        is_shown
    }

    pub fn publish_turn(&self, chat: &ChatKey, id: i64, event: TurnEvent) {
        let chat = chat.clone();
        self.publish(Event::Turn { chat, id, event });
    }

    /// `None` unless the question is open.
    pub fn chat_of_question(&self, id: u64) -> Option<ChatKey> {
        match self.0.lock().questions.get(&id)? {
            Event::QuestionAsked { chat, .. } => Some(chat.clone()),
            _ => None,
        }
    }

    /// Ends each subscription, once its backlog has been read.
    pub fn close(&self) {
        self.0.lock().subscribers.clear();
    }
}

pub struct Subscription {
    backlog: Arc<Shared<Backlog>>,
    woken: mpsc::Receiver<()>,
}

impl Subscription {
    /// `None` once the supervisor has stopped. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = self.backlog.lock().pop() {
                return Some(event);
            }
            self.woken.recv().await?;
        }
    }
}

#[derive(Default)]
struct Backlog {
    /// Each with its size.
    queue: VecDeque<(Event, usize)>,
    bytes: usize,
    /// How many were dropped after the last in the queue.
    missed: u64,
}

impl Backlog {
    /// Returns whether the event was kept.
    fn push(&mut self, event: &Event, filter: Filter) -> bool {
        if self.bytes >= MAX_BACKLOG_BYTES {
            let last = self.queue.back_mut().map(|(last, _)| last);
            let own = match (filter, event) {
                (Filter::Turn(_), Event::Turn { event, .. }) => Some(event),
                _ => None,
            };
            match (own, last) {
                (
                    Some(TurnEvent::Text(more)),
                    Some(Event::Turn {
                        event: TurnEvent::Text(text),
                        ..
                    }),
                ) => {
                    text.push_str(more);
                    return true;
                }
                (Some(TurnEvent::Text(_) | TurnEvent::HeldUp(_) | TurnEvent::Ended(_)), _) => {}
                _ => {
                    self.missed += 1;
                    return false;
                }
            }
        }
        for event in self.take_lag().into_iter().chain([event.clone()]) {
            let bytes = size_of::<Event>() + serde_json::to_vec(&event).map_or(0, |it| it.len());
            self.bytes += bytes;
            self.queue.push_back((event, bytes));
        }
        true
    }

    fn pop(&mut self) -> Option<Event> {
        let Some((event, bytes)) = self.queue.pop_front() else {
            return self.take_lag();
        };
        self.bytes -= bytes;
        Some(event)
    }

    fn take_lag(&mut self) -> Option<Event> {
        let missed = std::mem::take(&mut self.missed);
        (missed > 0).then_some(Event::Lagged { missed })
    }
}

#[cfg(test)]
pub mod tests {
    use futures::FutureExt;
    use lnk_agent::journal::Outcome;

    use super::*;
    use crate::protocol::State;

    /// What has been published so far.
    pub fn drain(subscription: &mut Subscription) -> Vec<Event> {
        Vec::from_iter(std::iter::from_fn(|| subscription.next().now_or_never()?))
    }

    fn flood(events: &Events) -> usize {
        const ROUNDS: usize = 20_000;
        for round in 0..ROUNDS {
            events.publish_turn(&ChatKey::main(), 1, TurnEvent::Text(format!("{round} ")));
            events.publish_turn(&ChatKey::main(), 1, TurnEvent::Tool("x".repeat(200)));
        }
        events.publish_turn(&ChatKey::main(), 1, TurnEvent::Ended(Outcome::cancelled()));
        ROUNDS
    }

    #[test]
    fn a_subscriber_that_stops_reading_is_bounded_and_told_how_much_it_missed() {
        let events = Events::default();
        let mut stalled = events.subscribe(Filter::All);
        let published = flood(&events) * 2 + 1;
        assert!(stalled.backlog.lock().bytes < MAX_BACKLOG_BYTES + 1024);
        let read = drain(&mut stalled);
        let missed = (published - (read.len() - 1)) as u64;
        assert_eq!(read.last(), Some(&Event::Lagged { missed }));

        events.publish_turn(&ChatKey::main(), 2, TurnEvent::Text("again".into()));
        assert!(matches!(
            drain(&mut stalled)[..],
            [Event::Turn { id: 2, .. }]
        ));
    }

    #[test]
    fn a_sender_that_stops_reading_loses_neither_text_nor_the_end() {
        let events = Events::default();
        let [mut sender, mut other] = [1, 2].map(|id| events.subscribe(Filter::Turn(id)));
        let rounds = flood(&events);
        let read = drain(&mut sender);
        assert!(read.len() < rounds / 2, "{}", read.len());
        let text = read.iter().filter_map(|event| match event {
            Event::Turn {
                event: TurnEvent::Text(text),
                ..
            } => Some(text.as_str()),
            _ => None,
        });
        let whole = String::from_iter((0..rounds).map(|round| format!("{round} ")));
        assert!(String::from_iter(text) == whole);
        assert!(matches!(
            read[..],
            [
                ..,
                Event::Lagged { .. },
                Event::Turn {
                    event: TurnEvent::Ended(_),
                    ..
                }
            ]
        ));
        assert_eq!(drain(&mut other), []);
    }

    #[test]
    fn a_subscription_begins_with_the_state_which_is_not_repeated() {
        let state = |state| Event::State {
            state,
            step: None,
            error: None,
        };
        let events = Events::default();
        events.publish(state(State::Starting));
        events.publish(state(State::Running));
        let mut late = events.subscribe(Filter::State);
        events.publish(state(State::Running));
        events.publish(state(State::Asleep));
        events.close();
        assert_eq!(drain(&mut late), [State::Running, State::Asleep].map(state));
        assert_eq!(late.next().now_or_never(), Some(None));
    }
}
