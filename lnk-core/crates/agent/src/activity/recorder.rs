//! Deciding which entry each thing belongs to. Nothing here touches the disk.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::event::{
    Clip, Event, MAX_ARGUMENT_BYTES, MAX_MESSAGE_BYTES, MAX_NAME_BYTES, MAX_RESULT_BYTES, What,
};
use super::writer::{Masker, Writer};
use super::{AskedBy, Cost, HostOutcome, ToolOutcome};
use crate::journal::{Turn, TurnTag};
use crate::sync::Shared;
use crate::{Agent, ChatKey, ChatKind, clock};

pub(super) const MAX_TOOL_CALLS: u32 = 1000;
/// Of each outcome, so that refused hosts cannot crowd out one that was reached.
pub(super) const MAX_HOSTS: usize = 500;
/// How many tool calls may await their results.
const MAX_AWAITED: usize = 256;
/// What runs outside any turn goes into one entry for this long, unless a turn begins.
const LONGEST_STRETCH: SignedDuration = SignedDuration::from_hours(24);

/// Clones share one record. The default records nothing.
#[derive(Clone, Default)]
pub struct Recorder {
    writer: Writer,
    state: Arc<Shared<State>>,
}

#[derive(Default)]
struct State {
    /// A chat has one turn running at most.
    turns: HashMap<ChatKey, Scope>,
    outside: HashMap<Option<ChatKey>, Scope>,
    /// The oldest first.
    awaited: VecDeque<Awaited>,
}

/// An entry that can be added to, even after its turn has ended.
#[derive(Clone)]
pub struct Scope(Arc<OpenEntry>);

struct OpenEntry {
    writer: Writer,
    tag: TurnTag,
    chat: Option<ChatKey>,
    began: Timestamp,
    tally: Shared<Tally>,
}

/// What an entry holds, so that a flood neither repeats itself there nor reaches the writer.
#[derive(Default)]
struct Tally {
    tool_calls: u32,
    /// By outcome; the uses of secrets are under `None`.
    contacts: HashMap<Option<HostOutcome>, HashSet<u64>>,
    has_overflowed: bool,
}

/// A tool call, as the model made it or as the harness repeats it beside its result.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub id: &'a str,
    pub name: &'a str,
    pub arguments: &'a str,
}

struct Awaited {
    scope: Scope,
    number: u32,
    fingerprint: Fingerprint,
}

/// Some APIs give a call no id, some harnesses rewrite ids, and others repair arguments.
#[derive(Clone, Copy)]
struct Fingerprint {
    id: Option<u64>,
    arguments: u64,
}

