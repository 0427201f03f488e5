//! The files that the user writes for the agent.

mod examples;
mod unreadable;

use std::io;
use std::path::Path;
use std::time::SystemTime;

use fs_err as fs;
use link_plugin::asp::{Document, Kind, RelativeName};
use link_plugin::files;

use self::examples::STARTERS;
use crate::{Agent, FileId, Name};

/// Unless the settings name another file.
pub(crate) const CONTRACT: &str = "Contract.md";
pub(crate) const MAX_DOCUMENT_BYTES: u64 = 8 << 20;

impl Agent {
    /// Makes those of a new agent's files that the user has not made.
    pub(super) fn make_starters(&self) -> io::Result<()> {
        for (name, example) in STARTERS {
            let path = self.folder.join(name);
            if path.symlink_metadata().is_err() {
                fs::write(path, examples::commented(example))?;
            }
        }
        Ok(())
    }

    /// What a new agent's file of that name suggests writing.
    pub fn example(name: &str) -> Option<&'static str> {
        let starter = STARTERS.iter().find(|(starter, _)| *starter == name);
        starter.map(|(_, example)| *example)
    }

    /// A file's text as the model is given it.
    pub fn without_example(text: String) -> String {
        examples::without(text)
    }

    /// The file that holds the agent's persona or instructions; or, where a harness's differ from
    /// that, the one beside it that holds the harness's.
    pub fn document_name(kind: Kind, harness: Option<&str>) -> String {
        let stem = if kind == Kind::Persona {
            "Persona"
        } else {
            "Instructions"
        };
        harness.map_or_else(
            || format!("{stem}.md"),
            |harness| format!("{stem}.{harness}.md"),
        )
    }

    /// The files in the agent's folder that may hold this kind of text, in the model's order.
    pub fn document_names(&self, kind: Kind) -> io::Result<Vec<String>> {
        if !matches!(kind, Kind::Persona | Kind::Instructions) {
            return Ok(Vec::new());
        }
        let mut names = vec![Self::document_name(kind, None)];
        for entry in fs::read_dir(&self.folder)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if name
                .split('.')
                .nth(1)
                .is_some_and(|harness| name == Self::document_name(kind, Some(harness)))
            {
                names.push(name);
            }
        }
        names[1..].sort();
        names.extend((kind == Kind::Persona).then(|| "Owner.md".into()));
        Ok(names)
    }

    /// Those of them that hold anything, each with its last good text.
    pub fn documents(&self, kind: Kind) -> io::Result<Vec<Document>> {
        self.document_names(kind)?
            .iter()
            .filter_map(|name| self.last_good_document(name).transpose())
            .collect()
    }

    /// One file of the agent's folder as it is now, if it holds anything.
    pub fn document(&self, name: &str) -> io::Result<Option<Document>> {
        self.check_size(name)?;
        let text = files::read_text(&self.folder.join(name))?;
        document(name, text.unwrap_or_default())
    }

    /// The same, but a file that is known to be unreadable gives its last good text.
    pub(crate) fn last_good_document(&self, name: &str) -> io::Result<Option<Document>> {
        document(name, self.text(name)?)
    }

    /// Fails if one of the user's files is too large to be given to a harness.
    pub(crate) fn check_size(&self, name: &str) -> io::Result<()> {
        let path = self.folder.join(name);
        match path.metadata() {
            Ok(file) if file.len() > MAX_DOCUMENT_BYTES => Err(io::Error::other(format!(
                "{} is larger than the limit of 8 MiB",
                path.display()
            ))),
            _ => Ok(()),
        }
    }

    /// Files that were probably meant for the model, such as Notepad's `Persona.md.txt`, each with
    /// the name that it would need.
    pub fn misnamed_documents(&self) -> Vec<(String, &'static str)> {
        let file = |name: &str| FileId::at(&self.folder.join(name));
        let meant_by = |found: &str| {
            let lower = found.to_lowercase();
            let stem = lower.trim_end_matches(".txt").trim_end_matches(".md");
            let mut known = STARTERS.iter().map(|(name, _)| *name).chain([CONTRACT]);
            known
                .find(|name| stem != lower && name.to_lowercase() == format!("{stem}.md"))
                // Some file systems ignore case.
                .filter(|name| file(name) != file(found))
        };
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let contract = || self.config_file().last_good().and_then(|it| it.contract);
        names
            .filter_map(|name| meant_by(&name).map(|meant| (name, meant)))
            .filter(|(name, _)| Some(name) != contract().as_ref())
            .collect()
    }

    /// Changes when the user saves one of the files that are most often edited.
    pub fn last_edit(&self) -> Option<SystemTime> {
        let files = STARTERS
            .iter()
            .map(|(name, _)| self.folder.join(name))
            .chain([self.memory().join("notes.md")]);
        files
            .filter_map(|file| file.metadata().and_then(|file| file.modified()).ok())
            .max()
    }

    /// The folders in `folder` that are named as a harness could be, sorted.
    pub fn names_in(&self, folder: &Path) -> io::Result<Vec<Name>> {
        let mut names = Vec::new();
        for entry in folder
            .is_dir()
            .then(|| fs::read_dir(folder))
            .transpose()?
            .into_iter()
            .flatten()
        {
            let entry = entry?;
            names.extend(
                entry
                    .file_name()
                    .to_string_lossy()
                    .parse()
                    .ok()
                    .filter(|_| entry.path().is_dir()),
            );
        }
        names.sort();
        Ok(names)
    }
}

fn document(name: &str, text: String) -> io::Result<Option<Document>> {
    let text = examples::without(text);
    if text.trim().is_empty() {
        return Ok(None);
    }
    Ok(Some(Document {
        source: Document::LINK.into(),
        name: RelativeName::new(name).map_err(io::Error::other)?,
        text,
        untrusted: false,
    }))
}
