//! What every plugin does alike with the state that it gives and takes.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;

use crate::asp::{
    Correction, Document, Kind, Memory, Omission, RelativeName, Skill, SkillFile, State,
};
use crate::files::{DERIVED, MAX_DEPTH};
use crate::{describe, markdown, skills};

/// The most that one export holds of skills, and of memory.
pub const MAX_KIND_BYTES: u64 = 24 << 20;
/// The file that `lnk agent memory add` writes, as a note's name.
pub const NOTES: &str = "Memory/notes.md";
const OWNERS_NOTES: &str = "## Notes that your owner gave Link";
const HARNESS_NOTES: &str = "## What you remembered while running on";
/// The most that one text may hold to be given.
const MAX_TEXT_BYTES: usize = 8 << 20;

/// The characters in a sixth of a window, at four to a token: the room that carried memory gets.
pub fn room(window: u32) -> usize {
    window as usize * 4 / 6
}

/// Has `give` add each kind. One that fails is left out and named, so nobody takes it for empty.
pub async fn export<E: std::error::Error>(
    kinds: &[Kind],
    give: impl AsyncFn(Kind, &mut State) -> Result<(), E>,
) -> State {
    let mut state = State::default();
    for &kind in kinds {
        if let Err(error) = give(kind, &mut state).await {
            let reason = describe(&error);
            state.omissions.push(Omission { kind, reason });
        }
    }
    state
}

/// One of the harness's own texts, unless it is empty.
pub fn document(harness: &str, name: RelativeName, text: String) -> io::Result<Option<Document>> {
    if text.len() > MAX_TEXT_BYTES {
        let cause = format!("{name} is larger than the limit of 8 MiB");
        return Err(io::Error::other(cause));
    }
    Ok((!text.trim().is_empty()).then(|| Document {
        source: harness.into(),
        name,
        text,
        untrusted: false,
    }))
}

/// The texts that come from elsewhere than `harness`, one after another.
pub fn join(documents: &[Document], harness: &str) -> String {
    let foreign = documents
        .iter()
        .filter(|document| document.source != harness);
    Vec::from_iter(foreign.map(|document| document.text.trim_end())).join("\n\n")
}

/// The text that an import wants the harness's own file `name` to hold, if it names that file.
pub fn own<'a>(documents: &'a [Document], harness: &str, name: &str) -> Option<&'a Document> {
    documents
        .iter()
        .find(|document| document.source == harness && document.name.as_str() == name)
}

/// What is remembered elsewhere, each note under its source, in at most `room` of
/// [`markdown::size`]. The notes are served in order, each from its end, where the newest entries
/// are. What does not fit is named to the model and, as an omission, to Link.
pub fn render(memory: &Memory, harness: &str, room: usize) -> (String, Option<Omission>) {
    let folder = memory
        .folder
        .as_deref()
        .unwrap_or(Path::new("Link's memory folder"))
        .display();
    let pointer = |count: usize| {
        format!(
            "\n{count} more entries do not fit here. Search the files in `{folder}` for them.\n"
        )
    };
    let mut room = room.saturating_sub(markdown::size(&pointer(usize::MAX)));
    let foreign = |note: &&Document| note.source != harness && !note.untrusted;
    let notes = Vec::from_iter(memory.notes.iter().filter(foreign));
    // Half the room is shared among the main notes, so that a long one cannot crowd out the rest.
    let share = room / 2 / notes.iter().filter(|note| note.is_main()).count().max(1);
    let reserved = |note: &Document| match note.is_main() {
        true => share.min(markdown::size(&heading(note)) + markdown::size(&note.text) + 1),
        false => 0,
    };
    room -= notes.iter().map(|note| reserved(note)).sum::<usize>();

    let (mut text, mut left_out) = (String::new(), 0);
    for note in notes {
        room += reserved(note);
        let heading = heading(note);
        let (newest, older) = markdown::newest(
            &note.text,
            room.saturating_sub(markdown::size(&heading) + 1),
        );
        left_out += older;
        if !newest.trim().is_empty() {
            let part = format!("{heading}{}\n", newest.trim_end());
            room = room.saturating_sub(markdown::size(&part));
            text += &part;
        }
    }
    let omission = (left_out > 0).then(|| {
        text += &pointer(left_out);
        let reason = format!(
            "{left_out} entries do not fit in the prompt; the agent is told to search {folder}"
        );
        Omission {
            kind: Kind::Memory,
            reason,
        }
    });
    (text.trim_start().to_owned(), omission)
}

