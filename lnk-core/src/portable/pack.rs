//! Writing an archive.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use fs_err as fs;
use tar::{EntryType, Header};

use super::{
    ArchiveError, CHATS, FORMAT, HOMES, LABEL, NOT_IN_A_FORK, Room, may_travel, stays_in_home,
};
use crate::agent::untrusted::{self, Node};
use crate::journal::Journal;
use crate::memory::Memory;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Whole,
    /// Who the agent is and what it knows, without its chats and the user's files.
    Fork,
}

/// Writes the agent to `out`, and returns the paths that were left out. Holding its memory keeps
/// that still meanwhile.
pub fn pack(memory: &Memory<'_>, scope: Scope, out: &File) -> Result<Vec<String>, ArchiveError> {
    let agent = memory.agent;
    let tar = tar::Builder::new(GzEncoder::new(BufWriter::new(out), Compression::fast()));
    let mut packer = Packer {
        tar,
        room: Room::FULL,
        left_out: Vec::new(),
    };
    let label = serde_json::json!({"format": FORMAT, "agent": agent.name()}).to_string();
    packer.tar.append_data(
        &mut header(EntryType::Regular, 0o644, label.len() as u64),
        LABEL,
        label.as_bytes(),
    )?;

    let mut folders = Vec::new();
    for entry in fs::read_dir(agent.folder())? {
        let (name, path) = entry.map(|entry| {
            (
                entry.file_name().to_string_lossy().into_owned(),
                entry.path(),
            )
        })?;
        if HOMES.contains(&&*name)
            || path == agent.private()
            || (scope == Scope::Fork && NOT_IN_A_FORK.contains(&&*name))
        {
            continue;
        }
        match may_travel(&name) && name != CHATS {
            true if path.is_file() => packer.add(name.as_ref(), Node::File(File::open(path)?))?,
            true if path.is_dir() && !path.is_symlink() => folders.push(name),
            _ => packer.left_out.push(name),
        }
    }
    if scope == Scope::Whole {
        let mut chats = tempfile::tempfile_in(agent.private())?;
        Journal::open(agent)?.write_history(BufWriter::new(&chats))?;
        chats.rewind()?;
        packer.add(CHATS.as_ref(), Node::File(chats))?;
    }
    let itself = out.metadata()?;
    let is_itself = |file: &File| {
        file.metadata()
            .is_ok_and(|file| (file.dev(), file.ino()) == (itself.dev(), itself.ino()))
    };
    for folder in &folders {
        let walked = untrusted::walk(&agent.folder().join(folder), &mut |path, node| {
            if !matches!(&node, Node::File(file) if is_itself(file)) {
                packer
                    .add(&Path::new(folder).join(path), node)
                    .map_err(io::Error::other)?;
            }
            Ok(true)
        });
        walked.map_err(|error| error.downcast().unwrap_or_else(ArchiveError::Io))?;
    }
    packer.tar.into_inner()?.finish()?.flush()?;
    out.sync_all()?;
    Ok(packer.left_out)
}

struct Packer<W: Write> {
    tar: tar::Builder<W>,
    room: Room,
    left_out: Vec<String>,
}

impl<W: Write> Packer<W> {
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
            Node::Link(target) => self.left_out.push(format!(
                "{}, a link to {}",
                path.display(),
                target.display()
            )),
            Node::Other => self.left_out.push(format!(
                "{}, which is special or cannot be read",
                path.display()
            )),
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
