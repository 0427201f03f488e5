//! How much of the agent reached the model, judged by a real request.

pub mod overrides;
mod skills;

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use link_plugin::asp::{Document, Kind};
use link_plugin::{files, markdown};
use lnk_agent::memory::Mirror;
use lnk_agent::{Agent, Prompt, memory};
use serde::{Deserialize, Serialize};

pub use self::skills::SkillReach;

/// Warnings name no more skills than these, nor unreadable files.
const MAX_NAMED: usize = 5;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ContextReport {
    /// Persona and instructions.
    pub files: Vec<FileReach>,
    pub memory: Vec<FileReach>,
    pub memory_entries: usize,
    pub memory_entries_seen: usize,
    /// The files of memory and persona that cannot be read, each with the cause.
    #[serde(default)]
    pub unreadable: Vec<String>,
    pub skills: Vec<SkillReach>,
    /// The user's settings in the harness that this start was the first to override.
    #[serde(default)]
    pub overridden: Vec<String>,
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

/// A dry turn's request, and who made it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Captured {
    pub harness: String,
    pub prompt: Prompt,
}

impl Captured {
    /// Keeps it for when the agent is stopped.
    pub fn save(&self, agent: &Agent) -> io::Result<()> {
        agent.write(&Self::path(agent), serde_json::to_vec(self)?)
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

impl ContextReport {
    pub fn of(agent: &Agent, Captured { harness, prompt }: Captured) -> io::Result<Self> {
        let seen = Seen::in_text(&prompt.system);
        let mut documents = Vec::new();
        for kind in [Kind::Persona, Kind::Instructions] {
            let agents = agent.documents(kind)?.into_iter();
            documents.extend(agents.map(|document| (document.name.to_string(), document)));
            let own = Mirror::of(agent, &harness).copies(kind)?.into_iter();
            documents.extend(own.map(|it| (format!("{harness}'s {}", it.name), it)));
        }
        let files = documents
            .iter()
            .map(|(name, it)| seen.reach(name.clone(), it));
        let notes = memory::notes(agent)?;
        let memory = Vec::from_iter(notes.iter().map(|note| {
            let file = seen.reach(memory::place(note), note);
            let reach = match file.reach {
                Reach::Whole => Reach::Whole,
                _ if note.source == harness && !note.is_main() => Reach::Searchable,
                _ if note.untrusted => Reach::Withheld,
                reach => reach,
            };
            FileReach { reach, ..file }
        }));
        let given = documents.iter().map(|(_, document)| document).chain(&notes);
        let given = given.map(|document| document.text.as_str());
        Ok(Self {
            files: files.collect(),
            memory_entries: memory.iter().map(|file| file.entries).sum(),
            memory_entries_seen: memory.iter().map(|file| file.entries_seen).sum(),
            memory,
            unreadable: memory::problems(agent)?,
            skills: skills::reach(&agent.skills(), &prompt.system, given)?,
            overridden: overrides::recorded(agent)?,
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
        lines.extend(self.unreadable.iter().take(MAX_NAMED).cloned());
        let missing = Vec::from_iter(
            (self.skills.iter()).filter_map(|skill| Some((&skill.name, skill.reason.as_ref()?))),
        );
        if missing.len() > MAX_NAMED {
            lines.push(format!(
                "the model is not offered {} of the {} skills; `lnk agent context` says what each needs",
                missing.len(),
                self.skills.len()
            ));
        } else {
            lines.extend(missing.iter().map(|(name, reason)| {
                format!("the model is not offered the skill {name}: {reason}")
            }));
        }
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
}

impl<'a> Seen<'a> {
    fn in_text(text: &'a str) -> Self {
        let lines = text
            .lines()
            .flat_map(|line| [line.trim(), markdown::bare(line)]);
        Self {
            lines: lines.collect(),
        }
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
