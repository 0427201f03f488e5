//! What each session does beside its answers: tasks that outlast a turn, and the news of them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use link_plugin::background::{StopTask, TaskChange};
use link_plugin::setup::Terms;
use lnk_agent::ChatKey;
use lnk_agent::config::Service;
use lnk_agent::journal::TurnTag;
use lnk_agent::sync::Shared;
use lnk_agent::text::excerpt;
use lnk_models::relay::Delegations;
use serde_json::Value;
use tokio::sync::{Notify, mpsc};

use super::link_call::LinkCall;
use super::news::{News, Origin, Task};

const MAX_TASKS: usize = 100;
const MAX_NAME_CHARS: usize = 120;
const MAX_ID_BYTES: usize = 400;
/// More news than this, waiting at once, is a flood.
const MAX_QUEUED: usize = 64;
const MAX_NEWS_BYTES: usize = 256 << 10;

struct Session {
    /// Its latest turn.
    turn: Origin,
    /// The turn that began its tasks, which their news follows.
    origin: Origin,
    terms: Terms,
    is_in_turn: bool,
    /// Its latest turn when the owner stopped its work, until a later turn begins a task or finds none.
    stopped_at: Option<TurnTag>,
    /// The names of its tasks, by id.
    tasks: BTreeMap<String, String>,
    /// The ids of those that its latest turn began.
    new_tasks: HashSet<String>,
    /// The running tool calls that mention the `link` command, by id.
    link_calls: HashMap<String, LinkCall>,
}

pub struct Background {
    /// Notified when a task begins or ends.
    pub changed: Notify,
    sessions: Shared<HashMap<String, Session>>,
    delegations: Delegations,
    last_active: Shared<Instant>,
    news: mpsc::Sender<(Origin, News)>,
    unread: Shared<Option<mpsc::Receiver<(Origin, News)>>>,
}

/// A session's turn, until this is dropped.
pub struct InTurn<'a>(&'a Background, String);

impl InTurn<'_> {
    /// Where what the session says after this turn is to go.
    pub fn origin(&self) -> Option<Origin> {
        let sessions = self.0.sessions.lock();
        let session = sessions.get(&self.1)?;
        Some(
            if session.tasks.is_empty() {
                &session.turn
            } else {
                &session.origin
            }
            .clone(),
        )
    }

    pub fn has_tasks(&self) -> bool {
        let sessions = self.0.sessions.lock();
        sessions.get(&self.1).is_some_and(|it| !it.tasks.is_empty())
    }

    /// Whether a task that this turn began is running.
    pub fn has_new_tasks(&self) -> bool {
        let sessions = self.0.sessions.lock();
        sessions
            .get(&self.1)
            .is_some_and(|it| !it.new_tasks.is_empty())
    }
}

impl Drop for InTurn<'_> {
    fn drop(&mut self) {
        if let Some(session) = self.0.sessions.lock().get_mut(&self.1) {
            session.is_in_turn = false;
            session.link_calls.clear();
        }
    }
}

impl Background {
    pub fn new(delegations: Delegations) -> Self {
        let (news, unread) = mpsc::channel(MAX_QUEUED);
        Self {
            changed: Notify::new(),
            sessions: Shared::default(),
            last_active: Shared::new(Instant::now()),
            unread: Shared::new(Some(unread)),
            delegations,
            news,
        }
    }

    /// The news, for the first who asks.
    pub fn take_news(&self) -> Option<mpsc::Receiver<(Origin, News)>> {
        self.unread.lock().take()
    }

