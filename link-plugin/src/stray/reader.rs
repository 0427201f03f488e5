//! Reading a stray's folder, and keeping count of what was left in it.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use serde_json::Value;

use super::{Job, Stray};
use crate::asp::{Document, Kind, Omission, State};
use crate::{carry, describe, files};

const MEMORY: &str = "MEMORY.md";
const HEARTBEAT: &str = "HEARTBEAT.md";
/// The files of a workspace, as OpenClaw and the harnesses modelled on it keep one.
const WORKSPACE: [(Kind, &str); 6] = [
    (Kind::Persona, "IDENTITY.md"),
    (Kind::Persona, "SOUL.md"),
    (Kind::Instructions, "AGENTS.md"),
    (Kind::Instructions, "TOOLS.md"),
    (Kind::Memory, MEMORY),
    (Kind::Memory, "USER.md"),
];
const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// Follows no link. Whatever it cannot take, it names.
pub struct Reader {
    pub stray: Stray,
    folder: PathBuf,
    harness: String,
    looked_at: BTreeSet<PathBuf>,
    room: u64,
}

impl Reader {
    pub fn new(folder: &Path, harness: &str) -> Self {
        Self {
            stray: Stray::default(),
            folder: folder.into(),
            harness: harness.into(),
            looked_at: BTreeSet::new(),
            room: MAX_TEXT_BYTES,
        }
    }

    /// The folder's `workspace/` if that holds the files, and otherwise the folder itself.
    pub fn find_workspace(&self) -> PathBuf {
        let inner = self.folder.join("workspace");
        let is_used = WORKSPACE.iter().any(|(_, name)| inner.join(name).exists());
        if is_used
            || ["memory", HEARTBEAT]
                .iter()
                .any(|name| inner.join(name).exists())
        {
            inner
        } else {
            self.folder.clone()
        }
    }

    /// Takes a workspace's files and notes, and the skills in it or beside it.
    pub fn workspace(&mut self, workspace: &Path) -> io::Result<()> {
        for (kind, name) in WORKSPACE {
            let text = self.text(kind, &workspace.join(name)).unwrap_or_default();
            self.add(kind, name, text)?;
        }
        let checklist = self.text(Kind::Instructions, &workspace.join(HEARTBEAT));
        self.stray
            .jobs
            .extend(checklist.as_deref().and_then(Job::heartbeat));
        self.jobs(workspace);
        let (notes, mut others) = (workspace.join("memory"), Vec::new());
        if self.enter(Kind::Memory, &notes) {
            // The latest first, should there not be room for all.
            for path in carry::walk(&notes, &mut |other| others.push(other))?
                .iter()
                .rev()
            {
                match carry::name_under(workspace, path) {
                    // A harness's own indexes.
                    Ok(name) if name.as_str().contains("/.") => {}
                    Ok(name) if name.as_str().ends_with(".md") => {
                        let text = self.text(Kind::Memory, path).unwrap_or_default();
                        // nanobot keeps its main file among the notes.
                        let is_main =
                            *path == notes.join(MEMORY) && !workspace.join(MEMORY).exists();
                        self.add(
                            Kind::Memory,
                            if is_main { MEMORY } else { name.as_str() },
                            text,
                        )?;
                    }
                    _ => others.push(format!("{} is not Markdown", path.display())),
                }
            }
        }
        for other in others {
            self.omit(Kind::Memory, other);
        }
        self.jobs(&self.folder.clone());
        for folder in [
            workspace,
            &self.folder.join("workspace"),
            &self.folder.clone(),
        ] {
            self.skills(&folder.join("skills"))?;
        }
        Ok(())
    }

    /// The file's text, if it is there and can be taken.
    pub fn text(&mut self, kind: Kind, path: &Path) -> Option<String> {
        if !self.enter(kind, path) {
            return None;
        }
        let mut read = || {
            let size = fs::metadata(path)?.len();
            let room = self
                .room
                .checked_sub(size)
                .filter(|_| size <= MAX_FILE_BYTES);
            self.room = room.ok_or_else(|| {
                let limit = "the limit of 4 MiB for a file and 16 MiB for all";
                io::Error::other(format!("{} is past {limit}", path.display()))
            })?;
            files::read_text(path)
        };
        read().unwrap_or_else(|error| {
            self.omit(kind, describe(&error));
            None
        })
    }

