//! Showing a long turn's progress in a draft, which is taken away once the answer has been sent.
//! The answer never depends on a draft: it goes through the outbox as a message of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use lnk_agent::sync::unblock;
use lnk_agent::{ChatKey, Report};
use tokio::time::{Instant, timeout};

use crate::connection::{LiveConnection, Progress, Watched};
use crate::error::{Fault, Result};
use crate::message::ChatAddress;
use crate::messenger::Messenger;
use crate::services::ServiceExt;
use crate::text::Rich;

/// Answers wait meanwhile.
const REQUEST_TIME: Duration = Duration::from_secs(10);
/// A draft that is no message fades after 30 seconds.
const RENEW_EVERY: Duration = Duration::from_secs(20);
const DELETE_AGAIN_AFTER: Duration = Duration::from_secs(30);

pub struct Drafts<'a> {
    connection: &'a Arc<LiveConnection>,
    messenger: &'a dyn Messenger,
    /// By the ids of their turns.
    live: HashMap<i64, Draft>,
    /// The messages to delete, each with the earliest time for it.
    stale: Vec<(ChatKey, String, Instant)>,
    /// Until when the service has asked each chat for a pause.
    pauses: HashMap<ChatKey, Instant>,
}

struct Draft {
    chat: ChatKey,
    to: ChatAddress,
    /// Its id in the journal, if it is a message.
    message: Option<String>,
    text: Rich,
    times_shown: u32,
    last_shown: Instant,
    /// `None` once it is no longer kept up.
    due: Option<Instant>,
}

impl<'a> Drafts<'a> {
    /// Begins with the drafts that an earlier run has left.
    pub async fn open(connection: &'a Arc<LiveConnection>, messenger: &'a dyn Messenger) -> Self {
        let read = |it: &LiveConnection| it.journal.drafts(&it.service.to_string());
        let left = connection.on_disk(read).await.unwrap_or_default();
        let stale = left
            .into_iter()
            .map(|(chat, id)| (chat, id, Instant::now()));
        Self {
            connection,
            messenger,
            live: HashMap::new(),
            stale: stale.collect(),
            pauses: HashMap::new(),
        }
    }

    /// A rate limit that a draft has met holds for the chat's answers too.
    pub fn pause_in(&self, chat: &ChatKey) -> Option<Duration> {
        self.pauses
            .get(chat)?
            .checked_duration_since(Instant::now())
    }

    /// Deletes or shows at most one draft, in a chat whose messages are not `held`. Returns when
    /// there is next something to do.
    pub async fn step(&mut self, held: impl Fn(&ChatKey) -> bool) -> Option<Instant> {
        self.follow_turns();
        let is_free = |chat: &ChatKey| !held(chat) && !self.pauses.contains_key(chat);
        let stale = self.stale.iter().enumerate();
        let deletions = stale.filter(|(_, (chat, ..))| is_free(chat));
        let deletion = deletions.map(|(index, (.., due))| (*due, index)).min();
        let updates = self.live.iter().filter(|(_, draft)| is_free(&draft.chat));
        let update = updates
            .filter_map(|(turn, it)| Some((it.due?, *turn)))
            .min();
        let now = Instant::now();
        match (deletion, update) {
            (Some((due, index)), _) if due <= now => self.delete(index).await,
            (_, Some((due, turn))) if due <= now => self.update(turn).await,
            _ => {
                let dues = [deletion.map(|it| it.0), update.map(|it| it.0)];
                let pauses = self.pauses.values().copied();
                return dues.into_iter().flatten().chain(pauses).min();
            }
        }
        Some(now)
    }

    fn follow_turns(&mut self) {
        let (watched, now) = (self.connection.watched.lock(), Instant::now());
        self.pauses.retain(|_, until| *until > now);
        let ended = self.live.extract_if(|turn, _| !watched.contains_key(turn));
        self.stale
            .extend(ended.filter_map(|(_, draft)| Some((draft.chat, draft.message?, now))));
        let pace = self.connection.service.profile().pace;
        for (turn, Watched { chat, to, .. }) in watched.iter() {
            self.live.entry(*turn).or_insert_with(|| Draft {
                chat: chat.clone(),
                to: to.clone(),
                message: None,
                text: Rich::default(),
                times_shown: 0,
                last_shown: now,
                due: pace(to, 0).map(|wait| now + wait),
            });
        }
    }

