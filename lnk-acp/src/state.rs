//! Giving and taking all of the agent's state but its chats. None of it needs the release.

use std::io;
use std::path::PathBuf;

use link_plugin::asp::{
    Document, Imported, Kind, Memory, Omission, RelativeName, Skills, State, Tool,
};
use link_plugin::block::BlockFile;
use link_plugin::setup::Place;
use link_plugin::skills::Shelf;
use link_plugin::{carry, files};

use crate::briefing::{self, Briefing};
use crate::recipe::{Recipe, last_part};
use crate::settings;

/// The memory file of a harness that has none of its own.
const LENT_MEMORY: &str = "MEMORY.md";

pub struct Home<'a> {
    pub recipe: &'a Recipe,
    pub place: &'a Place,
}

impl Home<'_> {
    pub fn give(&self, kind: Kind, state: &mut State) -> io::Result<()> {
        match kind {
            Kind::Persona => state.persona = Some(self.documents(kind, &mut state.omissions)?),
            Kind::Instructions => {
                state.instructions = Some(self.documents(kind, &mut state.omissions)?)
            }
            Kind::Memory => {
                let notes = self.documents(kind, &mut state.omissions)?;
                state.memory = Some(Memory {
                    notes,
                    ..Memory::default()
                });
            }
            Kind::Skills => {
                let own = self
                    .shelf()
                    .map(|shelf| carry::skills(&shelf.own, &mut state.omissions));
                state.skills = Some(Skills {
                    own: own.transpose()?.unwrap_or_default(),
                    folder: None,
                });
            }
            Kind::Tools => state.tools = Some(self.tools()?),
            Kind::Sessions => {}
        }
        Ok(())
    }

    pub fn take(&self, state: &State) -> io::Result<Imported> {
        let (name, mut imported) = (&self.recipe.name, Imported::default());
        let window = self.place.model()?.map(|model| model.window);
        let room = carry::room(window.unwrap_or(self.recipe.model.min_window));
        let mut briefing = Briefing::load(self.place)?;

        if let Some(persona) = &state.persona {
            self.replace_own(Kind::Persona, persona, &mut imported)?;
            briefing.persona = carry::join(persona, name);
        }
        if let Some(instructions) = &state.instructions {
            self.replace_own(Kind::Instructions, instructions, &mut imported)?;
            briefing.instructions = carry::join(instructions, name);
        }
        if let Some(memory) = &state.memory {
            self.replace_own(Kind::Memory, &memory.notes, &mut imported)?;
            let (text, left_out) = carry::render(memory, name, room);
            briefing.remembered_elsewhere = text;
            imported.not_taken.extend(left_out);
        }
        if let Some(Skills { folder, .. }) = &state.skills {
            briefing.skills = match self.shelf() {
                Some(shelf) if !self.recipe.state.list_skills => {
                    imported.not_taken.extend(shelf.offer(folder.as_deref())?);
                    String::new()
                }
                shelf => {
                    let own = shelf.map(|shelf| shelf.own);
                    briefing::skill_list(folder.as_deref(), own.as_deref())?
                }
            };
            imported.taken.push(Kind::Skills);
        }

        let text = briefing.save(self.place, &self.lent_memory(room)?)?;
        if let Some(path) = &self.recipe.state.prompt {
            self.block_file(self.place.home.join(path)).set(&text)?;
        }
        Ok(imported)
    }

    /// Covers what [`give`](Self::give) reads of texts and skills, and what [`take`](Self::take) writes.
    pub fn revision(&self) -> Option<String> {
        let state = &self.recipe.state;
        let texts = [Kind::Persona, Kind::Instructions, Kind::Memory].map(|kind| self.paths(kind));
        let own = texts
            .iter()
            .flatten()
            .chain(&state.prompt)
            .chain(&state.skills);
        let own = own.map(|name| self.place.home.join(name));
        files::revision(own.chain([briefing::file(self.place)]))
    }

    /// What a harness may read only when a session opens, other than the briefing.
    pub fn read_at_opening(&self) -> Vec<String> {
        let documents = [Kind::Persona, Kind::Instructions, Kind::Memory]
            .into_iter()
            .flat_map(|kind| self.documents(kind, &mut Vec::new()).unwrap_or_default());
        let skills = self.shelf().and_then(|shelf| shelf.links.read_dir().ok());
        let indexes = skills.into_iter().flatten().flatten().filter_map(|skill| {
            files::read_text(&skill.path().join(link_plugin::skills::INDEX)).ok()?
        });
        documents
            .map(|document| document.text)
            .chain(indexes)
            .collect()
    }

    fn paths(&self, kind: Kind) -> Vec<RelativeName> {
        let state = &self.recipe.state;
        match kind {
            Kind::Persona => state.persona.clone(),
            Kind::Instructions => state.instructions.clone(),
            _ if state.memory.is_empty() => vec![RelativeName::literal(LENT_MEMORY)],
            _ => state.memory.clone(),
        }
    }

    /// A document is named from the last part of its path in the manifest onwards.
    fn documents(&self, kind: Kind, omissions: &mut Vec<Omission>) -> io::Result<Vec<Document>> {
        let mut documents = Vec::new();
        for path in self.paths(kind) {
            let path = self.place.home.join(path);
            let files = if path.is_dir() {
                carry::walk(&path, &mut |reason| {
                    omissions.push(Omission { kind, reason })
                })?
            } else {
                vec![path.clone()]
            };
            for file in files
                .into_iter()
                .filter(|file| file.extension().is_some_and(|end| end == "md"))
            {
                let name = carry::name_under(path.parent().unwrap_or(&path), &file)?;
                documents.extend(carry::document(
                    &self.recipe.name,
                    name,
                    self.own_text(file)?,
                )?);
            }
        }
        Ok(documents)
    }

    fn replace_own(
        &self,
        kind: Kind,
        documents: &[Document],
        imported: &mut Imported,
    ) -> io::Result<()> {
        let paths = self.paths(kind);
        for Document { name, text, .. } in documents
            .iter()
            .filter(|document| document.source == self.recipe.name)
        {
            let first = name.as_str().split('/').next();
            match paths.iter().find(|path| Some(last_part(path)) == first) {
                Some(path) => drop(files::write(
                    &self.place.home.join(path).with_file_name(name.as_str()),
                    text,
                )?),
                None => imported.not_taken.push(Omission {
                    kind,
                    reason: format!("it keeps no {kind} in {name}"),
                }),
            }
        }
        for path in paths.iter().map(|path| self.place.home.join(path)) {
            if path.is_file() {
                files::convert_to_utf8(&path)?;
            }
        }
        imported.taken.push(kind);
        Ok(())
    }

    fn lent_memory(&self, room: usize) -> io::Result<String> {
        if !self.recipe.state.memory.is_empty() {
            return Ok(String::new());
        }
        let path = self.place.home.join(LENT_MEMORY);
        Ok(briefing::lent_memory(
            &path,
            &self.own_text(path.clone())?,
            room,
        ))
    }

    /// A file's text, without Link's block if it is the one that has it.
    fn own_text(&self, path: PathBuf) -> io::Result<String> {
        let prompt = self.recipe.state.prompt.as_ref();
        let bytes = if prompt.is_some_and(|prompt| self.place.home.join(prompt) == path) {
            self.block_file(path).read()?.own
        } else {
            files::to_utf8(files::read(&path)?.unwrap_or_default())
        };
        Ok(String::from_utf8_lossy(&bytes)
            .trim_start_matches('\u{feff}')
            .to_owned())
    }

    fn block_file(&self, path: PathBuf) -> BlockFile {
        BlockFile {
            path,
            record: self.place.records().join("block.md"),
        }
    }

    fn shelf(&self) -> Option<Shelf> {
        let own = self.place.home.join(self.recipe.state.skills.as_ref()?);
        Some(Shelf {
            links: own.clone(),
            own,
        })
    }

    fn tools(&self) -> io::Result<Vec<Tool>> {
        let Some(tools) = &self.recipe.state.tools else {
            return Ok(Vec::new());
        };
        let settings = settings::read(&self.place.home.join(&tools.file))?;
        let servers = tools
            .key
            .split('.')
            .fold(&settings, |table, key| &table[key]);
        let names = servers
            .as_object()
            .into_iter()
            .flat_map(|servers| servers.keys());
        Ok(names.map(|name| Tool { name: name.clone() }).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(source: &str, name: &'static str, text: &str) -> Document {
        Document {
            source: source.into(),
            name: RelativeName::literal(name),
            text: text.into(),
            untrusted: false,
        }
    }

    #[test]
    fn what_link_put_in_a_file_of_the_harnesss_is_never_given_back() {
        let scratch = tempfile::tempdir().unwrap();
        let recipe = Recipe::parse(
            "name = 'a'\nrelease = '1'\ncommand = ['a']\nmodel.apis = ['openai-chat']\n\
             state = { prompt = '.a/AGENTS.md', instructions = ['.a/AGENTS.md'], memory = ['.a/wiki'] }",
        )
        .unwrap();
        let place = Place {
            harness: "a".into(),
            home: scratch.path().into(),
            release: "/nonexistent".into(),
            files: "/nonexistent".into(),
            port: None,
        };
        let home = Home {
            recipe: &recipe,
            place: &place,
        };
        let (rule, fact) = (
            note("a", "AGENTS.md", "Be brief.\n"),
            note("a", "wiki/pets/cat.md", "- Miso\n"),
        );
        let notes = vec![
            note("b", "MEMORY.md", "- Rex"),
            fact.clone(),
            note("a", "stray.md", "- lost"),
        ];
        let state = State {
            instructions: Some(vec![
                note("link", "Instructions.md", "Rhyme."),
                rule.clone(),
            ]),
            memory: Some(Memory {
                notes,
                ..Memory::default()
            }),
            ..State::default()
        };
        for _ in 0..2 {
            let imported = home.take(&state).unwrap();
            assert!(matches!(&imported.not_taken[..], [only] if only.reason.contains("stray.md")));
        }

        let read = files::read_text(&scratch.path().join(".a/AGENTS.md"))
            .unwrap()
            .unwrap();
        assert_eq!(
            ["Rhyme.", "Rex", "Be brief."].map(|text| read.matches(text).count()),
            [1; 3]
        );
        let mut given = State::default();
        home.give(Kind::Instructions, &mut given).unwrap();
        home.give(Kind::Memory, &mut given).unwrap();
        assert_eq!(given.instructions.unwrap(), [rule]);
        assert_eq!(given.memory.unwrap().notes, [fact]);
    }
}