fn heading(note: &Document) -> String {
    match (note.source.as_str(), note.name.as_str()) {
        (Document::LINK, NOTES) => format!("\n{OWNERS_NOTES}\n\n"),
        (Document::LINK, name) => format!("\n{OWNERS_NOTES} ({name})\n\n"),
        (source, name) => format!("\n{HARNESS_NOTES} {source} ({name})\n\n"),
    }
}

/// What has changed in each note of a text that [`render`] made.
pub fn corrections(rendered: &str, now: &str) -> Vec<Correction> {
    let (mut given, now) = (by_note(rendered), by_note(now));
    // Without its heading a note cannot be told from its neighbour, so none counts as struck.
    if given.keys().any(|heading| !now.contains_key(heading)) {
        let all_now: String = now.into_values().collect();
        let is_given: HashSet<_> = markdown::entries(rendered).into_iter().collect();
        let added = markdown::remove(&all_now, |entry| is_given.contains(entry)).0;
        return vec![Correction {
            given: String::new(),
            now: added,
        }];
    }
    let all = now.into_iter().map(|(heading, now)| Correction {
        given: given.remove(heading).unwrap_or_default(),
        now,
    });
    all.filter(|correction| correction.given != correction.now)
        .collect()
}

fn by_note(rendered: &str) -> BTreeMap<&str, String> {
    let (mut notes, mut heading) = (BTreeMap::<_, String>::new(), "");
    for line in rendered.split_inclusive('\n') {
        if line.starts_with(OWNERS_NOTES) || line.starts_with(HARNESS_NOTES) {
            heading = line.trim();
            notes.entry(heading).or_default();
        } else {
            *notes.entry(heading).or_default() += line;
        }
    }
    notes
}

/// The skills beneath `folder`, however they are grouped, and whatever cannot be given. A folder
/// beside them with no `SKILL.md` comes along as one, since they may share what it holds.
pub fn skills(folder: &Path, omissions: &mut Vec<Omission>) -> io::Result<Vec<Skill>> {
    let mut omit = |reason| {
        omissions.push(Omission {
            kind: Kind::Skills,
            reason,
        })
    };
    let files = walk(folder, &mut omit)?;
    let mut roots: Vec<&Path> = files
        .iter()
        .filter(|file| file.ends_with("SKILL.md"))
        .filter_map(|file| file.parent())
        .collect();
    roots.retain(|root| *root != folder && !root.strip_prefix(folder).is_ok_and(is_hidden));
    roots.sort();
    roots.dedup_by(|inner, outer| inner.starts_with(outer));
    roots.extend(shared_folders(folder, &files, &roots, &mut omit));

    let (mut skills, mut room) = (Vec::<Skill>::new(), MAX_KIND_BYTES);
    for root in roots {
        let start = files.partition_point(|file| file.as_path() < root);
        let own_files = Vec::from_iter(
            files[start..]
                .iter()
                .take_while(|file| file.starts_with(root)),
        );
        for name in ["node_modules", ".venv"]
            .into_iter()
            .filter(|name| root.join(name).exists())
        {
            omit(format!(
                "{}, which must be installed again",
                root.join(name).display()
            ));
        }
        match read_skill(root, &own_files, &mut room) {
            Ok(mut skill) => {
                // Two groups may each have a skill of this name.
                if skills.iter().any(|other| other.name == skill.name) {
                    skill.name =
                        RelativeName::new(name_under(folder, root)?.as_str().replace('/', "-"))
                            .map_err(io::Error::other)?;
                }
                skills.push(skill);
            }
            Err(error) => omit(format!("{}: {}", root.display(), describe(&error))),
        }
    }
    Ok(skills)
}

/// The outermost folders that hold some of `files` and no skill. A file that lies loose among the
/// skills is named to `omit`.
fn shared_folders<'a>(
    folder: &Path,
    files: &'a [PathBuf],
    skills: &[&Path],
    omit: &mut impl FnMut(String),
) -> Vec<&'a Path> {
    let groups: HashSet<_> = skills.iter().flat_map(|skill| skill.ancestors()).collect();
    let mut shared = Vec::new();
    // A `DESCRIPTION.md` only labels a group, which may be empty.
    for file in files
        .iter()
        .filter(|file| !file.ends_with("DESCRIPTION.md"))
    {
        let is_in_skill = file.ancestors().any(|up| skills.binary_search(&up).is_ok());
        if is_in_skill || file.strip_prefix(folder).is_ok_and(is_hidden) {
            continue;
        }
        let above = file.ancestors().skip(1);
        match above
            .take_while(|up| *up != folder && !groups.contains(up))
            .last()
        {
            Some(outermost) => shared.push(outermost),
            None => omit(format!("{} lies in no skill's folder", file.display())),
        }
    }
    shared.dedup();
    shared
}

