//! How much of the agent reached the model, judged by a real request.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use link_plugin::files;
use serde::{Deserialize, Serialize};

use crate::agent::{Agent, AgentError, INSTRUCTIONS, PERSONA};
use crate::relay::Prompt;

#[derive(Debug, Serialize, Deserialize)]
pub struct Context {
    pub files: Vec<FileReach>,
    pub skills: Vec<SkillReach>,
    pub tools: Vec<String>,
    pub request_bytes: usize,
    pub system_prompt: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FileReach {
    pub name: String,
    pub reach: Reach,
    /// Counting those that are not blank.
    pub lines: usize,
    pub lines_seen: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Reach {
    Whole,
    Cut,
    Missing,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SkillReach {
    pub name: String,
    pub offered: bool,
}

impl Context {
    pub fn of(agent: &Agent, prompt: Prompt) -> Result<Self, AgentError> {
        let seen = Seen::in_text(&prompt.system);
        let documents = [agent.documents(&PERSONA)?, agent.documents(&INSTRUCTIONS)?].concat();
        let skills = agent
            .skill_names()?
            .into_iter()
            .map(|(folder, name)| SkillReach {
                offered: seen.has_word(&name) || seen.has_word(&folder),
                name: folder,
            });
        Ok(Self {
            files: documents
                .iter()
                .map(|document| seen.reach(document.name.as_str(), &document.text))
                .collect(),
            skills: skills.collect(),
            tools: prompt.tools,
            request_bytes: prompt.bytes,
            system_prompt: prompt.system,
        })
    }

    /// One line for each thing that did not arrive.
    pub fn shortfalls(&self) -> Vec<String> {
        let files = self
            .files
            .iter()
            .filter(|file| file.reach != Reach::Whole)
            .map(|file| {
                format!(
                    "the model sees {} of the {} lines of {}",
                    file.lines_seen, file.lines, file.name
                )
            });
        let skills = self.skills.iter().filter(|skill| !skill.offered);
        files
            .chain(skills.map(|skill| format!("the model is not offered the skill {}", skill.name)))
            .collect()
    }
}

/// Keeps a dry turn's request, for when the agent is stopped.
pub fn save(agent: &Agent, prompt: &Prompt) -> io::Result<()> {
    files::write(&saved_path(agent), serde_json::to_vec(prompt)?).map(drop)
}

pub fn saved(agent: &Agent) -> io::Result<Option<Prompt>> {
    Ok(files::read(&saved_path(agent))?
        .map(|bytes| serde_json::from_slice(&bytes))
        .transpose()?)
}

fn saved_path(agent: &Agent) -> PathBuf {
    agent.private().join("dry-turn.json")
}

struct Seen<'a> {
    lines: HashSet<&'a str>,
    words: HashSet<&'a str>,
}

impl<'a> Seen<'a> {
    fn in_text(text: &'a str) -> Self {
        let words = text.split(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_'));
        Self {
            lines: text.lines().map(str::trim).collect(),
            words: words.collect(),
        }
    }

    fn has_word(&self, name: &str) -> bool {
        self.words.contains(name)
            || (name.contains([' ', '.']) && self.lines.iter().any(|line| line.contains(name)))
    }

    fn reach(&self, name: &str, text: &str) -> FileReach {
        let lines = Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty()));
        let lines_seen = lines
            .iter()
            .filter(|line| self.lines.contains(*line))
            .count();
        let reach = match lines_seen {
            all if all == lines.len() => Reach::Whole,
            0 => Reach::Missing,
            _ => Reach::Cut,
        };
        FileReach {
            name: name.into(),
            reach,
            lines: lines.len(),
            lines_seen,
        }
    }
}
