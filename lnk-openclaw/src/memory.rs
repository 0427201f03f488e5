//! OpenClaw's memory: MEMORY.md, USER.md and the notes in `memory/`.

use std::collections::BTreeSet;

use fs_err as fs;
use link_plugin::asp::{Document, Kind, Memory, Omission, RelativeName};
use link_plugin::block::BlockFile;
use link_plugin::{carry, files, markdown};

use crate::Error;
use crate::guard::Guard;
use crate::manifest::NAME;
use crate::workspace::{MEMORY, Workspace};

const USER: &str = "USER.md";
const NOTES: &str = "memory";
/// Left free in MEMORY.md for the block's markers, and for what one turn may add.
const HEADROOM: usize = 2000;

pub fn export(workspace: &Workspace, omissions: &mut Vec<Omission>) -> Result<Memory, Error> {
    let untrusted = Guard::open(&workspace.folder)?.untrusted()?;
    let mut omit = |reason| {
        omissions.push(Omission {
            kind: Kind::Memory,
            reason,
        })
    };
    let mut names = Vec::from([MEMORY, USER].map(RelativeName::literal));
    let mut room = carry::MAX_KIND_BYTES;
    for path in carry::walk(&workspace.folder.join(NOTES), &mut omit)?
        .iter()
        .rev()
    {
        match (
            carry::name_under(&workspace.folder, path),
            room.checked_sub(fs::metadata(path)?.len()),
        ) {
            // OpenClaw's own indexes.
            (Ok(name), _) if name.as_str().contains("/.") => {}
            (Ok(name), Some(left)) if name.as_str().ends_with(".md") => {
                room = left;
                names.push(name);
            }
            _ => omit(format!(
                "{} is not Markdown, or is past the limit of 24 MiB",
                path.display()
            )),
        }
    }

    let mut memory = Memory::default();
    for name in names {
        let own = workspace.file(name.as_str())?.read()?;
        let untrusted = untrusted.contains(name.as_str());
        // What a turn that read untrusted text struck out is no correction.
        memory
            .forget
            .extend(own.struck.into_iter().filter(|_| !untrusted));
        memory.notes.push(Document {
            source: NAME.into(),
            name,
            text: own.text,
            untrusted,
        });
    }
    Ok(memory)
}

/// Covers the workspace's texts, and which of them OpenClaw withholds.
pub fn revision(workspace: &Workspace) -> Option<String> {
    let names = [MEMORY, USER, NOTES, "SOUL.md", "IDENTITY.md", "AGENTS.md"];
    let texts = files::revision(names.map(|name| workspace.folder.join(name)))?;
    let untrusted = Guard::open(&workspace.folder).ok()?.untrusted().ok()?;
    Some(format!("{texts} {:?}", BTreeSet::from_iter(untrusted)))
}

/// Puts what is remembered elsewhere into Link's block in MEMORY.md, within the `cap` on one file.
/// While OpenClaw withholds that file, or fills most of it, the text is returned instead, to go
/// into another.
pub fn import(
    workspace: &Workspace,
    memory: &Memory,
    cap: usize,
    omissions: &mut Vec<Omission>,
) -> Result<String, Error> {
    let guard = Guard::open(&workspace.folder)?;
    let write = |file: &BlockFile, name: &str, own: &[u8], block: &str| {
        if files::read(&file.path)?.unwrap_or_default() != BlockFile::contents(own, block) {
            guard.expect_edit(name)?;
        }
        Ok::<_, Error>(file.write(own, block)?)
    };
    let replaced = memory
        .notes
        .iter()
        .filter(|note| note.source == NAME && is_memory(note.name.as_str()));
    for note in replaced {
        let (name, file) = (note.name.as_str(), workspace.file(note.name.as_str())?);
        write(
            &file.file,
            name,
            &file.read()?.into_bytes(Some(&note.text)),
            "",
        )?;
        if !note.untrusted {
            guard.release(name)?;
        }
    }

    let file = workspace.file(MEMORY)?;
    let own = file.read()?.into_bytes(None);
    let render = |taken| carry::render(memory, NAME, cap.saturating_sub(taken + HEADROOM));
    let taken = markdown::size(&String::from_utf8_lossy(&own));
    let (mut block, mut omission) = render(taken);
    let mut displaced = String::new();
    if guard.untrusted()?.contains(MEMORY) || (omission.is_some() && taken > cap / 2) {
        block.clear();
        (displaced, omission) = render(cap / 2);
    }
    omissions.extend(omission);
    write(&file.file, MEMORY, &own, &block)?;
    Ok(displaced)
}

fn is_memory(name: &str) -> bool {
    [MEMORY, USER].contains(&name)
        || name
            .split_once('/')
            .is_some_and(|(folder, _)| folder == NOTES)
}