    pub fn add(&mut self, kind: Kind, name: &str, text: String) -> io::Result<()> {
        let document = Document {
            source: self.harness.clone(),
            name: name.to_owned().try_into().map_err(io::Error::other)?,
            text,
            untrusted: false,
        };
        self.stray.state.documents_mut(kind).push(document);
        Ok(())
    }

    pub fn skills(&mut self, folder: &Path) -> io::Result<()> {
        if self.looked_at.contains(folder) || !self.enter(Kind::Skills, folder) {
            return Ok(());
        }
        for skill in carry::skills(folder, &mut self.stray.state.omissions)? {
            let own = &mut self.stray.state.skills.get_or_insert_default().own;
            if own.iter().all(|other| other.name != skill.name) {
                own.push(skill);
            } else if !own.contains(&skill) {
                let reason = format!("a second {}, in {}", skill.name, folder.display());
                self.omit(Kind::Skills, reason);
            }
        }
        Ok(())
    }

    /// Takes the jobs in the folder's `cron/jobs.json`.
    pub fn jobs(&mut self, folder: &Path) {
        let path = folder.join("cron/jobs.json");
        if self.looked_at.contains(&path) {
            return;
        }
        match self
            .text(Kind::Instructions, &path)
            .map(|text| serde_json::from_str::<Value>(&text))
        {
            Some(Ok(file)) => {
                let records = file["jobs"].as_array().or(file.as_array());
                records
                    .into_iter()
                    .flatten()
                    .for_each(|record| self.job(record));
            }
            Some(Err(error)) => self
                .stray
                .left
                .push(format!("the jobs in {}: {error}", path.display())),
            None => {}
        }
    }

    pub fn job(&mut self, record: &Value) {
        match Job::from_record(record) {
            Ok(job) => self.stray.jobs.push(job),
            Err(line) => self.stray.left.push(line),
        }
    }

    pub fn omit(&mut self, kind: Kind, reason: String) {
        self.stray.state.omissions.push(Omission { kind, reason });
    }

    pub fn finish(mut self) -> io::Result<Stray> {
        let (mut rest, mut folders) = (Vec::new(), vec![self.folder.clone()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder)? {
                let (entry, seen) = (entry?, &self.looked_at);
                let (path, is_folder) = (entry.path(), entry.file_type()?.is_dir());
                match seen.range(path.clone()..).next() {
                    Some(next) if *next == path => {}
                    Some(next) if next.starts_with(&path) && is_folder => folders.push(path),
                    _ => {
                        let name = path.strip_prefix(&self.folder).unwrap_or(&path).display();
                        rest.push(format!("{name}{}", if is_folder { "/" } else { "" }));
                    }
                }
            }
        }
        rest.sort();
        if !rest.is_empty() {
            let what = "settings, keys, conversations and other files";
            self.stray.left.push(format!("{what}: {}", rest.join(", ")));
        }
        Ok(self.stray)
    }

    /// Whether `path` is there, with no link on the way to it.
    fn enter(&mut self, kind: Kind, path: &Path) -> bool {
        if path.symlink_metadata().is_err() {
            return false;
        }
        self.looked_at.insert(path.into());
        let mut way = path.ancestors().take_while(|step| *step != self.folder);
        let link = way.find(|step| step.is_symlink());
        if let Some(link) = link {
            self.omit(kind, format!("{} is a link", link.display()));
        }
        link.is_none()
    }
}

impl State {
    /// The persona, the instructions or, for any other kind, the notes.
    pub fn documents_mut(&mut self, kind: Kind) -> &mut Vec<Document> {
        match kind {
            Kind::Persona => self.persona.get_or_insert_default(),
            Kind::Instructions => self.instructions.get_or_insert_default(),
            _ => &mut self.memory.get_or_insert_default().notes,
        }
    }
}
