//! The Markdown files in OpenClaw's workspace that make up its prompt.

use std::io;
use std::path::PathBuf;

use fs_err as fs;
use link_plugin::asp::{Document, RelativeName};
use link_plugin::block::BlockFile;
use link_plugin::own::OwnFile;
use link_plugin::setup::Place;
use link_plugin::{carry, files};

use crate::manifest::NAME;
use crate::{program, release};

pub const MEMORY: &str = "MEMORY.md";
const SOUL: &str = "SOUL.md";
const AGENTS: &str = "AGENTS.md";
const IDENTITY: &str = "IDENTITY.md";

/// Sections of the stock AGENTS.md that need what Link switches off.
const DROPPED_SECTIONS: [&str; 4] = [
    "First Run",
    "Memory Maintenance",
    "Automations",
    "React Like a Human",
];

/// A relative path would land in the agent's Home, which never reaches the prompt.
const WHERE_MEMORY_GOES: &str = "Your memory files are MEMORY.md, USER.md and memory/YYYY-MM-DD.md, \
    all under `~/.openclaw/workspace/`. Name them by that full path, and change them with the edit \
    or write tool.";

pub struct Workspace {
    pub folder: PathBuf,
    templates: PathBuf,
    records: PathBuf,
}

impl Workspace {
    pub fn new(place: &Place) -> Self {
        Self {
            folder: program::state_folder(place).join("workspace"),
            templates: release::package(&place.release).join("docs/reference/templates"),
            records: place.records(),
        }
    }

    /// Gives a new home the files that stock OpenClaw starts with, but not its first-run ritual.
    /// A file is seeded once, so one that the user deletes stays deleted.
    pub fn seed(&self, agent: &str) -> io::Result<()> {
        for name in [SOUL, AGENTS, IDENTITY] {
            let record = self.records.join("seeds").join(name);
            if record.exists() {
                continue;
            }
            let seed = match name {
                IDENTITY => format!(
                    "- Name: {}\n",
                    if agent == "main" { "Assistant" } else { agent }
                ),
                AGENTS => without_dropped_sections(&self.template(name)?),
                _ => self.template(name)?,
            };
            if !self.folder.join(name).exists() {
                files::write(&self.folder.join(name), &seed)?;
            }
            files::write(&record, seed)?;
        }
        Ok(())
    }

    /// What stock OpenClaw begins the file with.
    pub fn template(&self, name: &str) -> io::Result<String> {
        let template = fs::read_to_string(self.templates.join(name))?;
        Ok(without_front_matter(&template).into())
    }

    pub fn persona(&self) -> io::Result<Vec<Document>> {
        Ok(vec![self.document(SOUL)?, self.document(IDENTITY)?])
    }

    pub fn instructions(&self) -> io::Result<Vec<Document>> {
        Ok(vec![self.document(AGENTS)?])
    }

    pub fn skill_folders(&self) -> [PathBuf; 2] {
        [
            self.folder.join("skills"),
            self.folder.with_file_name("skills"),
        ]
    }

    pub fn set_persona(&self, persona: &[Document]) -> io::Result<()> {
        self.set(SOUL, persona, &carry::join(persona, NAME))?;
        self.set(IDENTITY, persona, "")
    }

    /// `memory` is what could not go into MEMORY.md. OpenClaw never withholds AGENTS.md.
    pub fn set_instructions(&self, instructions: &[Document], memory: &str) -> io::Result<()> {
        let block = [WHERE_MEMORY_GOES, &carry::join(instructions, NAME), memory].join("\n\n");
        self.set(AGENTS, instructions, block.trim_end())
    }

    pub fn file(&self, name: &str) -> io::Result<OwnFile> {
        Ok(OwnFile {
            file: BlockFile {
                path: self.folder.join(name),
                record: self.records.join("blocks").join(name),
            },
            seed: files::read_text(&self.records.join("seeds").join(name))?.unwrap_or_default(),
            keeps_corrections: name == MEMORY,
        })
    }

    fn document(&self, name: &'static str) -> io::Result<Document> {
        let text = self.file(name)?.read()?.text;
        Ok(Document {
            source: NAME.into(),
            name: RelativeName::literal(name),
            text,
            untrusted: false,
        })
    }

    fn set(&self, name: &str, documents: &[Document], block: &str) -> io::Result<()> {
        let file = self.file(name)?;
        let wanted = carry::own(documents, NAME, name).map(|document| document.text.as_str());
        file.file.write(&file.read()?.into_bytes(wanted), block)
    }
}

fn without_front_matter(template: &str) -> &str {
    let body = template
        .strip_prefix("---\n")
        .and_then(|rest| rest.split_once("\n---\n"));
    body.map_or(template, |(_, body)| body.trim_start())
}

fn without_dropped_sections(template: &str) -> String {
    let mut dropping = false;
    let kept = template.split_inclusive('\n').filter(|line| {
        if line.starts_with('#') {
            let title = line.trim_start_matches(['#', ' ']);
            dropping = DROPPED_SECTIONS
                .iter()
                .any(|dropped| title.starts_with(dropped));
        }
        !dropping
    });
    kept.collect()
}
