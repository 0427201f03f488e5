//! Which files in the agent's folder hold its memory and persona.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use fs_err as fs;
use link_plugin::asp::{Document, Kind, RelativeName};
use link_plugin::describe;

use crate::{Agent, Name};

pub(super) const MEMORY: &str = "Memory";
/// Laid out like [`MEMORY`], but no sandbox is given it.
pub(super) const WITHHELD: &str = "Withheld";
pub(super) const DOCUMENT_KINDS: [Kind; 2] = [Kind::Persona, Kind::Instructions];
const MAX_DEPTH: usize = 17;
const TEXT_ENDINGS: [&str; 3] = ["md", "markdown", "txt"];
/// What editors and file managers put beside a file.
const LITTER: [&str; 5] = ["~", ".bak", ".swp", ".tmp", "Thumbs.db"];

/// Everything is named by its path in the agent's folder. Only Link and the user write these
/// folders, so a link is the user's way of keeping something elsewhere, and is followed.
#[derive(Default)]
pub(super) struct Listing {
    pub files: BTreeSet<String>,
    /// The files and folders that cannot be used, each with the cause.
    pub obstacles: BTreeMap<String, String>,
}

impl Listing {
    /// All that the history keeps.
    pub fn of(agent: &Agent) -> io::Result<Self> {
        let mut names = Vec::from([MEMORY, WITHHELD].map(String::from));
        let harnesses = agent.names_in(&agent.private().join("mirror"))?;
        for kind in DOCUMENT_KINDS {
            names.extend(agent.document_names(kind)?);
            names.extend(harnesses.iter().map(|it| mirror_folder(it.as_str(), kind)));
        }
        let mut listing = Self::default();
        for name in names {
            listing.add(agent.folder(), name, MAX_DEPTH);
        }
        Ok(listing)
    }

    fn add(&mut self, root: &Path, name: String, depth: usize) {
        if let Err(error) = self.try_add(root, &name, depth) {
            self.obstacles.insert(name, describe(&error));
        }
    }

    fn try_add(&mut self, root: &Path, name: &str, depth: usize) -> io::Result<()> {
        let path = root.join(name);
        let refuse = |why| Err(io::Error::other(format!("{} {why}", path.display())));
        if path.is_symlink() && !path.exists() {
            // It may lead to a disk that is away, which is not the same as a deleted note.
            return refuse("is a link that leads nowhere");
        }
        if !path.is_dir() {
            if !fs::exists(&path)? {
                return Ok(());
            }
            if !is_text(&path) {
                return refuse("is neither Markdown nor plain text; save it as .md or .txt");
            }
            if !is_copy(name) && RelativeName::new(name).is_err() {
                return refuse("has too long a name, or one with a control character");
            }
            self.files.insert(name.into());
            return Ok(());
        }
        if depth == 0 {
            return refuse("lies too deep");
        }
        for entry in fs::read_dir(&path)? {
            let entry = entry?.file_name();
            let inner = entry.to_string_lossy();
            if inner.starts_with('.') || LITTER.iter().any(|end| inner.ends_with(end)) {
                continue;
            }
            let name = format!("{name}/{inner}");
            if entry.to_str().is_some() {
                self.add(root, name, depth - 1);
            } else {
                let cause = format!("{name} has a name that is not UTF-8");
                self.obstacles.insert(name, cause);
            }
        }
        Ok(())
    }
}

/// The names of the texts beneath a folder, with those that have a stand-in.
pub(super) fn texts_beneath(agent: &Agent, folder: &str) -> io::Result<BTreeSet<String>> {
    let mut listing = Listing::default();
    listing.add(agent.folder(), folder.into(), MAX_DEPTH);
    let unreadable = agent.unreadable()?;
    // Or else what lies behind an obstacle that has only just come would pass for deleted.
    let is_new = |(name, _): &(String, String)| {
        !unreadable.contains_key(name) && !agent.folder().join(name).is_file()
    };
    if let Some((_, cause)) = listing.obstacles.into_iter().find(is_new) {
        return Err(io::Error::other(cause));
    }
    let beneath = |name: &String| Path::new(name).starts_with(folder);
    listing.files.extend(unreadable.into_keys().filter(beneath));
    Ok(listing.files)
}

/// The folder of Link's copies of what `harness` holds of one kind.
pub(super) fn mirror_folder(harness: &str, kind: Kind) -> String {
    match kind {
        Kind::Memory => format!("{MEMORY}/{harness}"),
        kind => format!(".lnk/mirror/{harness}/{kind}"),
    }
}

/// The harness whose note this is a copy of. Any other file in [`MEMORY`] is the owner's.
pub(super) fn source_of(name: &str) -> Option<&str> {
    let (top, rest) = name.split_once('/')?;
    let (source, note) = rest.split_once('/')?;
    let is_harness = source != Document::LINK && source.parse::<Name>().is_ok();
    ([MEMORY, WITHHELD].contains(&top) && is_harness && note.ends_with(".md")).then_some(source)
}

/// Whether the file is Link's copy of something that a harness holds.
pub(super) fn is_copy(name: &str) -> bool {
    name.starts_with(".lnk/") || source_of(name).is_some()
}

/// Where a note would lie if it were withheld, or released.
pub(super) fn counterpart(name: &str) -> Option<String> {
    match name.split_once('/')? {
        (MEMORY, rest) => Some(format!("{WITHHELD}/{rest}")),
        (WITHHELD, rest) => Some(format!("{MEMORY}/{rest}")),
        _ => None,
    }
}

fn is_text(path: &Path) -> bool {
    path.extension()
        .is_none_or(|end| TEXT_ENDINGS.iter().any(|it| end.eq_ignore_ascii_case(it)))
}
