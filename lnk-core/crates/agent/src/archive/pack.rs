//! Writing an archive.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use fs_err as fs;
use link_plugin::files::STAGED;
use tar::{EntryType, Header};

use super::{
    ArchiveError, CHATS, FORMAT, HOMES, LABEL, LIMITS, NOT_IN_A_FORK, may_travel, stays_in_home,
};
use crate::journal::Journal;
use crate::unpack::Limits;
use crate::untrusted::Node;
use crate::{Agent, FileId, local, untrusted};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Whole,
    /// Who the agent is and what it knows, without its chats and the user's files.
    Fork,
}

/// Where to read each file and folder at the top of an archive, by its name there.
pub type Entries = BTreeMap<String, PathBuf>;

/// What an archive holds, and what it lacks.
#[derive(Debug, Default)]
pub struct Exported {
    packed: BTreeSet<String>,
    /// Those of `packed` that hold something which could not be read.
    incomplete: BTreeSet<String>,
    pub left_out: Vec<String>,
    pub not_carried: Vec<String>,
}

impl Exported {
    /// What the archive lacks, a line for each.
    pub fn omissions(&self) -> Vec<&str> {
        let lines = self.left_out.iter().chain(&self.not_carried);
        lines.map(String::as_str).collect()
    }

    /// The names in the agent's folder of which the archive holds every file.
    pub fn whole(&self) -> impl Iterator<Item = &String> {
        self.packed.difference(&self.incomplete)
    }

    pub fn leave_out(&mut self, agent: &Agent, path: &Path, node: &Node) {
        self.left_out.push(match node {
            Node::Link(target) => format!("{}, a link to {}", path.display(), target.display()),
            Node::Special => format!("{}, a socket, pipe or device", path.display()),
            _ => {
                let top = path.iter().next().unwrap_or_default();
                self.incomplete.insert(top.to_string_lossy().into());
                untrusted::unreadable(&agent.folder().join(path)).to_string()
            }
        });
    }
}

/// What of the agent's folder may go in an archive. The rest is named, but for Link's own parts.
pub fn entries(agent: &Agent, scope: Scope, exported: &mut Exported) -> io::Result<Entries> {
    let mut entries = Entries::new();
    for entry in fs::read_dir(agent.folder())? {
        let entry = entry?;
        let (name, path) = (
            entry.file_name().to_string_lossy().into_owned(),
            entry.path(),
        );
        if HOMES.contains(&&*name) {
            exported.left_out.extend(loose_files(&name, &path));
            continue;
        }
        if name == local::NAME {
            let line = format!("{name}, which holds what the agent installed or logged into");
            exported
                .left_out
                .extend(local::is_used(agent).then_some(line));
            continue;
        }
        if path == agent.private()
            || name.starts_with(STAGED)
            || (scope == Scope::Fork && NOT_IN_A_FORK.contains(&&*name))
        {
            continue;
        }
        let reason = if !name.is_ascii() {
            "whose name is not ASCII; rename it, or move it into Home"
        } else if !may_travel(&name) || name == CHATS {
            "whose name is hidden, or is one that Link uses"
        } else if !(path.is_file() || entry.file_type()?.is_dir()) {
            "which is not a plain file or folder"
        } else {
            entries.insert(name, path);
            continue;
        };
        exported.left_out.push(format!("{name}, {reason}"));
    }
    Ok(entries)
}

/// The files that lie beside the programs' homes in `folder`, where Link puts none.
fn loose_files(name: &str, folder: &Path) -> impl Iterator<Item = String> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| !entry.path().is_dir())
        .map(move |entry| {
            let file = entry.file_name();
            format!(
                "{name}/{}, since an archive holds nothing of {name}",
                file.display()
            )
        })
}

/// Writes `entries` to `out`, and the agent's chats if `scope` has them.
pub fn pack(
    agent: &Agent,
    entries: Entries,
    scope: Scope,
    out: &File,
    exported: &mut Exported,
) -> Result<(), ArchiveError> {
    let tar = tar::Builder::new(GzEncoder::new(BufWriter::new(out), Compression::fast()));
    let mut packer = Packer {
        tar,
        room: LIMITS,
        agent,
        exported,
    };
    let label = serde_json::json!({"format": FORMAT, "agent": agent.name()}).to_string();
    packer.tar.append_data(
        &mut header(EntryType::Regular, 0o644, label.len() as u64),
        LABEL,
        label.as_bytes(),
    )?;
    if scope == Scope::Whole {
        let mut chats = tempfile::tempfile_in(agent.private())?;
        Journal::open(agent)?.write_history(BufWriter::new(&chats))?;
        chats.rewind()?;
        packer.add(CHATS.as_ref(), Node::File(chats))?;
    }
    let itself = out.metadata()?;
    for (name, path) in entries {
        if path.is_file() {
            // One that cannot be read is an error, since it may be the contract.
            packer.add(name.as_ref(), Node::File(fs::File::open(path)?.into_file()))?;
        } else {
            packer.add_folder(name.as_ref(), &path, &itself)?;
        }
        packer.exported.packed.insert(name);
    }
    packer.tar.into_inner()?.finish()?.flush()?;
    Ok(out.sync_all()?)
}

struct Packer<'a, W: Write> {
    tar: tar::Builder<W>,
    room: Limits,
    agent: &'a Agent,
    exported: &'a mut Exported,
}

impl<W: Write> Packer<'_, W> {
    /// `archive` is the file being written, which may lie in the folder.
    fn add_folder(
        &mut self,
        name: &Path,
        folder: &Path,
        archive: &std::fs::Metadata,
    ) -> Result<(), ArchiveError> {
        if folder.read_dir().is_err() {
            return self.add(name, Node::Unreadable);
        }
        let is_archive = |file: &File| FileId::of(file) == Some(archive.into());
        let walked = untrusted::walk(folder, &mut |path, node| {
            if !matches!(&node, Node::File(file) if is_archive(file)) {
                self.add(&name.join(path), node).map_err(io::Error::other)?;
            }
            Ok(true)
        });
        walked.map_err(|error| error.downcast().unwrap_or_else(ArchiveError::Io))
    }

    fn add(&mut self, path: &Path, node: Node) -> Result<(), ArchiveError> {
        match node {
            Node::Folder => {
                self.room.take(0)?;
                self.tar.append_data(
                    &mut header(EntryType::Directory, 0o755, 0),
                    path,
                    io::empty(),
                )?;
            }
            Node::File(file) => {
                let about = file.metadata()?;
                self.room.take(about.len())?;
                let mut header = header(EntryType::Regular, about.mode() & 0o777, about.len());
                header.set_mtime(about.mtime().try_into().unwrap_or_default());
                // The length is fixed by now, even if the agent is writing the file.
                self.tar.append_data(
                    &mut header,
                    path,
                    file.chain(io::repeat(0)).take(about.len()),
                )?;
            }
            Node::Link(target) if stays_in_home(path, &target) => {
                self.room.take(0)?;
                self.tar
                    .append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target)?;
            }
            other => self.exported.leave_out(self.agent, path, &other),
        }
        Ok(())
    }
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_mtime(
        jiff::Timestamp::now()
            .as_second()
            .try_into()
            .unwrap_or_default(),
    );
    header
}
