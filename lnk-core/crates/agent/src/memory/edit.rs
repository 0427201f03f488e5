//! Forgetting, editing, restoring and undoing: each is worked out first, so that the owner can see it.

use std::collections::HashSet;

use link_plugin::markdown;

use super::change::{FileChange, Snapshot, diff, differing, text_in};
use super::listing::counterpart;
use super::{Memory, MemoryError, notes, place};
use crate::folder::documents::MAX_DOCUMENT_BYTES;

/// A change that has not been made yet.
pub struct Edit {
    pub files: Vec<FileChange>,
    /// Whether it may take more than the owner had in mind.
    pub needs_confirmation: bool,
    cause: String,
    before: Snapshot,
    after: Snapshot,
}

impl Edit {
    /// One that takes no more than the owner has named.
    fn plain(cause: String, before: Snapshot, after: Snapshot) -> Result<Self, MemoryError> {
        let is_too_large = |name: &&String| text_in(&after, name).len() as u64 > MAX_DOCUMENT_BYTES;
        if let Some(name) = differing(&before, &after).into_iter().find(is_too_large) {
            return Err(MemoryError::TooLarge(name.clone()));
        }
        Ok(Self {
            files: diff(&before, &after),
            needs_confirmation: false,
            cause,
            before,
            after,
        })
    }
}

fn words_to_find(text: &str) -> Result<String, MemoryError> {
    match (markdown::words(text), text.trim()) {
        (_, "") => Err(MemoryError::Empty),
        (words, marker) if words.is_empty() => Err(MemoryError::OnlyMarker(marker.into())),
        (words, _) => Ok(words),
    }
}

impl Memory<'_> {
    /// Removes the entries whose words contain `text`, in any case.
    pub fn plan_forget(&self, text: &str) -> Result<Edit, MemoryError> {
        let wanted = words_to_find(text)?;
        let edit = self.plan_removal(|words| words.contains(&wanted))?;
        if edit.files.is_empty() {
            return Err(MemoryError::NoMatch(text.into()));
        }
        Ok(edit)
    }

    /// Puts `new` in the place of one fact, in every source that has it: the entry that says just
    /// `old`, or else the only one that contains it. An empty `new` removes the entry.
    pub fn plan_edit(&self, old: &str, new: &str) -> Result<Edit, MemoryError> {
        let (wanted, notes) = (words_to_find(old)?, notes(self.agent)?);
        let entries = notes.iter().flat_map(|note| markdown::entries(&note.text));
        let facts = entries.map(|entry| markdown::words(&entry));
        let facts: HashSet<_> = facts.filter(|fact| fact.contains(&wanted)).collect();
        let fact = match (facts.get(&wanted), Vec::from_iter(&facts).as_slice()) {
            (Some(fact), _) | (None, &[fact]) => fact,
            (None, []) => return Err(MemoryError::NoMatch(old.into())),
            (None, several) => return Err(MemoryError::Ambiguous(old.into(), several.len())),
        };
        let is_meant = |entry: &str| markdown::words(entry) == *fact;
        // Under two headings, the same words are about two things.
        let is_repeated = notes.iter().any(|note| {
            let entries = markdown::entries(&note.text);
            entries.iter().filter(|entry| is_meant(entry)).count() > 1
        });
        let mut edit = if new.trim().is_empty() {
            self.plan_removal(|words| words == fact)?
        } else {
            let (mut before, mut after) = (Snapshot::new(), Snapshot::new());
            for note in notes {
                after.insert(place(&note), markdown::replace(&note.text, is_meant, new));
                before.insert(place(&note), note.text);
            }
            Edit::plain("memory edit".into(), before, after)?
        };
        edit.needs_confirmation |= is_repeated || *fact != wanted;
        Ok(edit)
    }

    /// Changes a whole file, which the owner last saw as `seen`.
    pub fn plan_rewrite(&self, name: &str, seen: String, text: &str) -> Result<Edit, MemoryError> {
        let text = match text.trim_end() {
            "" => String::new(),
            text => format!("{text}\n"),
        };
        let [before, after] = [seen, text].map(|text| Snapshot::from([(name.into(), text)]));
        Edit::plain(format!("{name} edited"), before, after)
    }

    /// `is_unwanted` is given each entry's words.
    fn plan_removal(&self, is_unwanted: impl Fn(&str) -> bool) -> Result<Edit, MemoryError> {
        let (mut before, mut after, mut files) = (Snapshot::new(), Snapshot::new(), Vec::new());
        for note in notes(self.agent)? {
            let (kept, removed) =
                markdown::remove(&note.text, |entry| is_unwanted(&markdown::words(entry)));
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
        Edit::plain(format!("memory undo {id}"), before, after)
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
