//! The messages that show a turn's progress, which a reader knows by their hourglass.

use std::time::{Duration, Instant};

use super::{Board, Place, Sent, Trouble};

/// No service takes more than one change of a message a second.
const FASTEST: Duration = Duration::from_secs(1);

#[derive(Debug, Clone)]
pub struct Draft {
    /// Its index among the notes. `None` for one of Telegram's that is no message.
    pub note: Option<usize>,
    pub place: Place,
    /// Each text that it has had.
    pub texts: Vec<String>,
    pub is_gone: bool,
    changed: Instant,
}

impl Draft {
    pub(super) fn new(note: Option<usize>, sent: Sent) -> Self {
        Self {
            note,
            place: sent.place,
            texts: vec![sent.text],
            is_gone: false,
            changed: Instant::now(),
        }
    }
}

impl Board {
    /// Gives a draft a new text. One that is no message begins if there is none.
    pub(super) fn revise(&self, note: Option<usize>, sent: Sent) -> Trouble {
        let mut state = self.lock();
        let trouble = state.meet(&sent);
        if trouble != Trouble::None {
            return trouble;
        }
        let mut drafts = state.drafts.iter_mut();
        let offence = match drafts.find(|draft| draft.note == note && !draft.is_gone) {
            Some(draft) => {
                let before = std::mem::replace(&mut draft.changed, Instant::now());
                draft.texts.push(sent.text);
                (before.elapsed() < FASTEST).then_some("changed a draft too often")
            }
            None if note.is_some() => Some("edited a message that is no draft"),
            None => {
                state.drafts.push(Draft::new(None, sent));
                None
            }
        };
        state.offences.extend(offence.map(String::from));
        trouble
    }

    /// Returns whether the message was still there.
    pub(super) fn delete(&self, note: Option<usize>) -> bool {
        let mut state = self.lock();
        let mut drafts = state.drafts.iter_mut();
        match drafts.find(|draft| note.is_some() && draft.note == note) {
            Some(draft) => !std::mem::replace(&mut draft.is_gone, true),
            None => {
                state
                    .offences
                    .push("deleted a message that is no draft".into());
                false
            }
        }
    }
}
