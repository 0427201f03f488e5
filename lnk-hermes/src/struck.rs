//! The entries of Link's notes that the agent has replaced or removed with Hermes's memory tool.
//! `corrections.py` leaves a file for each, which holds one of its lines.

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
    let struck = read(place)?;
    let is_struck = |entry: &str| struck.iter().any(|(_, line)| has_line(entry, line));
    Ok(carry::corrections(
        given,
        &markdown::remove(given, is_struck).0,
    ))
}

/// Drops those that Link has acted on, so that an entry which is restored later stays.
pub fn settle(place: &Place, given: &str) -> io::Result<()> {
    let mut done = (read(place)?.into_iter()).filter(|(_, line)| !has_line(given, line));
    done.try_for_each(|(file, _)| files::remove(&file))
}

fn has_line(text: &str, wanted: &str) -> bool {
    text.lines().any(|line| line.trim() == wanted)
}

/// A file that is still empty is left for the next time.
fn read(place: &Place) -> io::Result<Vec<(PathBuf, String)>> {
    let mut struck = Vec::new();
    for file in carry::walk(&folder(place), &mut drop)? {
        let line = files::read_text(&file)?.filter(|line| !line.is_empty());
        struck.extend(line.map(|line| (file, line)));
    }
    Ok(struck)
}
