//! Giving and taking the agent's state. Only conversations need the release.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use link_plugin::asp::{
    Document, Imported, Kind, Memory, Omission, RelativeName, Session, Skills, State,
};
use link_plugin::setup::Place;
use link_plugin::skills::Shelf;
use link_plugin::{carry, describe, files};
use serde::Deserialize;
use serde_json::json;

use crate::manifest::{MIN_WINDOW, NAME};
use crate::{Error, layout, memory, python, settings, soul, struck};

/// In the given folder: the owner's notes and the other harnesses' memory.
const NOTES: &str = "memory.md";

pub async fn export(place: &Place, kinds: &[Kind]) -> State {
    carry::export(kinds, async |kind, state| give(place, kind, state).await).await
}

/// Covers what an export reads of texts and skills, and what an import writes.
pub fn revision(place: &Place) -> Option<String> {
    let given = ["persona.md", "instructions.md", NOTES];
    let given = given.map(|name| layout::given(place).join(name));
    let Shelf { own, links } = shelf(place);
    files::revision(
        own_files(place)
            .chain(given)
            .chain([own, links, struck::folder(place)]),
    )
}

fn own_files(place: &Place) -> impl Iterator<Item = PathBuf> {
    let memory = memory::FILES.map(|name| memory::path(place, name));
    memory
        .into_iter()
        .chain([layout::state(place).join(soul::FILE)])
}

async fn give(place: &Place, kind: Kind, state: &mut State) -> Result<(), Error> {
    match kind {
        Kind::Sessions if !layout::state(place).join("state.db").exists() => {
            state.sessions = Some(Vec::new());
        }
        Kind::Sessions => {
            let question = json!({"export": carry::MAX_KIND_BYTES});
            let given: State = python::ask(place, "sessions", question).await?;
            state.sessions = given.sessions;
            state.omissions.extend(given.omissions);
        }
        Kind::Persona => {
            state.persona = Some(Vec::from_iter(document(soul::FILE, soul::read(place)?)?));
        }
        // An AGENTS.md that Hermes reads lies among the user's files, and stays there.
        Kind::Instructions => state.instructions = Some(Vec::new()),
        Kind::Skills => {
            let own = carry::skills(&shelf(place).own, &mut state.omissions)?;
            state.skills = Some(Skills { own, folder: None });
        }
        Kind::Memory => {
            let mut own = Memory::default();
            for name in memory::FILES {
                own.notes
                    .extend(document(name, memory::read(place, name)?)?);
            }
            let given = files::read_text(&layout::given(place).join(NOTES))?;
            own.forget = struck::corrections(place, &given.unwrap_or_default())?;
            state.memory = Some(own);
        }
        Kind::Tools => state.tools = Some(settings::tools(place)?),
    }
    Ok(())
}

fn document(name: &'static str, text: String) -> io::Result<Option<Document>> {
    carry::document(NAME, RelativeName::literal(name), text)
}

fn shelf(place: &Place) -> Shelf {
    Shelf {
        own: layout::state(place).join("skills"),
        links: layout::given(place).join("skills"),
    }
}

pub async fn import(place: &Place, state: State) -> Result<Imported, Error> {
    let mut imported = Imported::default();
    let room = carry::room(place.model()?.map_or(MIN_WINDOW, |model| model.window));
    // The launcher adds these to the system prompt itself: Hermes scans, cuts or expands whatever
    // comes by its own ways.
    let show = |name, text: String| files::write(&layout::given(place).join(name), text);

    if let Some(persona) = &state.persona {
        show("persona.md", carry::join(persona, NAME))?;
        let write = |_: &str, text: &str| soul::write(place, text);
        take(&mut imported, Kind::Persona, persona, &[soul::FILE], write);
    }
    if let Some(instructions) = &state.instructions {
        show("instructions.md", carry::join(instructions, NAME))?;
        take(
            &mut imported,
            Kind::Instructions,
            instructions,
            &[],
            |_, _| Ok(()),
        );
    }
    if let Some(remembered) = &state.memory {
        let (text, left_out) = carry::render(remembered, NAME, room);
        // An export has just told Link of these, and the owner may since have restored one.
        files::remove(&struck::folder(place))?;
        show(NOTES, text)?;
        imported.not_taken.extend(left_out);
        let write = |name: &str, text: &str| memory::write(place, name, text);
        take(
            &mut imported,
            Kind::Memory,
            &remembered.notes,
            &memory::FILES,
            write,
        );
    }
    if let Some(offered) = &state.skills {
        let shadowed = shelf(place).offer(offered.folder.as_deref())?;
        imported.not_taken.extend(shadowed);
        imported.taken.push(Kind::Skills);
    }
    if let Some(sessions) = &state.sessions {
        match append(place, sessions).await {
            Ok(ids) => {
                imported.sessions = ids;
                imported.taken.push(Kind::Sessions);
            }
            Err(error) => imported.not_taken.push(Omission {
                kind: Kind::Sessions,
                reason: describe(&error),
            }),
        }
    }
    if state.tools.is_some() {
        imported.not_taken.push(Omission {
            kind: Kind::Tools,
            reason: "an MCP server's name is not enough to start it".into(),
        });
    }
    if state.persona.is_some() || state.memory.is_some() {
        for path in own_files(place).filter(|path| path.is_file()) {
            files::convert_to_utf8(&path)?;
        }
        match withheld(place, room).await {
            Ok(withheld) => imported.not_taken.extend(withheld),
            Err(error) => eprintln!("cannot ask Hermes's scanner: {}", describe(&error)),
        }
    }
    Ok(imported)
}

