//! Tying a model call to the turn that made it, and what the relay saw of that turn.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use regex::Regex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Prompt;
use crate::journal::TurnTag;
use crate::report::Report;
use crate::sync::Shared;

static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\n{0,2}\[lnk turn ([0-9a-f]{12})\]").expect("the pattern is valid")
});

/// A prompt's text, marked with its turn.
pub fn mark(text: &str, tag: TurnTag) -> String {
    format!("{text}\n\n[lnk turn {tag}]")
}

/// Takes the markers out of `text`, which the model has no use for, and returns their tags.
pub fn unmark(text: &mut String) -> Vec<TurnTag> {
    let tags = Vec::from_iter(
        MARKER
            .captures_iter(text)
            .filter_map(|found| found[1].parse().ok()),
    );
    let unmarked = MARKER.replace_all(text, "");
    // An API may refuse an empty text part.
    if !tags.is_empty() && !unmarked.trim().is_empty() {
        *text = unmarked.into_owned();
    }
    tags
}

/// Why a model call failed.
#[derive(Debug, Clone)]
pub struct Failure {
    pub report: Report,
    /// The harness was told the real reason, and may put it right and call again.
    pub recoverable: bool,
}

#[derive(Default)]
struct Seen {
    prompt: Option<Prompt>,
    failure: Option<Failure>,
}

/// One running turn, as the relay sees it.
#[derive(Default)]
pub struct Witness {
    /// What the user wrote, for `echo` to repeat.
    pub message: String,
    is_unmarked: bool,
    /// Cancelled when the turn is cut short, which ends its calls.
    pub cut: CancellationToken,
    /// Notified whenever the model sends something.
    pub alive: Notify,
    /// As it was at the turn's first call.
    pub contract: OnceLock<Result<Option<String>, Report>>,
    calls: AtomicU32,
    seen: Shared<Seen>,
}

impl Witness {
    /// Notes a call, and returns whether it is the turn's own work. A side call, for a title or a
    /// summary, comes without the turn's tools, and its failure is not the turn's.
    pub fn note_call(&self, has_tools: bool, prompt: impl FnOnce() -> Prompt) -> bool {
        let mut seen = self.seen.lock();
        match &seen.prompt {
            Some(first) if has_tools != first.tools.is_empty() => true,
            Some(_) if !has_tools => false,
            _ => {
                *seen = Seen {
                    prompt: Some(prompt()),
                    failure: None,
                };
                true
            }
        }
    }

    /// Returns how many calls the turn has asked for, side calls and this one included.
    pub fn count_call(&self) -> u32 {
        self.calls.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn set_failure(&self, failure: Option<Failure>) {
        self.seen.lock().failure = failure;
    }

    /// How the turn's last call failed, if it did.
    pub fn failure(&self) -> Option<Failure> {
        self.seen.lock().failure.clone()
    }

    /// What the turn's first call told the model.
    pub fn prompt(&self) -> Option<Prompt> {
        self.seen.lock().prompt.clone()
    }
}

/// The turns that are running.
#[derive(Default, Clone)]
pub struct Witnesses(Arc<Shared<HashMap<TurnTag, Arc<Witness>>>>);

impl Witnesses {
    pub fn begin(&self, tag: TurnTag, message: &str, is_unmarked: bool) -> Watching {
        let witness = Arc::new(Witness {
            message: message.into(),
            is_unmarked,
            ..Witness::default()
        });
        self.0.lock().insert(tag, Arc::clone(&witness));
        Watching {
            all: self.clone(),
            tag,
            witness,
        }
    }

    /// The running turns whose prompt could carry no marker.
    pub fn unmarked(&self) -> Vec<(TurnTag, Arc<Witness>)> {
        let all = self.0.lock();
        all.iter()
            .filter(|(_, turn)| turn.is_unmarked)
            .map(|(tag, turn)| (*tag, Arc::clone(turn)))
            .collect()
    }

    pub fn has_any(&self) -> bool {
        !self.0.lock().is_empty()
    }

    pub fn get(&self, tag: TurnTag) -> Option<Arc<Witness>> {
        self.0.lock().get(&tag).cloned()
    }
}

/// Keeps a turn among the running ones until it is dropped.
pub struct Watching {
    all: Witnesses,
    tag: TurnTag,
    witness: Arc<Witness>,
}

impl std::ops::Deref for Watching {
    type Target = Witness;

    fn deref(&self) -> &Witness {
        &self.witness
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        self.all.0.lock().remove(&self.tag);
    }
}
