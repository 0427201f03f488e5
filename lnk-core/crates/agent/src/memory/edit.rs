//! Forgetting, restoring and undoing: each is worked out first, so that the owner can see it.

use std::collections::HashSet;

use link_plugin::markdown;

use super::change::{FileChange, Snapshot, diff, differing, text_in};
use super::listing::counterpart;
use super::{Memory, MemoryError, notes, place};

/// A change that has not been made yet.
pub struct Edit {
    pub files: Vec<FileChange>,
    /// Whether it may take more than the owner had in mind.
    pub needs_confirmation: bool,
    cause: String,
    before: Snapshot,
    after: Snapshot,
}

impl Memory<'_> {
    /// Removes the entries whose words contain `text`, in any case.
    pub fn plan_forget(&self, text: &str) -> Result<Edit, MemoryError> {
        let wanted = markdown::words(text);
        if wanted.is_empty() {
            return Err(match text.trim() {
                "" => MemoryError::Empty,
                marker => MemoryError::OnlyMarker(marker.into()),
            });
        }
        let (mut before, mut after, mut files) = (Snapshot::new(), Snapshot::new(), Vec::new());
        for note in notes(self.agent)? {
            let (kept, removed) =
                markdown::remove(&note.text, |entry| markdown::words(entry).contains(&wanted));
            if !removed.is_empty() {
                let file = place(&note);
                before.insert(file.clone(), note.text);
                after.insert(file.clone(), kept);
                files.push(FileChange {
                    file,
                    added: Vec::new(),
                    removed,
                });
            }
        }
        // The same words in several sources are one fact.
        let removed = files.iter().flat_map(|file| &file.removed);
        let facts: HashSet<_> = removed.map(|entry| markdown::words(entry)).collect();
        if facts.is_empty() {
            return Err(MemoryError::NoMatch(text.into()));
        }
        Ok(Edit {
            files,
            needs_confirmation: facts.len() > 1,
            cause: "memory forget".into(),
            before,
            after,
        })
    }

    /// Puts every file back as change `id` left it.
    pub fn plan_restore(&self, id: i64) -> Result<Edit, MemoryError> {
        let (last, after) = (self.history.last()?, self.history.snapshot(id)?);
        let before = self.history.snapshot(last)?;
        let files = diff(&before, &after);
        Ok(Edit {
            needs_confirmation: last - id > 1 && !files.is_empty(),
            files,
            cause: format!("memory restore {id}"),
            before,
            after,
        })
    }

    /// Takes back change `id`, and keeps every later one.
    pub fn plan_undo(&self, id: i64) -> Result<Edit, MemoryError> {
        let made = self.history.snapshot(id)?;
        let earlier = self.history.snapshot(self.history.previous(id)?)?;
        let (mut before, mut after) = (Snapshot::new(), Snapshot::new());
        let changed = differing(&earlier, &made);
        for name in &changed {
            let (mut place, mut now) = (name.to_string(), self.agent.text(name)?);
            // The note may have been withheld or released since.
            if let Some(other) = counterpart(name).filter(|it| !changed.contains(it))
                && let text = self.agent.text(&other)?
                && now.is_empty()
                && !text.is_empty()
            {
                (place, now) = (other, text);
            }
            let undone = markdown::merge(text_in(&made, name), &now, text_in(&earlier, name));
            before.insert(place.clone(), now);
            after.insert(place, undone);
        }
        Ok(Edit {
            files: diff(&before, &after),
            needs_confirmation: false,
            cause: format!("memory undo {id}"),
            before,
            after,
        })
    }

    /// Makes the edit, and keeps whatever has been written since it was worked out. Returns its id
    /// in the history, unless nothing changed.
    pub fn apply(&self, edit: &Edit) -> Result<Option<i64>, MemoryError> {
        for name in differing(&edit.before, &edit.after) {
            let [before, after] = [&edit.before, &edit.after].map(|side| text_in(side, name));
            let text = markdown::merge(before, &self.agent.text(name)?, after);
            self.agent.set_text(name, &text)?;
        }
        Ok(self.history.capture(&edit.cause)?.change)
    }
}
