//! What has been said on a fake service, and how a test wants it to behave.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;

use super::{Draft, Note, Place, Sent, Who};
use crate::support::provider::png;

const HOURGLASS: char = '⏳';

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
    /// Takes text, but no file.
    NoFiles,
    /// Takes files, but no voice note.
    NoVoiceNotes,
    /// Sends the bot's messages to a webhook, until that is deleted.
    Webhook,
    /// Does not show the owner's number.
    HiddenNumber,
    /// Does not trust the owner's new key.
    NewSafetyNumber,
    /// Is linked to the owner's own account, whose phone tells it of each message that it sends.
    OwnAccount,
}

#[derive(Default)]
pub struct State {
    pub notes: Vec<Note>,
    pub sent: Vec<Sent>,
    pub drafts: Vec<Draft>,
    pub typing: Vec<Place>,
    pub menu: Vec<String>,
    /// The notes whose buttons the bot has taken away.
    pub cleared: Vec<usize>,
    pub troubles: VecDeque<Trouble>,
    pub draft_troubles: VecDeque<Trouble>,
    pub quirk: Quirk,
    /// Each attempt to get messages: `poll`, `socket`, `identify` or `resume`; and each `exit`
    /// of `signal-cli` by itself.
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

impl State {
    /// What happens to an attempt to send this.
    pub(super) fn meet(&mut self, sent: &Sent) -> Trouble {
        if self
            .paused_until
            .is_some_and(|until| Instant::now() < until)
        {
            self.offences.push("sent during a rate limit".into());
        }
        let troubles = if !sent.text.contains(HOURGLASS) {
            &mut self.troubles
        } else if sent.pings || sent.previews {
            self.offences.push("a draft pings or has a preview".into());
            return Trouble::Rejection;
        } else {
            &mut self.draft_troubles
        };
        let trouble = troubles.pop_front().unwrap_or(Trouble::None);
        if trouble == Trouble::RateLimit {
            self.paused_until = Some(Instant::now() + Duration::from_secs(1));
        }
        trouble
    }

    fn add(&mut self, note: Note) -> usize {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64;
        let micros = now.max(self.notes.last().map_or(0, |last| last.micros + 1));
        self.notes.push(Note { micros, ..note });
        self.notes.len() - 1
    }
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

    /// Returns its index.
    pub fn post(&self, note: Note) -> usize {
        self.post_all([note])
    }

    /// All at one moment. Returns the index of the last.
    pub fn post_all(&self, notes: impl IntoIterator<Item = Note>) -> usize {
        let mut state = self.lock();
        let last = notes.into_iter().map(|note| state.add(note)).max();
        self.changed.send_replace(());
        last.unwrap()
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

    pub(super) fn note(&self, index: usize) -> Note {
        self.lock().notes[index].clone()
    }

    /// The index of the note that a service's own id names.
    pub(super) fn find(&self, is_it: impl Fn(usize, &Note) -> bool) -> Option<usize> {
        let state = self.lock();
        (0..state.notes.len()).find(|index| is_it(*index, &state.notes[*index]))
    }

    /// The file `sample` is always there: a picture, which Link needs no program to read.
    pub(super) fn file(&self, id: &str) -> Option<Vec<u8>> {
        if id.starts_with("sample") {
            return Some(png(8, 8));
        }
        let (index, number) = id.split_once('-')?;
        let state = self.lock();
        let note = state.notes.get(index.parse::<usize>().ok()?)?;
        let mut files = note.file.iter().chain(&note.more_files);
        Some(files.nth(number.parse().ok()?)?.1.clone())
    }

    pub(super) fn offend(&self, offence: impl Into<String>) {
        self.lock().offences.push(offence.into());
    }

    /// Takes a message from the bot, unless it is to meet trouble. Also returns its note's index.
    pub(super) fn accept(&self, sent: Sent) -> (Trouble, usize) {
        let mut state = self.lock();
        let trouble = state.meet(&sent);
        if !matches!(trouble, Trouble::None | Trouble::LostAnswer) {
            return (trouble, 0);
        }
        let note = state.add(Note {
            from: Who::Bot,
            place: sent.place,
            ..Note::new(&sent.text)
        });
        if sent.text.contains(HOURGLASS) {
            state.drafts.push(Draft::new(Some(note), sent));
        } else {
            // A message takes the place of a draft that is no message.
            let faded = |draft: &&mut Draft| draft.note.is_none() && draft.place == sent.place;
            let drafts = state.drafts.iter_mut().filter(faded);
            drafts.for_each(|draft| draft.is_gone = true);
            state.sent.push(Sent { note, ..sent });
        }
        self.changed.send_replace(());
        (trouble, note)
    }
}

/// Whether a file is a PNG or Ogg Opus, as a service would find on opening it.
pub(super) fn kind_of(bytes: &[u8]) -> Option<&'static str> {
    let is_opus = bytes.starts_with(b"OggS") && bytes.get(28..36) == Some(b"OpusHead");
    let picture = bytes.starts_with(b"\x89PNG").then_some("picture");
    picture.or(is_opus.then_some("voice"))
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
