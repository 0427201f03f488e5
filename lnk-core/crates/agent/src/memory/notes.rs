//! Every note that the agent has, in the order in which they get room in the prompt.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io;

use link_plugin::asp::{Document, Kind};
use link_plugin::carry::NOTES;

use super::Mirror;
use super::listing::{MEMORY, WITHHELD, source_of, texts_beneath};
use crate::Agent;

/// Where harnesses keep what they know of the owner in person.
const ABOUT_THE_OWNER: &str = "USER.md";

/// The owner's notes come first, then what each harness knows of the owner, then its other main
/// files, then the rest from the latest name back, since those are mostly named by date.
pub fn notes(agent: &Agent) -> io::Result<Vec<Document>> {
    let (open, withheld) = (
        texts_beneath(agent, MEMORY)?,
        texts_beneath(agent, WITHHELD)?,
    );
    let mut notes = Vec::new();
    for name in open.iter().filter(|name| source_of(name).is_none()) {
        notes.extend(agent.last_good_document(name)?);
    }
    notes.sort_by_key(|note| note.name.as_str() != NOTES);

    let mut copies = Vec::new();
    for source in BTreeSet::from_iter(open.union(&withheld).filter_map(|name| source_of(name))) {
        copies.extend(Mirror::of(agent, source).copies(Kind::Memory)?);
    }
    let (mut main, mut rest): (Vec<_>, Vec<_>) = copies.into_iter().partition(Document::is_main);
    main.sort_by_key(|note| note.name.as_str() != ABOUT_THE_OWNER);
    rest.sort_by_cached_key(|note| Reverse(note.name.clone()));
    notes.extend(main.into_iter().chain(rest));
    Ok(notes)
}

/// Where a note lies in the agent's folder.
pub fn place(note: &Document) -> String {
    match note.source.as_str() {
        Document::LINK => note.name.to_string(),
        harness if note.untrusted => format!("{WITHHELD}/{harness}/{}", note.name),
        harness => format!("{MEMORY}/{harness}/{}", note.name),
    }
}
