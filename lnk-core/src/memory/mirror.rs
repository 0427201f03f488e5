//! Link's copy of what one harness holds of its own.
//!
//! Either side may change: the harness as it runs, and the copy when the user forgets, restores or
//! edits. What the harness last exported is kept as the base of a three-way merge.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use link_plugin::asp::{Document, Kind, RelativeName};
use link_plugin::{carry, files, markdown};

use crate::agent::Agent;

/// Lists the notes that are kept from the model. It lies with them, so that it travels with them.
pub(super) const WITHHELD: &str = ".withheld";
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

    pub fn of(agent: &'a Agent, harness: &'a str) -> Self {
        Self { agent, harness }
    }

    /// Where Link keeps its records about this harness.
    pub fn records(&self) -> PathBuf {
        self.agent.private().join("mirror").join(self.harness)
    }

    pub fn copies(&self, kind: Kind) -> io::Result<Vec<Document>> {
        let folder = self.folder(kind);
        let withheld = files::read_text(&folder.join(WITHHELD))?.unwrap_or_default();
        let mut copies = Vec::new();
        for path in super::files_beneath(&folder, super::MAX_DEPTH)? {
            let Some(name) = carry::name_under(&folder, &path).ok().filter(is_markdown) else {
                continue;
            };
            copies.push(Document {
                source: self.harness.into(),
                text: files::read_text(&path)?.unwrap_or_default(),
                untrusted: withheld.lines().any(|line| line == name.as_str()),
                name,
            });
        }
        Ok(copies)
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
            document.text = document
                .text
                .trim_start_matches('\u{feff}')
                .replace('\0', "\u{fffd}");
        }
        let (base, copies) = (self.base(kind)?, self.copies(kind)?);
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
        self.set_copies(kind, &Vec::from_iter(merged))?;
        self.set_base(kind, &exported)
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
        let changed = copies.iter().filter(|copy| {
            let known = known.get(&copy.name);
            // Withheld text must not enter a harness that would not know to withhold it.
            known != Some(copy) && (!copy.untrusted || known.is_some_and(|known| known.untrusted))
        });
        Ok(changed.cloned().chain(deleted).collect())
    }

    /// Notes that the harness has taken these up.
    pub fn delivered(&self, kind: Kind, documents: Vec<Document>) -> io::Result<()> {
        let mut base = self.base(kind)?;
        base.retain(|known| documents.iter().all(|document| document.name != known.name));
        base.extend(documents);
        self.set_base(kind, &base)
    }

    /// For a harness whose home is new: what it lacks is then to be given, not forgotten.
    pub fn forget_base(&self) -> io::Result<()> {
        Self::KINDS
            .iter()
            .try_for_each(|kind| files::remove(&self.base_path(*kind)))
    }

    pub(super) fn set_copies(&self, kind: Kind, documents: &[Document]) -> io::Result<()> {
        let folder = self.folder(kind);
        let kept = by_name(
            documents
                .iter()
                .filter(|document| !document.text.trim().is_empty()),
        );
        // The label goes first, so that a kill cannot leave withheld text unlabelled.
        let withheld: String = kept
            .values()
            .filter(|d| d.untrusted)
            .map(|d| format!("{}\n", d.name))
            .collect();
        if !withheld.is_empty() {
            files::write(&folder.join(WITHHELD), &withheld)?;
        }
        for gone in documents
            .iter()
            .filter(|document| !kept.contains_key(&document.name))
        {
            files::remove(&folder.join(&gone.name))?;
        }
        for document in kept.values() {
            files::write(&folder.join(&document.name), &document.text)?;
        }
        if withheld.is_empty() {
            files::remove(&folder.join(WITHHELD))
        } else {
            Ok(())
        }
    }

    pub(super) fn folder(&self, kind: Kind) -> PathBuf {
        match kind {
            Kind::Memory => self.agent.memory().join(self.harness),
            kind => self.records().join(kind.to_string()),
        }
    }

    fn base_path(&self, kind: Kind) -> PathBuf {
        self.records().join(format!("{kind}.json"))
    }

    pub fn base(&self, kind: Kind) -> io::Result<Base> {
        files::read_json(&self.base_path(kind))
    }

    pub fn set_base(&self, kind: Kind, documents: &[Document]) -> io::Result<()> {
        files::write(&self.base_path(kind), serde_json::to_vec(documents)?).map(drop)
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

/// Leaves out the label, and what editors and file managers put beside a file.
fn is_markdown(name: &RelativeName) -> bool {
    name.as_str().ends_with(".md") && name.as_str().split('/').all(|part| !part.starts_with('.'))
}
