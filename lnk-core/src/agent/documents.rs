//! The files that the user writes for the agent.

use std::io;
use std::path::Path;
use std::time::SystemTime;

use fs_err as fs;
use link_plugin::asp::{Document, Kind, RelativeName};
use link_plugin::files;

use super::{Agent, Name};

/// Made empty with a new agent.
pub(super) const STARTERS: [&str; 3] = ["Persona.md", "Owner.md", "Instructions.md"];
const MAX_DOCUMENT_BYTES: u64 = 8 << 20;

impl Agent {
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

    /// Those of them that hold anything.
    pub fn documents(&self, kind: Kind) -> io::Result<Vec<Document>> {
        self.document_names(kind)?
            .iter()
            .filter_map(|name| self.document(name).transpose())
            .collect()
    }

    /// One file of the agent's folder, if it holds anything.
    pub fn document(&self, name: &str) -> io::Result<Option<Document>> {
        let name = RelativeName::new(name).map_err(io::Error::other)?;
        let path = self.folder.join(&name);
        if path
            .metadata()
            .is_ok_and(|file| file.len() > MAX_DOCUMENT_BYTES)
        {
            return Err(io::Error::other(format!(
                "{} is larger than the limit of 8 MiB",
                path.display()
            )));
        }
        let text = files::read_text(&path)?.filter(|text| !text.trim().is_empty());
        Ok(text.map(|text| Document {
            source: Document::LINK.into(),
            name,
            text,
            untrusted: false,
        }))
    }

    /// Changes when the user saves one of the files that are most often edited.
    pub fn last_edit(&self) -> Option<SystemTime> {
        let files = STARTERS
            .iter()
            .map(|name| self.folder.join(name))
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

    /// Each skill's folder name, and the name that its `SKILL.md` gives it.
    pub fn skill_names(&self) -> io::Result<Vec<(String, String)>> {
        let mut skills = Vec::new();
        for entry in fs::read_dir(self.skills())? {
            let entry = entry?;
            if let Ok(Some(text)) = files::read(&entry.path().join("SKILL.md")) {
                let folder = entry.file_name().to_string_lossy().into_owned();
                let text = String::from_utf8_lossy(&text);
                let given = text.lines().find_map(|line| line.strip_prefix("name:"));
                let name = given
                    .map_or(&*folder, |name| name.trim().trim_matches(['"', '\'']))
                    .to_owned();
                skills.push((folder, name));
            }
        }
        skills.sort();
        Ok(skills)
    }
}
