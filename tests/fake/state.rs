//! The fake harness's state: SOUL.md, AGENTS.md, MEMORY.md, `skills/` and `sessions/` in its home.
//! `tools` lists MCP servers, and MEMORY.md is withheld from the model while `withheld` exists.

use std::io;
use std::path::Path;

use link_plugin::asp::{
    Document, Imported, Kind, Memory, RelativeName, Session, Skills, State, Tool,
};
use link_plugin::block::BlockFile;
use link_plugin::own::OwnFile;
use link_plugin::setup::Place;
use link_plugin::{carry, files};
use serde_json::{Value, json};

const MEMORY: &str = "MEMORY.md";
const ROOM: usize = 20_000;

fn file(home: &Path, name: &str) -> OwnFile {
    let file = BlockFile {
        path: home.join(name),
        record: home.join(".lnk").join(name),
    };
    OwnFile {
        file,
        seed: String::new(),
        keeps_corrections: name == MEMORY,
    }
}

pub fn prompt(home: &Path) -> String {
    let read = |name: &str| {
        files::read_text(&home.join(name))
            .unwrap()
            .unwrap_or_default()
    };
    let memory = if home.join("withheld").exists() {
        file(home, MEMORY)
            .file
            .read()
            .unwrap()
            .block
            .unwrap_or_default()
    } else {
        read(MEMORY)
    };
    let folders = [home.join("skills"), read("skills-folder").into()];
    let skills = folders
        .iter()
        .flat_map(|folder| std::fs::read_dir(folder).into_iter().flatten());
    let skills =
        Vec::from_iter(skills.map(|skill| skill.unwrap().file_name().into_string().unwrap()));
    [skills.join(" "), read("SOUL.md"), read("AGENTS.md"), memory].join("\n")
}

pub fn revision(place: &Place) -> Option<String> {
    let names = ["SOUL.md", "AGENTS.md", MEMORY, "withheld", "skills-folder"];
    files::revision(names.map(|name| place.home.join(name)))
}

pub fn export(place: &Place, kinds: &[Kind]) -> io::Result<State> {
    let (home, mut state) = (&place.home, State::default());
    let document = |name: &'static str| {
        let untrusted = name == MEMORY && home.join("withheld").exists();
        let text = file(home, name).read()?.text;
        io::Result::Ok(vec![Document {
            source: place.harness.clone(),
            name: RelativeName::literal(name),
            text,
            untrusted,
        }])
    };
    for kind in kinds {
        match kind {
            Kind::Persona => state.persona = Some(document("SOUL.md")?),
            Kind::Instructions => state.instructions = Some(document("AGENTS.md")?),
            Kind::Memory => {
                state.memory = Some(Memory {
                    notes: document(MEMORY)?,
                    forget: file(home, MEMORY).read()?.struck,
                    folder: None,
                })
            }
            Kind::Skills => {
                state.skills = Some(Skills {
                    own: carry::skills(&home.join("skills"), &mut state.omissions)?,
                    folder: None,
                })
            }
            Kind::Tools => {
                let names = files::read_text(&home.join("tools"))?.unwrap_or_default();
                state.tools = Some(
                    names
                        .lines()
                        .map(|name| Tool { name: name.into() })
                        .collect(),
                );
            }
            Kind::Sessions => {
                let sessions = carry::walk(&home.join("sessions"), &mut drop)?
                    .into_iter()
                    .filter_map(|path| {
                        // Marks, and files that are still being written, have other names.
                        let name = hex::decode(path.file_name()?.as_encoded_bytes()).ok()?;
                        Some(Session {
                            id: String::from_utf8(name).unwrap(),
                            updates: files::read_json(&path).unwrap(),
                        })
                    });
                state.sessions = Some(
                    sessions
                        .filter(|session| session.id.contains(':'))
                        .collect(),
                );
            }
        }
    }
    Ok(state)
}

pub fn import(place: &Place, state: State) -> io::Result<Imported> {
    let (home, harness) = (&place.home, place.harness.as_str());
    let mut imported = Imported {
        taken: state.counts().into_keys().collect(),
        ..Imported::default()
    };
    let set = |name: &str, documents: &[Document], block: &str| {
        let (file, wanted) = (file(home, name), carry::own(documents, harness, name));
        file.file.write(
            &file
                .read()?
                .into_bytes(wanted.map(|document| document.text.as_str())),
            block,
        )
    };
    for (name, documents) in [
        ("SOUL.md", state.persona),
        ("AGENTS.md", state.instructions),
    ] {
        documents.map_or(Ok(()), |documents| {
            set(name, &documents, &carry::join(&documents, harness))
        })?;
    }
    if let Some(memory) = state.memory {
        let (block, omission) = carry::render(&memory, harness, ROOM);
        imported.not_taken.extend(omission);
        set(MEMORY, &memory.notes, &block)?;
        if carry::own(&memory.notes, harness, MEMORY).is_some_and(|note| !note.untrusted) {
            files::remove(&home.join("withheld"))?;
        }
    }
    if let Some(folder) = state.skills.and_then(|skills| skills.folder) {
        files::write(&home.join("skills-folder"), folder.to_str().unwrap())?;
    }
    for session in state.sessions.into_iter().flatten() {
        let path = home.join("sessions").join(hex::encode(&session.id));
        let mut history: Vec<Value> = files::read_json(&path)?;
        let mark = path.with_extension("taken");
        let mut taken: Option<i64> = files::read_json(&mark)?;
        for exchange in session.exchanges() {
            if Some(exchange.turn) > taken {
                history.push(json!({"role": "user", "content": exchange.message}));
                history.push(json!({"role": "assistant", "content": exchange.answer}));
                taken = Some(exchange.turn);
            }
        }
        files::write(&mark, json!(taken).to_string())?;
        files::write(&path, json!(history).to_string())?;
    }
    Ok(imported)
}
