//! What a harness is given: all that the agent has from elsewhere.

use std::io;
use std::path::PathBuf;

use link_plugin::asp::{self, Document, Kind, RelativeName, Skills, State};
use link_plugin::{describe, files, markdown, skills};
use lnk_agent::config::Config;
use lnk_agent::memory::Mirror;
use lnk_agent::{Agent, local, memory};
use sandbox_profiles::Sandbox;

use super::adopt::{self, Adopted};
use super::guide::guide;
use crate::shell::advice;

/// What a harness is to take up as its own, of each kind.
pub type Pending = [(Kind, Vec<Document>)];

pub fn for_harness(
    agent: &Agent,
    sandbox: &Sandbox,
    config: Option<&Config>,
    harness: &str,
    pending: &Pending,
) -> io::Result<State> {
    let with_pending = |kind: Kind, mut documents: Vec<Document>| {
        let own = pending.iter().filter(|(of, _)| *of == kind);
        documents.extend(own.flat_map(|(_, own)| own).cloned());
        documents
    };
    let persona = foreign_documents(agent, Kind::Persona, harness)?;
    let mut instructions = foreign_documents(agent, Kind::Instructions, harness)?;
    let mut guide = guide(agent, config);
    guide.text += &format!("\n\n{}", advice::of_sandbox(sandbox, config));
    instructions.insert(0, guide);
    Ok(State {
        persona: Some(with_pending(Kind::Persona, persona)),
        instructions: Some(with_pending(Kind::Instructions, instructions)),
        memory: Some(asp::Memory {
            notes: with_pending(Kind::Memory, foreign_notes(agent, harness)?),
            folder: Some(agent.memory()),
            forget: Vec::new(),
        }),
        skills: Some(Skills {
            folder: Some(local::skills_folder(agent)),
            own: Vec::new(),
        }),
        ..State::default()
    })
}

/// A value that differs once anything has changed that [`for_harness`] gives. No file is read.
pub fn revision(agent: &Agent, config: &Config) -> Option<String> {
    Some(memory::revision(agent, skill_indexes(agent))? + &guide(agent, Some(config)).text)
}

/// The same, leaving out the harness's own notes. `None` if it is to be given any of those.
pub fn foreign_revision(
    agent: &Agent,
    config: Option<&Config>,
    harness: &str,
    pending: &Pending,
) -> Option<String> {
    let declined = Mirror::of(agent, harness).declined(Kind::Memory).ok()?;
    if !declined.is_empty() || pending.iter().any(|(_, own)| !own.is_empty()) {
        return None;
    }
    let files = memory::revision_without(agent, harness, vec![adopt::record_path(agent)])?;
    Some(files + &guide(agent, config).text)
}

/// A harness reads each `SKILL.md` by itself, as UTF-8, so one in UTF-16 is saved again.
pub fn convert_skills(agent: &Agent) {
    for index in skill_indexes(agent).iter().filter(|index| index.is_file()) {
        if let Err(error) = files::convert_to_utf8(index) {
            tracing::warn!("{}", describe(&error));
        }
    }
}

/// The cause, for each skill whose `SKILL.md` cannot be read.
pub fn unreadable_skills(agent: &Agent) -> Vec<String> {
    let indexes = skill_indexes(agent);
    let errors = indexes.iter().filter_map(|it| files::read_text(it).err());
    errors.map(|error| describe(&error)).collect()
}

fn skill_indexes(agent: &Agent) -> Vec<PathBuf> {
    let entries = agent.skills().read_dir().into_iter().flatten().flatten();
    let folders = entries.map(|entry| entry.path()).filter(|it| it.is_dir());
    let mut indexes = Vec::from_iter(folders.map(|folder| folder.join(skills::INDEX)));
    indexes.sort();
    indexes
}

/// The agent's documents, without what is in the harness's own or in an earlier one.
fn foreign_documents(agent: &Agent, kind: Kind, harness: &str) -> io::Result<Vec<Document>> {
    let adopted = Adopted::open(agent).map_err(io::Error::other)?;
    let mut given = vec![adopt::own_text(agent, harness, kind)?];
    let mut documents = agent.documents(kind)?;
    documents.retain(|document| !adopted.is_copy_of(harness, document));
    for document in &mut documents {
        let whole = document.text.clone();
        document.text = given
            .iter()
            .fold(whole.clone(), |text, given| markdown::without(&text, given));
        given.push(whole);
    }
    documents.retain(|document| !document.text.trim().is_empty());
    Ok(documents)
}

/// The notes that the harness does not hold itself, but for withheld ones.
fn foreign_notes(agent: &Agent, harness: &str) -> io::Result<Vec<Document>> {
    let declined = Mirror::of(agent, harness).declined(Kind::Memory)?;
    let mut notes = memory::notes(agent)?;
    for note in &mut notes {
        if note.source == harness
            && declined.contains(&note.name)
            && let Ok(name) = RelativeName::new(memory::place(note))
        {
            (note.source, note.name) = (Document::LINK.into(), name);
        }
    }
    notes.retain(|note| note.source != harness && !note.untrusted);
    Ok(notes)
}
