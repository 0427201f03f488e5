//! What the agent remembers, as its folder holds it: Link's notes, and a copy of each harness's own.

mod change;
mod edit;
mod history;
mod legacy;
mod listing;
mod mirror;
mod notes;

use std::collections::{BTreeSet, HashSet};
use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use link_plugin::asp::{Correction, Document};
use link_plugin::carry::NOTES;
use link_plugin::{files, markdown};
use serde::de::DeserializeOwned;

pub use self::change::{Change, FileChange};
pub use self::edit::Edit;
pub use self::history::History;
use self::listing::Listing;
pub use self::mirror::{Base, Mirror};
pub use self::notes::{notes, place};
use crate::Agent;
use crate::database::DatabaseError;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum MemoryError {
    #[error("the text is empty")]
    #[diagnostic(code(invalid))]
    Empty,
    #[error("{0:?} is only a list or heading marker, which is not part of an entry's text")]
    #[diagnostic(code(invalid), help("give some words of the entry"))]
    OnlyMarker(String),
    #[error("no entry contains {0:?}")]
    #[diagnostic(code(not_found), help("`lnk agent memory list` shows them all"))]
    NoMatch(String),
    #[error("{1} entries contain {0:?}")]
    #[diagnostic(code(invalid), help("give more of the words of the one that you mean"))]
    Ambiguous(String, usize),
    #[error("{0} would be larger than the limit of 8 MiB")]
    #[diagnostic(code(limit_reached))]
    TooLarge(String),
    #[error("the history does not go back to before change {0}")]
    #[diagnostic(code(not_found))]
    NothingBefore(i64),
    #[error("there is no change {0} in the history")]
    #[diagnostic(code(not_found), help("`lnk agent memory log` shows the changes"))]
    NoSuchChange(i64),
    #[error(transparent)]
    #[diagnostic(transparent)]
    History(#[from] DatabaseError),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

/// The right to change an agent's memory and persona, which one task of one process has at a time.
pub struct Memory<'a> {
    pub agent: &'a Agent,
    pub history: History<'a>,
    _lock: File,
}

impl<'a> Memory<'a> {
    /// Waits for its turn, and first notes whatever the user has edited since.
    pub async fn open(agent: &'a Agent) -> Result<Self, MemoryError> {
        agent.make_folders()?;
        let lock = File::create(agent.private().join("memory.lock"))?;
        while let Err(error) = lock.try_lock() {
            match error {
                TryLockError::WouldBlock => tokio::time::sleep(Duration::from_millis(5)).await,
                TryLockError::Error(error) => return Err(error.into()),
            }
        }
        // The agent may have been deleted while this waited.
        agent.make_folders()?;
        let memory = Self {
            agent,
            history: History::open(agent)?,
            _lock: lock,
        };
        memory.catch_up()?;
        Ok(memory)
    }

    /// Records the user's edits, and lets its last good text stand in for a file that cannot be read.
    fn catch_up(&self) -> Result<(), MemoryError> {
        let cause = match legacy::migrate_folder(self.agent)? {
            true => "withheld notes moved to Withheld/",
            false => "edited in the agent's folder",
        };
        let (before, now) = (
            self.agent.unreadable()?,
            self.history.capture(cause)?.unreadable,
        );
        for (name, cause) in now.iter().filter(|it| before.get(it.0) != Some(it.1)) {
            self.agent
                .mark_unreadable(name, cause, self.history.last_good(name)?)?;
        }
        let is_blocked = |name: &str| {
            let mut above = Path::new(name).ancestors().filter_map(Path::to_str);
            above.any(|path| now.contains_key(path))
        };
        let mended = Vec::from_iter(before.keys().filter(|name| !is_blocked(name)));
        if mended.is_empty() {
            return Ok(());
        }
        mended
            .iter()
            .try_for_each(|name| self.agent.mark_readable(name))?;
        self.history
            .record("changed while the file could not be read")
    }

    /// Returns whether the note is new.
    pub fn add(&self, text: &str) -> Result<bool, MemoryError> {
        if text.trim().is_empty() {
            return Err(MemoryError::Empty);
        }
        let (notes, item) = (self.agent.text(NOTES)?, markdown::item(text));
        let known: HashSet<_> = markdown::entries(&notes).into_iter().collect();
        if markdown::entries(&item)
            .iter()
            .all(|entry| known.contains(entry))
        {
            return Ok(false);
        }
        self.agent
            .set_text(NOTES, &markdown::append(notes, &item))?;
        self.history.record("memory add")?;
        Ok(true)
    }

    /// Removes from the other sources what the agent, on `harness`, took out of their notes. The
    /// harness reports that until its next import, but it counts only once.
    pub fn strike(&self, harness: &str, corrections: &[Correction]) -> io::Result<()> {
        let record = Mirror::of(self.agent, harness)
            .records()
            .join("struck.json");
        if corrections.is_empty() {
            return files::remove(&record);
        }
        let done: Vec<Correction> = read_record(&record)?;
        for note in notes(self.agent)?
            .iter()
            .filter(|note| note.source != harness)
        {
            let new = corrections
                .iter()
                .filter(|correction| !done.contains(correction));
            self.rewrite(
                note,
                &new.fold(note.text.clone(), |text, it| {
                    markdown::subtract(&it.given, &text, &it.now)
                }),
            )?;
        }
        self.agent.write(&record, serde_json::to_vec(corrections)?)
    }

    fn rewrite(&self, note: &Document, text: &str) -> io::Result<()> {
        if text != note.text {
            self.agent.set_text(&place(note), text)?;
        }
        Ok(())
    }

    /// Lets the model see a note that a harness withheld, if it is still what the owner reviewed.
    pub fn release(&self, reviewed: &Document) -> Result<(), MemoryError> {
        Mirror::of(self.agent, &reviewed.source).release(reviewed)?;
        self.history.record("memory review")
    }
}

/// A value that differs once the agent's memory or persona, or one of the `other` files, has
/// changed. It reads none of them; see [`files::revision`].
pub fn revision(agent: &Agent, other: Vec<PathBuf>) -> Option<String> {
    revision_of(agent, |_| true, other)
}

/// Like [`revision`], but without the copies of `harness`'s own notes.
pub fn revision_without(agent: &Agent, harness: &str, other: Vec<PathBuf>) -> Option<String> {
    revision_of(
        agent,
        |name| listing::source_of(name) != Some(harness),
        other,
    )
}

fn revision_of(
    agent: &Agent,
    counts: impl Fn(&String) -> bool,
    other: Vec<PathBuf>,
) -> Option<String> {
    let Listing { files, obstacles } = Listing::of(agent).ok()?;
    let names = files
        .into_iter()
        .chain(obstacles.into_keys())
        .filter(counts);
    let paths = names.map(|name| agent.folder().join(name));
    files::revision(paths.chain(other).chain([agent.unreadable_records()]))
}

/// What the owner should mend, one line each.
pub fn problems(agent: &Agent) -> io::Result<Vec<String>> {
    let causes = BTreeSet::from_iter(agent.unreadable()?.into_values());
    let line = |cause| format!("{cause} (the agent keeps what it last read there, if anything)");
    Ok(causes.into_iter().map(line).collect())
}

/// One of Link's records that it can do without, and so begins again if it is damaged.
pub fn read_record<T: DeserializeOwned + Default>(path: &Path) -> io::Result<T> {
    match files::read_json(path) {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            tracing::warn!("{error}; it is begun again");
            Ok(T::default())
        }
        read => read,
    }
}
