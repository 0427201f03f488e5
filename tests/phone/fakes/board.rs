//! What has been said on a fake service, and how a test wants it to behave.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Who {
    #[default]
    Owner,
    Stranger,
    Bot,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Place {
    /// The direct chat of whoever writes. The bot can write only to the owner's.
    #[default]
    Direct,
    Group,
    /// A thread or topic in that group.
    Thread,
}

/// A message on the service.
#[derive(Debug, Clone, Default)]
pub struct Note {
    pub from: Who,
    pub place: Place,
    pub text: String,
    pub mentions_bot: bool,
    /// Whose words these are, if the sender only passes them on.
    pub forwarded_from: Option<&'static str>,
    pub file: Option<(String, Vec<u8>)>,
    /// When it was posted, which no two share.
    pub micros: u64,
}

impl Note {
    pub fn new(text: &str) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }
}

/// A message from the bot.
#[derive(Debug, Clone, Default)]
pub struct Sent {
    pub place: Place,
    /// As it was sent, with the service's marks if it has any.
    pub text: String,
    /// For a service that takes styles beside the text: each one's name, and the text in it.
    pub styles: Vec<(String, String)>,
    pub file: Option<(String, Vec<u8>)>,
    /// What the service would do on getting it.
    pub pings: bool,
    pub previews: bool,
}

/// What happens to one attempt to send.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trouble {
    /// Lets it through, for a later one to go wrong.
    None,
    /// Asks for a pause of one second.
    RateLimit,
    Outage,
    Rejection,
    /// Takes the message, but the answer is lost.
    LostAnswer,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Quirk {
    #[default]
    None,
    /// Drops every connection, and takes no new one.
    Down,
    /// No longer knows the token.
    Revoked,
    /// One socket stays open, and never again reads or writes.
    Silent,
    /// One socket is asked to make way for another.
    Refresh,
    /// Another program polls the bot.
    Rival,
    /// Sends each event again, as if it had not been acknowledged.
    Repeats,
    /// Closes each socket that tries to resume.
    NoResume,
    /// Closes each socket that identifies, with this code.
    Closes(u16),
    FewIdentifiesLeft,
}

#[derive(Default)]
pub struct State {
    pub notes: Vec<Note>,
    pub sent: Vec<Sent>,
    pub typing: Vec<Place>,
    pub troubles: VecDeque<Trouble>,
    pub quirk: Quirk,
    /// Each attempt to get messages: `poll`, `socket`, `identify` or `resume`.
    pub attempts: Vec<(&'static str, Instant)>,
    /// What the bot did that the service's documentation forbids.
    pub offences: Vec<String>,
    /// How many notes a poll's offset has passed.
    pub acknowledged: usize,
    /// How many events the latest socket still waits to have acknowledged.
    pub unacknowledged: usize,
    /// Where the service says that its files and its gateway are.
    pub origin: String,
    paused_until: Option<Instant>,
}

#[derive(Default)]
pub struct Board {
    state: Mutex<State>,
    changed: watch::Sender<()>,
}

impl Board {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn post(&self, note: Note) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64;
        let mut state = self.lock();
        let micros = now.max(state.notes.last().map_or(0, |last| last.micros + 1));
        state.notes.push(Note { micros, ..note });
        self.changed.send_replace(());
    }

    pub fn behave(&self, quirk: Quirk) {
        self.lock().quirk = quirk;
        self.changed.send_replace(());
    }

    pub fn will(&self, troubles: impl IntoIterator<Item = Trouble>) {
        self.lock().troubles.extend(troubles);
    }

    pub fn attempts(&self, kind: &str) -> Vec<Instant> {
        self.lock()
            .attempts
            .iter()
            .filter(|(made, _)| *made == kind)
            .map(|(_, at)| *at)
            .collect()
    }

    pub(super) fn attempt(&self, kind: &'static str) {
        self.lock().attempts.push((kind, Instant::now()));
        self.changed.send_replace(());
    }

    pub(super) fn quirk(&self) -> Quirk {
        self.lock().quirk
    }

    /// Whether the quirk was `quirk`, which is then over.
    pub(super) fn take(&self, quirk: Quirk) -> bool {
        let mut state = self.lock();
        state.quirk == quirk && std::mem::take(&mut state.quirk) == quirk
    }

    pub(super) fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// The notes from that index on, each with its own.
    pub(super) fn notes(&self, from: usize) -> Vec<(usize, Note)> {
        self.lock()
            .notes
            .iter()
            .enumerate()
            .skip(from)
            .map(|(index, note)| (index, note.clone()))
            .collect()
    }

    pub(super) fn file(&self, index: &str) -> Option<Vec<u8>> {
        Some(
            self.lock()
                .notes
                .get(index.parse::<usize>().ok()?)?
                .file
                .clone()?
                .1,
        )
    }

    pub(super) fn offend(&self, offence: impl Into<String>) {
        self.lock().offences.push(offence.into());
    }

    /// Takes a message from the bot, unless it is to meet trouble.
    pub(super) fn accept(&self, sent: Sent) -> Trouble {
        let mut state = self.lock();
        if state
            .paused_until
            .is_some_and(|until| Instant::now() < until)
        {
            state.offences.push("sent during a rate limit".into());
        }
        let trouble = state.troubles.pop_front().unwrap_or(Trouble::None);
        match trouble {
            Trouble::RateLimit => {
                state.paused_until = Some(Instant::now() + Duration::from_secs(1))
            }
            Trouble::Outage | Trouble::Rejection => {}
            Trouble::None | Trouble::LostAnswer => {
                let echo = Note {
                    from: Who::Bot,
                    place: sent.place,
                    ..Note::new(&sent.text)
                };
                state.sent.push(sent);
                drop(state);
                self.post(echo);
            }
        }
        trouble
    }
}

/// The part of `text` that UTF-16 units mark, if they mark one.
pub(super) fn units(text: &str, start: usize, length: usize) -> Option<String> {
    let all = Vec::from_iter(text.encode_utf16());
    String::from_utf16(
        all.get(start..start + length)
            .filter(|part| !part.is_empty())?,
    )
    .ok()
}
