//! The files that the user writes for the agent.

use std::io;

use fs_err as fs;
use link_plugin::asp::{Document, RelativeName};
use link_plugin::files;

use super::{Agent, AgentError};

pub const PERSONA: [&str; 2] = ["Persona.md", "Owner.md"];
pub const INSTRUCTIONS: [&str; 1] = ["Instructions.md"];
const MAX_DOCUMENT_BYTES: u64 = 8 << 20;

impl Agent {
    /// Those of the named files that hold anything.
    pub fn documents(&self, names: &[&'static str]) -> Result<Vec<Document>, AgentError> {
        let mut documents = Vec::new();
        for name in names {
            let path = self.folder.join(name);
            if path
                .metadata()
                .is_ok_and(|file| file.len() > MAX_DOCUMENT_BYTES)
            {
                let cause = format!("{} is larger than the limit of 8 MiB", path.display());
                return Err(io::Error::other(cause).into());
            }
            let text = files::read_text(&path)?.filter(|text| !text.trim().is_empty());
            documents.extend(text.map(|text| Document {
                source: Document::LINK.into(),
                name: RelativeName::literal(name),
                text,
                untrusted: false,
            }));
        }
        Ok(documents)
    }

    /// Each skill's folder name, and the name that its `SKILL.md` gives it.
    pub fn skill_names(&self) -> Result<Vec<(String, String)>, AgentError> {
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