    async fn update(&mut self, turn: i64) {
        let Some(mut draft) = self.live.remove(&turn) else {
            return;
        };
        let outcome = self.show(turn, &mut draft).await;
        // The limits hold for the bot as a whole, so the running turns share them.
        let (pace, sharers) = (self.connection.service.profile().pace, self.live.len() + 1);
        let wait = pace(&draft.to, draft.times_shown);
        draft.due = wait.map(|wait| Instant::now() + wait * sharers as u32);
        match outcome {
            Ok(()) => {}
            Err(Fault::RateLimit(wait)) => self.pause(&draft.chat, wait),
            // An edit can be repeated, but a new message may have arrived all the same.
            Err(Fault::Passing(_)) if draft.message.is_some() => {}
            Err(fault) => {
                let why = Report::from(fault).message;
                tracing::warn!("cannot show progress in {}: {why}", draft.chat);
                draft.due = None;
            }
        }
        self.live.insert(turn, draft);
    }

    async fn show(&self, turn: i64, draft: &mut Draft) -> Result<()> {
        let connection = self.connection;
        let view = (connection.watched.lock().get(&turn)).map(|it| Arc::clone(&it.view));
        let fits = connection.service.profile().fits;
        let Some(text) = unblock(move || Some(render(&view?()?, fits))).await else {
            return Ok(());
        };
        let is_fading = draft.message.is_none() && draft.last_shown.elapsed() >= RENEW_EVERY;
        if text == draft.text && !is_fading {
            return Ok(());
        }
        let before = draft.message.as_deref().and_then(|id| self.unscoped(id));
        let shown = in_time(self.messenger.show_draft(&draft.to, &text, before)).await?;
        (draft.text, draft.last_shown) = (text, Instant::now());
        draft.times_shown += 1;
        let shown = shown.map(|id| connection.scoped(&id));
        if let Some(message) = shown.filter(|id| Some(id) != draft.message.as_ref()) {
            let (chat, before) = (draft.chat.clone(), draft.message.replace(message.clone()));
            let note = move |it: &LiveConnection| {
                it.journal.add_draft(&chat, &message)?;
                before.map_or(Ok(()), |before| it.journal.remove_draft(&before))
            };
            connection.on_disk(note).await?;
        }
        Ok(())
    }

    async fn delete(&mut self, index: usize) {
        let (chat, message, _) = self.stale.swap_remove(index);
        let deleted = match (self.connection.address(&chat), self.unscoped(&message)) {
            (Some(to), Some(id)) => in_time(self.messenger.delete(&to, id)).await,
            _ => Ok(()),
        };
        let again = match deleted {
            Err(Fault::RateLimit(wait)) => {
                self.pause(&chat, wait);
                wait
            }
            Err(Fault::Passing(_)) => DELETE_AGAIN_AFTER,
            _ => {
                // Failing this, it is only deleted once more.
                let forget = move |it: &LiveConnection| it.journal.remove_draft(&message).ok();
                self.connection.on_disk(forget).await;
                return;
            }
        };
        self.stale.push((chat, message, Instant::now() + again));
    }

    fn pause(&mut self, chat: &ChatKey, wait: Duration) {
        self.pauses.insert(chat.clone(), Instant::now() + wait);
    }

    /// `None` for another bot's message.
    fn unscoped<'m>(&self, message: &'m str) -> Option<&'m str> {
        message.strip_prefix(&self.connection.scoped(""))
    }
}

async fn in_time<T>(request: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = timeout(REQUEST_TIME, request).await;
    outcome.unwrap_or_else(|_| Err(Fault::passing("the service did not answer")))
}

/// As much of the answer's end as fits in one message, above a line that marks it as unfinished.
fn render(progress: &Progress, fits: fn(&Rich) -> bool) -> Rich {
    let answer = Rich::from_markdown(&progress.answer);
    let mut room = answer.text.len().min(4000);
    loop {
        let mut draft = answer.tail(room);
        let gap = if draft.text.is_empty() { "" } else { "\n\n" };
        draft.text += &format!("{gap}⏳ {}", progress.activity);
        if room == 0 || fits(&draft) {
            return draft;
        }
        room = room * 3 / 4;
    }
}