impl Fingerprint {
    fn of(call: Call<'_>) -> Self {
        let parsed = serde_json::from_str::<Value>(call.arguments);
        Self {
            id: (!call.id.is_empty()).then(|| hash(call.id)),
            arguments: parsed.map_or_else(|_| hash(call.arguments), hash),
        }
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Recorder {
    /// The agent's record is opened when there is first something for it.
    pub fn start(agent: &Agent, masker: impl Masker) -> io::Result<Self> {
        Ok(Self {
            writer: Writer::start(agent, masker)?,
            state: Arc::default(),
        })
    }

    /// Until the result is dropped, what happens in the turn's chat is the turn's.
    pub fn begin(&self, turn: &Turn) -> TurnRecording {
        let scope = Scope::new(&self.writer, turn.tag, Some(turn.chat.clone()));
        let mut message = turn.message.as_deref().unwrap_or_default();
        if turn.quiet.is_some() {
            // A schedule's text follows a paragraph of Link's own.
            message = message
                .split_once("]\n\n")
                .map_or(message, |(_, text)| text);
        }
        scope.add(What::Began {
            turn: turn.id,
            asked_by: match turn.chat.kind() {
                _ if turn.is_unasked() => AskedBy::BackgroundTask,
                ChatKind::Schedule => AskedBy::Schedule,
                _ => AskedBy::Owner,
            },
            message: Clip::of(message, MAX_MESSAGE_BYTES),
            harness: turn.harness.clone().unwrap_or_default(),
        });
        let mut state = self.state.lock();
        state.outside.clear();
        state.turns.insert(turn.chat.clone(), scope);
        TurnRecording {
            recorder: self.clone(),
            chat: turn.chat.clone(),
        }
    }

    /// The chat's running turn, or else the entry for what runs outside any turn.
    pub fn scope(&self, chat: Option<&ChatKey>) -> Scope {
        let mut state = self.state.lock();
        if let Some(turn) = chat.and_then(|chat| state.turns.get(chat)) {
            return turn.clone();
        }
        let now = clock::now();
        (state.outside).retain(|_, it| now.duration_since(it.0.began) < LONGEST_STRETCH);
        let new = || Scope::new(&self.writer, TurnTag::random(), chat.cloned());
        let scope = state.outside.entry(chat.cloned()).or_insert_with(new);
        scope.clone()
    }

    /// The model has asked for a tool.
    pub fn tool_called(&self, scope: &Scope, call: Call<'_>) {
        let Some(number) = scope.next_tool_call() else {
            return scope.overflow();
        };
        scope.add(What::Called {
            number,
            name: Clip::of(call.name, MAX_NAME_BYTES),
            arguments: Clip::of(call.arguments, MAX_ARGUMENT_BYTES),
        });
        let (scope, fingerprint) = (scope.clone(), Fingerprint::of(call));
        let awaited = &mut self.state.lock().awaited;
        if awaited.len() == MAX_AWAITED {
            awaited.pop_front();
        }
        awaited.push_back(Awaited {
            scope,
            number,
            fingerprint,
        });
    }

    pub fn awaits_results(&self) -> bool {
        !self.state.lock().awaited.is_empty()
    }

    /// A request in `chat` holds a call's result. Only the first result counts, and only for a call
    /// that the model made, so a harness can neither invent a call nor rewrite its outcome.
    pub fn tool_returned(
        &self,
        chat: Option<&ChatKey>,
        call: Call<'_>,
        outcome: ToolOutcome,
        result: &str,
    ) {
        let (theirs, mut state) = (Fingerprint::of(call), self.state.lock());
        let running = chat.and_then(|chat| state.turns.get(chat));
        let ranked = state.awaited.iter().enumerate().filter_map(|(place, it)| {
            let id = theirs.id.is_some() && theirs.id == it.fingerprint.id;
            let arguments = theirs.arguments == it.fingerprint.arguments;
            let is_in_chat = it.scope.0.chat.as_ref() == chat;
            let is_in_turn = running.is_some_and(|turn| turn.is(&it.scope));
            let is_match = (id && arguments) || (is_in_chat && (id || arguments));
            is_match.then_some((!id, !is_in_turn, !is_in_chat, place))
        });
        let best = ranked.min();
        if let Some(awaited) = best.and_then(|(.., place)| state.awaited.remove(place)) {
            awaited.scope.add(What::Returned {
                number: awaited.number,
                outcome,
                result: Clip::of(result, MAX_RESULT_BYTES),
            });
        }
    }

    /// The proxy was asked for `host`.
    pub fn dialled(&self, host: &str, outcome: HostOutcome) {
        self.contact(Some(outcome), hash(host), |ambiguous| What::Dialled {
            host: Clip::of(host, MAX_NAME_BYTES),
            outcome,
            ambiguous,
        });
    }

    pub fn used_secret(&self, name: &str, host: &str) {
        self.contact(None, hash((name, host)), |ambiguous| What::UsedSecret {
            name: name.into(),
            host: Clip::of(host, MAX_NAME_BYTES),
            ambiguous,
        });
    }

    /// Blocks until all that was recorded so far can be read.
    pub fn flush(&self) {
        self.writer.flush();
    }

    fn contact(&self, kind: Option<HostOutcome>, key: u64, what: impl Fn(bool) -> What) {
        let suspects = self.suspects();
        for scope in &suspects {
            match scope.is_new_contact(kind, key) {
                Some(true) => scope.add(what(suspects.len() > 1)),
                Some(false) => {}
                None => scope.overflow(),
            }
        }
    }

    /// All chats share one sandbox, so the proxy cannot tell whose a connection is. It goes to the
    /// turns that are in a tool call, or else to all that are running.
    fn suspects(&self) -> Vec<Scope> {
        let state = self.state.lock();
        let is_in_tool = |turn: &Scope| state.awaited.iter().any(|it| it.scope.is(turn));
        let (busy, others): (Vec<_>, Vec<_>) = state.turns.values().cloned().partition(is_in_tool);
        drop(state);
        let running = [busy, others].into_iter().find(|it| !it.is_empty());
        running.unwrap_or_else(|| vec![self.scope(None)])
    }
}

impl Scope {
    fn new(writer: &Writer, tag: TurnTag, chat: Option<ChatKey>) -> Self {
        Self(Arc::new(OpenEntry {
            writer: writer.clone(),
            tag,
            chat,
            began: clock::now(),
            tally: Shared::default(),
        }))
    }

    /// A model call has ended.
    pub fn spent(&self, cost: Cost) {
        self.add(What::Spent(cost));
    }

    fn is(&self, other: &Self) -> bool {
        self.0.tag == other.0.tag
    }

    fn add(&self, what: What) {
        self.0.writer.write(Event {
            tag: self.0.tag,
            chat: self.0.chat.clone(),
            at: Timestamp::now(),
            what,
        });
    }

    /// `None` if there is no room for it.
    fn next_tool_call(&self) -> Option<u32> {
        let count = &mut self.0.tally.lock().tool_calls;
        *count = count.saturating_add(1);
        (*count <= MAX_TOOL_CALLS).then_some(*count)
    }

    /// `None` if it is new, and there is no room for it.
    fn is_new_contact(&self, kind: Option<HostOutcome>, key: u64) -> Option<bool> {
        let mut tally = self.0.tally.lock();
        let known = tally.contacts.entry(kind).or_default();
        (known.len() < MAX_HOSTS || known.contains(&key)).then(|| known.insert(key))
    }

    fn overflow(&self) {
        if !std::mem::replace(&mut self.0.tally.lock().has_overflowed, true) {
            self.add(What::Overflowed);
        }
    }
}

/// Dropping it ends the turn's entry, and blocks until that can be read.
pub struct TurnRecording {
    recorder: Recorder,
    chat: ChatKey,
}

impl Drop for TurnRecording {
    fn drop(&mut self) {
        let ended = self.recorder.state.lock().turns.remove(&self.chat);
        if let Some(scope) = ended {
            scope.add(What::Ended);
        }
        self.recorder.flush();
    }
}
