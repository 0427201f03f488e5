//! Link's copy of what one harness holds of its own.
//!
//! Either side may change: the harness as it runs, and the copy when the user forgets, restores or
//! edits. What the harness last exported is kept as the base of a three-way merge.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use link_plugin::asp::{Document, Kind, RelativeName};
use link_plugin::{files, markdown};

use super::listing::{DOCUMENT_KINDS, WITHHELD, counterpart, mirror_folder, texts_beneath};
use super::read_record;
use crate::Agent;

const MAX_FILES: usize = 10_000;

/// What a harness last exported of one kind.
pub type Base = Vec<Document>;

pub struct Mirror<'a> {
    agent: &'a Agent,
    harness: &'a str,
}

impl<'a> Mirror<'a> {
    /// The kinds that are mirrored.
    pub const KINDS: [Kind; 3] = [Kind::Persona, Kind::Instructions, Kind::Memory];
    /// Those of them that the user has files of their own for.
    pub const DOCUMENT_KINDS: [Kind; 2] = DOCUMENT_KINDS;

    pub fn of(agent: &'a Agent, harness: &'a str) -> Self {
        Self { agent, harness }
    }

    /// Where Link keeps its records about this harness.
    pub fn records(&self) -> PathBuf {
        self.agent.private().join("mirror").join(self.harness)
    }

    pub fn copies(&self, kind: Kind) -> io::Result<Vec<Document>> {
        let mut copies = self.texts_in(&mirror_folder(self.harness, kind))?;
        let mut withheld = BTreeMap::new();
        if kind == Kind::Memory {
            withheld = self.texts_in(&self.withheld_folder())?;
        }
        // A note can be in both places, as after a kill. All of it then counts as withheld.
        for (name, text) in &mut withheld {
            *text = markdown::merge("", text, &copies.remove(name).unwrap_or_default());
        }
        let sides = [(copies, false), (withheld, true)].into_iter();
        let mut documents = Vec::from_iter(sides.flat_map(|(texts, untrusted)| {
            texts.into_iter().map(move |(name, text)| Document {
                source: self.harness.into(),
                name,
                text,
                untrusted,
            })
        }));
        documents.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(documents)
    }

    /// The paths of the withheld notes that the harness would otherwise put in its prompt.
    pub fn withheld_from_prompt(&self) -> io::Result<Vec<String>> {
        let folder = self.withheld_folder();
        let is_main = |path: &String| !path[folder.len()..].trim_start_matches('/').contains('/');
        let paths = texts_beneath(self.agent, &folder)?;
        Ok(paths.into_iter().filter(is_main).collect())
    }

    /// Moves a withheld note back among the others, if it is still what the owner reviewed.
    pub(super) fn release(&self, reviewed: &Document) -> io::Result<()> {
        if !self.copies(Kind::Memory)?.contains(reviewed) {
            return Ok(());
        }
        let released = Document {
            untrusted: false,
            ..reviewed.clone()
        };
        self.set_copy(Kind::Memory, &released)
    }

    /// Takes in what the harness has just exported, keeping what has changed in the copies.
    pub fn absorb(&self, kind: Kind, mut exported: Vec<Document>) -> io::Result<()> {
        exported.retain(|document| is_markdown(&document.name) && !document.text.trim().is_empty());
        if exported.len() > MAX_FILES {
            return Err(io::Error::other(format!(
                "{} holds more than the limit of {MAX_FILES} {kind} files",
                self.harness
            )));
        }
        for document in &mut exported {
            document.source = self.harness.into();
            document.untrusted &= kind == Kind::Memory;
            document.text = document
                .text
                .trim_start_matches('\u{feff}')
                .replace('\0', "\u{fffd}");
        }
        let (mut base, copies) = (self.base(kind)?, self.copies(kind)?);
        // A note that the harness has never given back was declined, not forgotten.
        let mut unconfirmed = self.unconfirmed(kind)?;
        for document in &exported {
            unconfirmed.remove(&document.name);
        }
        base.retain(|document| !unconfirmed.contains(&document.name));

        let sides = [&base, &exported, &copies].map(by_name);
        let names = BTreeSet::from_iter(sides.iter().flat_map(|side| side.keys().copied()));
        let merged = names.into_iter().map(|name| {
            let [base, own, copy] = sides.each_ref().map(|side| {
                side.get(name)
                    .map_or(("", false), |d| (&*d.text, d.untrusted))
            });
            // The owner's release covers only the text that the owner saw.
            let released = base.1 && !copy.1 && own.0 == base.0;
            Document {
                source: self.harness.into(),
                name: name.clone(),
                text: markdown::merge(base.0, own.0, copy.0),
                untrusted: (own.1 && !released) || (copy.1 && !base.1),
            }
        });
        for document in merged.filter(|it| it.untrusted || sides[2].get(&it.name) != Some(&it)) {
            self.set_copy(kind, &document)?;
        }
        self.set_base(kind, &exported)?;
        self.set_unconfirmed(kind, &unconfirmed)
    }