/// Writes the documents that are Hermes's own. If one of its files cannot be read, the kind counts
/// as not taken, so that Link offers it again.
fn take(
    imported: &mut Imported,
    kind: Kind,
    documents: &[Document],
    own_files: &[&str],
    write: impl Fn(&str, &str) -> io::Result<()>,
) {
    let mut is_taken = true;
    for Document { name, text, .. } in documents.iter().filter(|it| it.source == NAME) {
        let reason = if !own_files.contains(&name.as_str()) {
            format!("Hermes keeps no {kind} in {name}")
        } else if let Err(error) = write(name.as_str(), text) {
            is_taken = false;
            describe(&error)
        } else {
            continue;
        };
        imported.not_taken.push(Omission { kind, reason });
    }
    imported.taken.extend(is_taken.then_some(kind));
}

/// Adds each thread's new exchanges to its session, and returns the sessions' ids.
async fn append(place: &Place, sessions: &[Session]) -> Result<BTreeMap<String, String>, Error> {
    if sessions.is_empty() {
        return Ok(BTreeMap::new());
    }
    let threads = sessions
        .iter()
        .map(|session| (&session.id, session.exchanges()));
    let question = json!({"import": Vec::from_iter(threads)});
    python::ask(place, "sessions", question).await
}

/// What of its own persona and memory Hermes keeps from the model, without a word to anyone.
async fn withheld(place: &Place, room: usize) -> Result<Vec<Omission>, Error> {
    /// The rules that each text breaks.
    #[derive(Deserialize)]
    struct Verdicts {
        persona: Vec<String>,
        entries: Vec<Vec<String>>,
    }

    let persona = soul::whole(place)?;
    let entries = memory::FILES.map(|name| memory::entries(place, name));
    let entries = entries
        .into_iter()
        .collect::<io::Result<Vec<_>>>()?
        .concat();
    if entries.is_empty() && soul::read(place)?.is_empty() {
        return Ok(Vec::new());
    }
    let question = json!({"persona": persona, "entries": entries});
    let verdicts: Verdicts = python::ask(place, "scan", question).await?;

    let mut omissions = Vec::new();
    let mut omit = |kind, reason| omissions.push(Omission { kind, reason });
    let advice = "move its text to Persona.md";
    if !verdicts.persona.is_empty() {
        let rules = verdicts.persona.join(", ");
        let reason = format!("Hermes's scanner withholds its own SOUL.md ({rules}); {advice}");
        omit(Kind::Persona, reason);
    } else if persona.chars().count() > room {
        let reason = format!("Hermes cuts its own SOUL.md to {room} characters; {advice}");
        omit(Kind::Persona, reason);
    }
    for (entry, rules) in entries.iter().zip(verdicts.entries) {
        if !rules.is_empty() {
            let (opening, rules) = (String::from_iter(entry.chars().take(60)), rules.join(", "));
            let reason = format!("Hermes's scanner withholds its own entry {opening:?} ({rules})");
            omit(Kind::Memory, reason);
        }
    }
    Ok(omissions)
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

    #[tokio::test]
    async fn without_a_release_all_but_conversations_travel_and_nothing_multiplies() {
        let scratch = tempfile::tempdir().unwrap();
        let place = crate::scratch_place(scratch.path());
        files::write(&layout::state(&place).join("state.db"), "").unwrap();
        let (persona, fact) = (
            note(NAME, "SOUL.md", "Be brief.\n"),
            note(NAME, "MEMORY.md", "- Miso\n  is grey\n- Rex\n"),
        );
        let state = |persona: &Document, fact: &Document| State {
            persona: Some(vec![note("link", "Persona.md", "Rhyme."), persona.clone()]),
            memory: Some(Memory {
                notes: vec![note("other", "MEMORY.md", "- foreign"), fact.clone()],
                ..Memory::default()
            }),
            ..State::default()
        };
        let kinds = [Kind::Sessions, Kind::Persona, Kind::Memory];

        let imported = import(&place, state(&persona, &fact)).await.unwrap();
        assert_eq!(imported.not_taken, []);
        let given = export(&place, &kinds).await;
        assert_eq!(given.persona.unwrap(), [persona]);
        assert_eq!(given.memory.unwrap().notes, [fact]);
        assert!(matches!(&given.omissions[..], [only] if only.kind == Kind::Sessions));

        let emptied = state(&note(NAME, "SOUL.md", ""), &note(NAME, "MEMORY.md", ""));
        import(&place, emptied).await.unwrap();
        let counts = export(&place, &kinds).await.counts();
        assert_eq!(counts, [(Kind::Persona, 0), (Kind::Memory, 0)].into());
    }
}