pub(crate) fn is_hidden(path: &Path) -> bool {
    path.iter()
        .any(|part| part.as_encoded_bytes().starts_with(b"."))
}

fn read_skill(root: &Path, files: &[&PathBuf], room: &mut u64) -> io::Result<Skill> {
    let size = files
        .iter()
        .map(|file| Ok(fs::metadata(file)?.len()))
        .sum::<io::Result<u64>>()?;
    *room = room
        .checked_sub(size)
        .ok_or_else(|| io::Error::other("it would take the skills past the limit of 24 MiB"))?;
    let files = files.iter().map(|file| {
        let executable = fs::metadata(file)?.permissions().mode() & 0o100 != 0;
        Ok((
            name_under(root, file)?,
            SkillFile {
                contents: fs::read(file)?,
                executable,
            },
        ))
    });
    Ok(Skill {
        name: name_under(root.parent().unwrap_or(root), root)?,
        files: files.collect::<io::Result<_>>()?,
    })
}

pub fn name_under(folder: &Path, path: &Path) -> io::Result<RelativeName> {
    let name = path.strip_prefix(folder).ok().and_then(Path::to_str);
    RelativeName::new(name.ok_or_else(|| io::Error::other("a name is not UTF-8"))?)
        .map_err(io::Error::other)
}

/// The regular files beneath `folder`, sorted. Anything else is named to `omit`.
pub fn walk(folder: &Path, omit: &mut impl FnMut(String)) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut folders = Vec::from_iter(folder.is_dir().then(|| (folder.to_owned(), 0)));
    while let Some((folder, depth)) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            match entry.file_type()? {
                _ if DERIVED.iter().any(|derived| entry.file_name() == *derived) => {}
                kind if kind.is_file() => files.push(entry.path()),
                kind if kind.is_dir() && depth < MAX_DEPTH => {
                    folders.push((entry.path(), depth + 1))
                }
                _ if skills::is_offer(&entry.path()) => {}
                _ => omit(format!(
                    "{} is a link, a special file or too deep",
                    entry.path().display()
                )),
            }
        }
    }
    files.sort();
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files;

    fn note(source: &str, text: &str) -> Document {
        Document {
            source: source.into(),
            name: RelativeName::literal("a.md"),
            text: text.into(),
            untrusted: false,
        }
    }

    #[test]
    fn what_does_not_fit_is_counted_and_pointed_to() {
        let facts: String = (0..100).map(|n| format!("- fact {n} 🐟\n")).collect();
        let withheld = Document {
            untrusted: true,
            ..note("there", "- planted")
        };
        let notes = vec![note("here", "- own"), withheld, note("there", &facts)];
        let memory = Memory {
            notes,
            folder: Some("/m".into()),
            ..Memory::default()
        };

        let (text, omission) = render(&memory, "here", 600);
        assert!(markdown::size(&text) <= 600 && !text.contains("own") && !text.contains("planted"));
        let left_out = 100 - text.matches("- fact").count();
        assert!(text.contains(&format!("\n{left_out} more entries")) && omission.is_some());
        assert_eq!(render(&memory, "here", 5000).1, None);
    }

    #[test]
    fn grouped_skills_are_found_and_links_are_named_not_followed() {
        let scratch = tempfile::tempdir().unwrap();
        for name in [
            "a/x/SKILL.md",
            "a/x/inner/SKILL.md",
            "a/x-2/SKILL.md",
            "b/x/SKILL.md",
            ".hub/y/SKILL.md",
            "loose.md",
            "shared/lib/store.py",
            "empty/DESCRIPTION.md",
        ] {
            files::write(&scratch.path().join(name), name).unwrap();
        }
        fs::os::unix::fs::symlink("/", scratch.path().join("a/x/link")).unwrap();
        let mut omissions = Vec::new();
        let found = skills(scratch.path(), &mut omissions).unwrap();
        let shape = Vec::from_iter(
            found
                .iter()
                .map(|skill| (skill.name.as_str(), skill.files.len())),
        );
        assert_eq!(shape, [("x", 2), ("x-2", 1), ("b-x", 1), ("shared", 1)]);
        assert_eq!(omissions.len(), 2);
    }
}
