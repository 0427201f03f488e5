//! The one text that Link adds to a harness's system prompt.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};

use link_plugin::setup::Place;
use link_plugin::{files, markdown, skills};
use serde::{Deserialize, Serialize};

/// Its parts, as the imports have left them.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Briefing {
    pub persona: String,
    pub instructions: String,
    pub skills: String,
    pub remembered_elsewhere: String,
}

/// Where the whole text is.
pub fn file(place: &Place) -> PathBuf {
    place.records().join("prompt.md")
}

impl Briefing {
    pub fn load(place: &Place) -> io::Result<Self> {
        files::read_json(&Self::record(place))
    }

    /// Returns the whole text, with `own_memory` at its end.
    pub fn save(&self, place: &Place, own_memory: &str) -> io::Result<String> {
        let parts = [
            &self.persona,
            &self.instructions,
            &self.skills,
            &self.remembered_elsewhere,
            own_memory,
        ];
        let parts = parts
            .into_iter()
            .map(str::trim_end)
            .filter(|part| !part.is_empty());
        let text = Vec::from_iter(parts).join("\n\n") + "\n";
        files::write(&Self::record(place), serde_json::to_vec(self)?)?;
        files::write(&file(place), &text)?;
        Ok(text)
    }

    fn record(place: &Place) -> PathBuf {
        place.records().join("given.json")
    }
}

/// For a harness that has no memory of its own: where to keep one, and what it holds.
pub fn lent_memory(path: &Path, text: &str, room: usize) -> String {
    let (shown, left_out) = markdown::newest(text, room);
    let mut part = format!(
        "## Your memory\n\nTo remember something for later chats, add it as a list item to `{}`. \
         Correct or remove there what turns out to be wrong.\n\n{shown}",
        path.display()
    );
    if left_out > 0 {
        part += "\nThe rest of that file does not fit here. Search it.";
    }
    part
}

/// For a harness that does not offer skills itself: the agent's, in `folder`, and the harness's `own`.
pub fn skill_list(folder: Option<&Path>, own: Option<&Path>) -> io::Result<String> {
    let (mut indexes, mut list) = (BTreeMap::new(), String::new());
    // The agent's folder has copies of the harness's own, which it could not edit.
    for folder in folder.into_iter().chain(own) {
        indexes.extend(skills::indexes(folder)?);
    }
    for (name, index) in indexes {
        let text = files::read_text(&index)
            .unwrap_or_default()
            .unwrap_or_default();
        let purpose = skills::FrontMatter::parse(&text).description;
        let purpose = String::from_iter(purpose.replace('\n', " ").chars().take(1024));
        writeln!(
            list,
            "- {} (`{}`): {purpose}",
            name.display(),
            index.display()
        )
        .ok();
    }
    if let Some(own) = own {
        let index = own.join("NAME").join(skills::INDEX);
        writeln!(list, "\nTo make a skill, write `{}`.", index.display()).ok();
    }
    if list.is_empty() {
        return Ok(list);
    }
    Ok(format!(
        "## Skills\n\nWhen one of these fits the task, read its file and follow it.\n\n{list}"
    ))
}