    pub(super) fn begin_turn(&self, id: String, origin: Origin, terms: Terms) -> InTurn<'_> {
        let mut sessions = self.sessions.lock();
        let working = sessions.remove(&id).filter(|old| !old.tasks.is_empty());
        let stopped_at = working.as_ref().and_then(|old| old.stopped_at);
        let (earlier, tasks) = working.map(|old| (old.origin, old.tasks)).unzip();
        // Those of the chat's earlier threads.
        sessions.retain(|_, old| old.origin.chat != origin.chat || !old.tasks.is_empty());
        let session = Session {
            origin: earlier.unwrap_or_else(|| origin.clone()),
            turn: origin,
            terms,
            is_in_turn: true,
            stopped_at,
            tasks: tasks.unwrap_or_default(),
            new_tasks: HashSet::new(),
            link_calls: HashMap::new(),
        };
        sessions.insert(id.clone(), session);
        InTurn(self, id)
    }

    /// Takes note of a `session/update`.
    pub(super) fn observe(&self, id: &str, update: &Value) {
        let mut sessions = self.sessions.lock();
        let Some(session) = sessions.get_mut(id) else {
            return;
        };
        match (update["sessionUpdate"].as_str(), TaskChange::of(update)) {
            (_, Some(change)) => {
                self.apply(session, &change);
                let chat = session.origin.chat.clone();
                if !(sessions.values()).any(|it| it.origin.chat == chat && !it.tasks.is_empty()) {
                    self.delegations.end(&chat);
                }
                self.changed.notify_one();
            }
            (Some("tool_call" | "tool_call_update"), _) => {
                let input = &update["rawInput"];
                self.delegations.note_tool_input(session.turn.tag, input);
                session.note_tool_call(update);
            }
            (Some("agent_message_chunk"), _) => {}
            _ => return,
        }
        *self.last_active.lock() = Instant::now();
    }

    /// Takes a notification whose `text` is news.
    pub(super) fn receive(&self, params: &Value, kind: fn(String) -> News) {
        let (id, text) = (params["sessionId"].as_str(), params["text"].as_str());
        if let (Some(session), Some(text)) =
            (self.sessions.lock().get(id.unwrap_or_default()), text)
        {
            let (kept, rest) = text.split_at(text.floor_char_boundary(MAX_NEWS_BYTES));
            let cut = if rest.is_empty() {
                ""
            } else {
                " [cut by Link]"
            };
            self.tell(session, kind(format!("{kept}{cut}")));
        }
    }

    /// The tasks that were begun in `chat` or report there, or else all.
    pub fn tasks(&self, chat: Option<&ChatKey>) -> Vec<Task> {
        let mut tasks = Vec::new();
        for Session {
            origin,
            tasks: names,
            ..
        } in self.sessions.lock().values()
        {
            if chat.is_none_or(|chat| origin.concerns(chat)) {
                tasks.extend(names.values().map(|name| Task {
                    chat: origin.destination().clone(),
                    name: name.clone(),
                }));
            }
        }
        tasks
    }

    /// The chats that began the running tasks.
    pub fn working_chats(&self) -> Vec<ChatKey> {
        let sessions = self.sessions.lock();
        let working = sessions.values().filter(|it| !it.tasks.is_empty());
        working.map(|it| it.origin.chat.clone()).collect()
    }

    /// Whether no task is running, and none has been heard of for `span`.
    pub(super) fn is_idle(&self, span: Duration) -> bool {
        self.last_active.lock().elapsed() >= span && self.tasks(None).is_empty()
    }

    /// Whether the chat's turn is in a tool call that mentions `call`.
    pub fn is_calling_link(&self, chat: &ChatKey, call: LinkCall) -> bool {
        let sessions = self.sessions.lock();
        (sessions.values())
            .any(|it| it.origin.chat == *chat && it.link_calls.values().any(|seen| *seen >= call))
    }

    /// Whether the owner has stopped the work of the session that `origin` is from.
    pub fn is_stopped(&self, origin: &Origin) -> bool {
        let sessions = self.sessions.lock();
        (sessions.values())
            .any(|it| it.stopped_at.is_some() && [it.origin.tag, it.turn.tag].contains(&origin.tag))
    }

    /// Stops listening to the chat's tasks and paying for them, and returns the requests that end them.
    pub(super) fn stop(&self, chat: &ChatKey) -> Vec<StopTask> {
        let mut requests = Vec::new();
        for (id, session) in self.sessions.lock().iter_mut() {
            if session.origin.concerns(chat)
                && (session.origin.chat == *chat || !session.tasks.is_empty())
            {
                session.stopped_at = Some(session.turn.tag);
                self.delegations.cut(&session.origin.chat);
                requests.extend(session.tasks.keys().map(|task| StopTask {
                    session_id: id.clone(),
                    async_task_id: task.clone(),
                }));
            }
        }
        requests
    }

    fn apply(&self, session: &mut Session, change: &TaskChange<'_>) {
        match *change {
            TaskChange::Began { id, name } => {
                if session.tasks.len() < MAX_TASKS && id.len() <= MAX_ID_BYTES {
                    let name = excerpt(name, MAX_NAME_CHARS);
                    session.begin_task(id, name);
                    (self.delegations).begin(&session.turn.chat, session.turn.tag);
                }
            }
            TaskChange::Ended { id, was_stopped } => {
                session.new_tasks.remove(id);
                // In a turn, the model sees to it.
                match session.tasks.remove(id).filter(|_| !session.is_in_turn) {
                    Some(name) if was_stopped => self.tell(session, News::CutOff(name)),
                    Some(name) if session.terms.wake_for_tasks => {
                        let text = format!("A background task has ended: {name}");
                        self.tell(session, News::Wake(text));
                    }
                    _ => {}
                }
            }
        }
    }

    fn tell(&self, session: &Session, news: News) {
        *self.last_active.lock() = Instant::now();
        if session.stopped_at.is_none()
            && self.news.try_send((session.origin.clone(), news)).is_err()
        {
            tracing::warn!("dropped news of background work, which came too fast");
        }
    }
}

impl Session {
    fn begin_task(&mut self, id: &str, name: String) {
        if self.is_in_turn && self.tasks.is_empty() {
            self.origin = self.turn.clone();
        } else if self.is_in_turn && self.origin.reply_to != self.turn.reply_to {
            // News does not say which task it is about, and must not reach the other's readers.
            let chat = &self.origin.chat;
            self.origin.reply_to = Service::of(chat).map(|_| chat.clone());
        }
        if self.tasks.insert(id.into(), name).is_none() && self.is_in_turn {
            self.new_tasks.insert(id.into());
            // A turn that is itself being stopped cannot undo the stop.
            self.stopped_at = self.stopped_at.filter(|tag| *tag == self.turn.tag);
        }
    }

    fn note_tool_call(&mut self, update: &Value) {
        let id = excerpt(
            update["toolCallId"].as_str().unwrap_or_default(),
            MAX_ID_BYTES,
        );
        if matches!(update["status"].as_str(), Some("completed" | "failed")) {
            self.link_calls.remove(&id);
        } else if self.is_in_turn
            && self.link_calls.len() < MAX_TASKS
            && let Some(call) = LinkCall::mentioned_in(&update["title"])
                .max(LinkCall::mentioned_in(&update["rawInput"]))
        {
            let seen = self.link_calls.entry(id).or_insert(call);
            *seen = call.max(*seen);
        }
    }
}
