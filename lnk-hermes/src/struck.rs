//! The entries of Link's notes that the agent has replaced or removed with Hermes's memory tool.
//! `corrections.py` leaves a file for each, which holds one of its lines.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use link_plugin::asp::Correction;
use link_plugin::setup::Place;
use link_plugin::{carry, files, markdown};

use crate::layout;

pub fn folder(place: &Place) -> PathBuf {
    layout::given(place).join("struck")
}

/// What that changes in the `given` notes.
pub fn corrections(place: &Place, given: &str) -> io::Result<Vec<Correction>> {
    let mut struck = HashSet::new();
    for file in carry::walk(&folder(place), &mut drop)? {
        // One that is still being written is empty.
        struck.extend(files::read_text(&file)?.filter(|line| !line.is_empty()));
    }
    if struck.is_empty() {
        return Ok(Vec::new());
    }
    let is_struck = |entry: &str| entry.lines().any(|line| struck.contains(line.trim()));
    let (now, _) = markdown::remove(given, is_struck);
    Ok(carry::corrections(given, &now))
}
