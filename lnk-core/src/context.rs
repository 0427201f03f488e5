//! How much of the agent reached the model, judged by a real request.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use link_plugin::asp::{Document, Kind};
use link_plugin::{files, markdown};
use serde::{Deserialize, Serialize};

use crate::agent::Agent;
use crate::memory::{self, Mirror};
use crate::relay::Prompt;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Context {
    /// Persona and instructions.
    pub files: Vec<FileReach>,
    pub memory: Vec<FileReach>,
    pub memory_entries: usize,
    pub memory_entries_seen: usize,
    pub skills: Vec<SkillReach>,
    pub tools: Vec<String>,
    pub request_bytes: usize,
    pub system_prompt: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileReach {
    pub name: String,
    pub reach: Reach,
    pub entries: usize,
    pub entries_seen: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Reach {
    Whole,
    Cut,
    Missing,
    /// A note that its own harness leaves out of the prompt, for the agent to search.
    Searchable,
    /// A note that a harness suspects of holding injected text.
    Withheld,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SkillReach {
    pub name: String,
    pub offered: bool,
}

/// A dry turn's request, and who made it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Captured {
    pub harness: String,
    pub prompt: Prompt,
}

impl Captured {
    /// Keeps it for when the agent is stopped.
    pub fn save(&self, agent: &Agent) -> io::Result<()> {
        files::write(&Self::path(agent), serde_json::to_vec(self)?).map(drop)
    }

    pub fn saved(agent: &Agent) -> io::Result<Option<Self>> {
        files::read_json(&Self::path(agent))
    }

    /// For when it may hold what the user has had forgotten.
    pub fn discard(agent: &Agent) -> io::Result<()> {
        files::remove(&Self::path(agent))
    }

    fn path(agent: &Agent) -> PathBuf {
        agent.private().join("dry-turn.json")
    }
}

impl Context {
    pub fn of(agent: &Agent, Captured { harness, prompt }: Captured) -> io::Result<Self> {
        let seen = Seen::in_text(&prompt.system);
        let mut files = Vec::new();
        for kind in [Kind::Persona, Kind::Instructions] {
            files.extend(
                agent
                    .documents(kind)?
                    .iter()
                    .map(|document| seen.reach(document.name.to_string(), document)),
            );
            let own = Mirror::of(agent, &harness).copies(kind)?;
            files
                .extend(own.iter().map(|document| {
                    seen.reach(format!("{harness}'s {}", document.name), document)
                }));
        }
        let memory = Vec::from_iter(memory::notes(agent)?.iter().map(|note| {
            let file = seen.reach(memory::place(note), note);
            let reach = match file.reach {
                Reach::Whole => Reach::Whole,
                _ if note.source == harness && !memory::is_main(note) => Reach::Searchable,
                _ if note.untrusted => Reach::Withheld,
                reach => reach,
            };
            FileReach { reach, ..file }
        }));
        let skills = agent
            .skill_names()?
            .into_iter()
            .map(|(folder, name)| SkillReach {
                offered: seen.has_word(&name) || seen.has_word(&folder),
                name: folder,
            });
        Ok(Self {
            files,
            memory_entries: memory.iter().map(|file| file.entries).sum(),
            memory_entries_seen: memory.iter().map(|file| file.entries_seen).sum(),
            memory,
            skills: skills.collect(),
            tools: prompt.tools,
            request_bytes: prompt.bytes,
            system_prompt: prompt.system,
        })
    }

    /// One line for each thing that should have arrived, and did not.
    pub fn shortfalls(&self) -> Vec<String> {
        let part = |file: &FileReach| {
            format!(
                "the model sees {} of the {} entries of {}",
                file.entries_seen, file.entries, file.name
            )
        };
        let is_short = |file: &&FileReach| matches!(file.reach, Reach::Cut | Reach::Missing);
        let mut lines = Vec::from_iter(self.files.iter().filter(is_short).map(part));
        match *Vec::from_iter(self.memory.iter().filter(is_short)) {
            [] => {}
            [only] => lines.push(format!("{}, and can search for the rest", part(only))),
            ref short => lines.push(format!(
                "{} entries in {} memory files do not fit the prompt; the model can search for them",
                short.iter().map(|file| file.entries - file.entries_seen).sum::<usize>(),
                short.len()
            )),
        }
        lines.extend(self.withheld().map(|file| {
            format!("{} may hold injected text, and is withheld until you run `lnk agent memory review`", file.name)
        }));
        let unoffered = self.skills.iter().filter(|skill| !skill.offered);
        lines.extend(
            unoffered.map(|skill| format!("the model is not offered the skill {}", skill.name)),
        );
        lines
    }

    pub fn withheld(&self) -> impl Iterator<Item = &FileReach> {
        self.memory
            .iter()
            .filter(|file| file.reach == Reach::Withheld)
    }
}

struct Seen<'a> {
    /// Without list markers, since harnesses lay their own memory out in their own ways.
    lines: HashSet<&'a str>,
    words: HashSet<&'a str>,
}

impl<'a> Seen<'a> {
    fn in_text(text: &'a str) -> Self {
        let words = text.split(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_'));
        let lines = text
            .lines()
            .flat_map(|line| [line.trim(), markdown::bare(line)]);
        Self {
            lines: lines.collect(),
            words: words.collect(),
        }
    }

    fn has_word(&self, name: &str) -> bool {
        self.words.contains(name)
            || (name.contains([' ', '.']) && self.lines.iter().any(|line| line.contains(name)))
    }

    fn reach(&self, name: String, document: &Document) -> FileReach {
        let entries = markdown::entries(&document.text);
        let is_seen = |entry: &&String| {
            entry
                .lines()
                .map(markdown::bare)
                .all(|line| line.is_empty() || self.lines.contains(line))
        };
        let entries_seen = entries.iter().filter(is_seen).count();
        let reach = match entries_seen {
            all if all == entries.len() => Reach::Whole,
            0 => Reach::Missing,
            _ => Reach::Cut,
        };
        FileReach {
            name,
            reach,
            entries: entries.len(),
            entries_seen,
        }
    }
}