    /// The notes that were put among the harness's copies, and that it has no place for.
    pub fn declined(&self, kind: Kind) -> io::Result<BTreeSet<RelativeName>> {
        let mut names = self.unconfirmed(kind)?;
        if !names.is_empty() {
            for document in self.base(kind)? {
                names.remove(&document.name);
            }
        }
        Ok(names)
    }

    /// The copies that the harness has yet to take up. One that was deleted is empty.
    pub fn pending(&self, kind: Kind) -> io::Result<Vec<Document>> {
        let (base, copies) = (self.base(kind)?, self.copies(kind)?);
        let (known, wanted) = (by_name(&base), by_name(&copies));
        let deleted = base
            .iter()
            .filter(|document| !wanted.contains_key(&document.name));
        let deleted = deleted.map(|document| Document {
            text: String::new(),
            untrusted: false,
            ..document.clone()
        });
        let declined = self.declined(kind)?;
        let offered = copies.iter().filter(|copy| !declined.contains(&copy.name));
        let changed = offered.filter(|copy| {
            let known = known.get(&copy.name);
            // Withheld text must not enter a harness that would not know to withhold it.
            known != Some(copy) && (!copy.untrusted || known.is_some_and(|known| known.untrusted))
        });
        Ok(changed.cloned().chain(deleted).collect())
    }

    /// Notes that the harness has taken these up.
    pub fn delivered(&self, kind: Kind, documents: Vec<Document>) -> io::Result<()> {
        let mut base = self.base(kind)?;
        if kind == Kind::Memory {
            let (known, mut unconfirmed) = (by_name(&base), self.unconfirmed(kind)?);
            let names = documents.iter().map(|document| &document.name);
            unconfirmed.extend(names.filter(|name| !known.contains_key(name)).cloned());
            self.set_unconfirmed(kind, &unconfirmed)?;
        }
        let replaced = by_name(&documents);
        base.retain(|known| !replaced.contains_key(&known.name));
        base.extend(documents);
        self.set_base(kind, &base)
    }

    /// For a harness whose home is new: what it lacks is then to be given, not forgotten.
    pub fn forget_base(&self) -> io::Result<()> {
        Self::KINDS.into_iter().try_for_each(|kind| {
            files::remove(&self.base_path(kind))?;
            files::remove(&self.unconfirmed_path(kind))
        })
    }

    fn withheld_folder(&self) -> String {
        format!("{WITHHELD}/{}", self.harness)
    }

    /// The Markdown files beneath a folder that hold anything, by their names in it.
    fn texts_in(&self, folder: &str) -> io::Result<BTreeMap<RelativeName, String>> {
        let mut texts = BTreeMap::new();
        for path in texts_beneath(self.agent, folder)? {
            let name = RelativeName::new(path[folder.len()..].trim_start_matches('/'));
            if let Some(name) = name.ok().filter(is_markdown) {
                texts.insert(name, self.agent.text(&path)?);
            }
        }
        texts.retain(|_, text| !text.trim().is_empty());
        Ok(texts)
    }

    fn set_copy(&self, kind: Kind, document: &Document) -> io::Result<()> {
        let folder = match document.untrusted {
            true => self.withheld_folder(),
            false => mirror_folder(self.harness, kind),
        };
        let path = format!("{folder}/{}", document.name);
        if document.text.trim().is_empty() {
            self.agent.remove_text(&path)?;
        } else {
            self.agent.set_text(&path, &document.text)?;
        }
        counterpart(&path).map_or(Ok(()), |other| self.agent.remove_text(&other))
    }

    /// The notes that were new to the harness when it was given them, until it gives them back.
    fn unconfirmed(&self, kind: Kind) -> io::Result<BTreeSet<RelativeName>> {
        read_record(&self.unconfirmed_path(kind))
    }

    fn set_unconfirmed(&self, kind: Kind, names: &BTreeSet<RelativeName>) -> io::Result<()> {
        if names.is_empty() {
            return files::remove(&self.unconfirmed_path(kind));
        }
        self.agent
            .write(&self.unconfirmed_path(kind), serde_json::to_vec(names)?)
    }

    fn unconfirmed_path(&self, kind: Kind) -> PathBuf {
        self.records().join(format!("{kind}.unconfirmed.json"))
    }

    fn base_path(&self, kind: Kind) -> PathBuf {
        self.records().join(format!("{kind}.json"))
    }

    pub fn base(&self, kind: Kind) -> io::Result<Base> {
        read_record(&self.base_path(kind))
    }

    pub fn set_base(&self, kind: Kind, documents: &[Document]) -> io::Result<()> {
        self.agent
            .write(&self.base_path(kind), serde_json::to_vec(documents)?)
    }
}

fn by_name<'a>(
    documents: impl IntoIterator<Item = &'a Document>,
) -> BTreeMap<&'a RelativeName, &'a Document> {
    documents
        .into_iter()
        .map(|document| (&document.name, document))
        .collect()
}

/// Leaves out what editors and file managers put beside a file.
fn is_markdown(name: &RelativeName) -> bool {
    name.as_str().ends_with(".md") && name.as_str().split('/').all(|part| !part.starts_with('.'))
}
