//! What the agent remembers, as its folder holds it: Link's notes, and a copy of each harness's own.

mod history;
mod mirror;

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use link_plugin::asp::{Correction, Document, Kind};
use link_plugin::{files, markdown};

pub use self::history::{Change, History};
pub use self::mirror::{Base, Mirror};
use crate::agent::Agent;

const MAX_DEPTH: usize = 17;
const NOTES: &str = "Memory/notes.md";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum MemoryError {
    #[error("the text is empty")]
    Empty,
    #[error("there is no change {0} in the history")]
    #[diagnostic(help("`lnk agent memory log` shows the changes"))]
    NoSuchChange(i64),
    #[error("the memory's history has format {0}, which this lnk does not know")]
    #[diagnostic(help("update lnk"))]
    UnknownFormat(u32),
    #[error("cannot use the memory's history")]
    History(#[from] rusqlite::Error),
    #[error(transparent)]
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
        let history = History::open(agent)?;
        history.record("edited in the agent's folder")?;
        Ok(Self {
            agent,
            history,
            _lock: lock,
        })
    }

    /// Returns whether the note is new.
    pub fn add(&self, text: &str) -> Result<bool, MemoryError> {
        if text.trim().is_empty() {
            return Err(MemoryError::Empty);
        }
        let path = self.agent.folder().join(NOTES);
        let (notes, item) = (
            files::read_text(&path)?.unwrap_or_default(),
            markdown::item(text),
        );
        if markdown::entries(&item)
            .iter()
            .all(|entry| markdown::entries(&notes).contains(entry))
        {
            return Ok(false);
        }
        files::write(&path, markdown::append(notes, &item))?;
        self.history.record("memory add")?;
        Ok(true)
    }

    /// Removes the entries that contain `text`, in any case, and returns each with its file.
    pub fn forget(&self, text: &str) -> Result<Vec<(String, String)>, MemoryError> {
        let normal = |text: &str| {
            Vec::from_iter(text.split_whitespace())
                .join(" ")
                .to_lowercase()
        };
        let needle = normal(text);
        if needle.is_empty() {
            return Err(MemoryError::Empty);
        }
        let mut all = Vec::new();
        for note in notes(self.agent)? {
            let (kept, removed) =
                markdown::remove(&note.text, |entry| normal(entry).contains(&needle));
            self.rewrite(&note, &kept)?;
            all.extend(removed.into_iter().map(|entry| (place(&note), entry)));
        }
        self.history.record("memory forget")?;
        Ok(all)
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
        let done: Vec<Correction> = files::read_json(&record)?;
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
        files::write(&record, serde_json::to_vec(corrections)?).map(drop)
    }

    fn rewrite(&self, note: &Document, text: &str) -> io::Result<()> {
        if text != note.text {
            files::write(&self.agent.folder().join(place(note)), text)?;
        }
        Ok(())
    }

    /// Lets the model see a note that a harness withheld, if it is still what the owner reviewed.
    pub fn release(&self, reviewed: &Document) -> Result<(), MemoryError> {
        let mirror = Mirror::of(self.agent, &reviewed.source);
        let mut notes = mirror.copies(Kind::Memory)?;
        notes
            .iter_mut()
            .filter(|note| *note == reviewed)
            .for_each(|note| note.untrusted = false);
        mirror.set_copies(Kind::Memory, &notes)?;
        self.history.record("memory review")
    }
}

/// Every note, those that matter most first: the owner's, then each harness's main files, then
/// the rest from the latest name back, since those are mostly named by date.
pub fn notes(agent: &Agent) -> io::Result<Vec<Document>> {
    let mut notes = Vec::new();
    for harness in agent.names_in(&agent.memory())? {
        notes.extend(Mirror::of(agent, harness.as_str()).copies(Kind::Memory)?);
    }
    let (main, mut rest): (Vec<_>, Vec<_>) = notes.into_iter().partition(is_main);
    rest.sort_by(|a, b| b.name.cmp(&a.name));
    Ok(agent
        .document(NOTES)?
        .into_iter()
        .chain(main)
        .chain(rest)
        .collect())
}

/// Whether a harness puts this note of its own in the prompt, rather than leave it to be searched.
pub fn is_main(note: &Document) -> bool {
    !note.name.as_str().contains('/')
}

/// Where a note lies in the agent's folder.
pub fn place(note: &Document) -> String {
    match note.source.as_str() {
        Document::LINK => note.name.to_string(),
        harness => format!("Memory/{harness}/{}", note.name),
    }
}

/// The files beneath a folder that only Link and the user write, where a link is the user's way of
/// keeping a file elsewhere.
fn files_beneath(folder: &Path, depth: usize) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in (depth > 0 && folder.is_dir())
        .then(|| fs_err::read_dir(folder))
        .transpose()?
        .into_iter()
        .flatten()
    {
        let path = entry?.path();
        let is_hidden = path
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if is_hidden && !path.ends_with(mirror::WITHHELD) {
            continue;
        }
        // A link that leads nowhere is an error, not a note that was deleted.
        if fs_err::metadata(&path)?.is_dir() {
            found.extend(files_beneath(&path, depth - 1)?);
        } else {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}
