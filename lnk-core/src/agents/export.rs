//! Exporting an agent, which changes nothing of it.
//!
//! What its harnesses hold of their own is carried into a scratch copy of its persona, memory and
//! skills, and that copy is what is packed.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use lnk_agent::archive::pack::{Entries, Exported, Scope};
use lnk_agent::archive::{SETTINGS, pack};
use lnk_agent::memory::Memory;
use lnk_agent::scratch::Scratch;
use lnk_agent::ui::Ui;
use lnk_agent::untrusted::{Durability, Node};
use lnk_agent::{Agent, Layout, untrusted};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use lnk_harness::switch::StateSync;
use lnk_harness::update::Releases;
use lnk_harness::{switch, update};
use lnk_supervisor::Lock;
use serde::Serialize;

use crate::error::causes;
use crate::{Cause, Context};

/// The folders that a carry writes in, beside the documents at the top.
const CARRIED: [&str; 3] = ["Memory", "Skills", "Withheld"];
/// The records of earlier carries, in `.lnk/`. Never a database: closing it after a copy would
/// drop this process's locks on it.
const RECORDS: [&str; 3] = ["adopted.json", "mirror", "unreadable"];

#[derive(Debug, Serialize)]
pub struct Export {
    pub file: PathBuf,
    pub left_out: Vec<String>,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ExportError {
    #[error("the harness is being updated")]
    #[diagnostic(
        code(unavailable),
        help("try again when `lnk agent status` says running")
    )]
    Updating,
    #[error("{} is a folder", .0.display())]
    #[diagnostic(code(invalid), help("name a file in it, such as agent.tar.gz"))]
    IsFolder(PathBuf),
    #[error("there is no folder {}", .0.display())]
    #[diagnostic(code(not_found))]
    NoFolder(PathBuf),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}

causes!(ExportError);

/// Writes the whole agent to `file`, a `.tar.gz`, asking first if that exists.
pub async fn export(context: Context<'_>, file: PathBuf) -> Result<Export, ExportError> {
    let (agent, Context { layout, ui, .. }) = (context.agent()?, context);
    if file.is_dir() {
        return Err(ExportError::IsFolder(file));
    }
    if let Some(folder) = file.parent().filter(|it| !Path::new(".").join(it).is_dir()) {
        return Err(ExportError::NoFolder(folder.into()));
    }
    if file
        .extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("zip"))
    {
        ui.warn("the archive is a .tar.gz, whatever its name");
    }
    if file.symlink_metadata().is_ok() {
        ui.confirm(&format!("Replace {}?", file.display())).await?;
    }
    let sandboxer = Sandboxer::probe(layout)?;
    let exporter = Exporter::open(layout, &sandboxer, &agent).await?;
    let contents = exporter.collect(Scope::Whole).await?;
    // Packing a large Home takes minutes, and turns must not wait for the memory meanwhile.
    drop(exporter);
    let exported = contents.save(layout, &file)?;
    note_left_out(ui, &exported);
    let left_out = exported.omissions().into_iter().map(String::from).collect();
    Ok(Export { file, left_out })
}

pub(super) fn note_left_out(ui: &dyn Ui, exported: &Exported) {
    for what in exported.omissions() {
        ui.note(&format!("left out: {what}"));
    }
}

/// What goes in an archive. Its persona, memory and skills are a copy, which no longer changes.
pub(super) struct Contents<'a> {
    agent: &'a Agent,
    scope: Scope,
    entries: Entries,
    exported: Exported,
    /// The agent's persona, memory and skills, with what its harnesses hold of their own.
    pub copy: Agent,
    _scratch: Scratch,
}

impl Contents<'_> {
    /// A line for each thing in this folder of the agent's that the copy lacks.
    pub fn left_out_of(&self, folder: &str) -> impl Iterator<Item = String> {
        let path = self.agent.folder().join(folder).display().to_string();
        let lines = self.exported.left_out.iter();
        lines
            .filter(move |line| line.starts_with(folder) || line.starts_with(&path))
            .cloned()
    }

    pub fn not_carried(&self) -> &[String] {
        &self.exported.not_carried
    }

    /// Writes the archive to `path`, which exists only once it is whole.
    pub fn save(self, layout: &Layout, path: &Path) -> Result<Exported, ExportError> {
        let scratch = Scratch::new_in(&layout.agents())?;
        let (file, staged) = scratch.stage_file(path)?;
        let exported = self.write(&file)?;
        fs::rename(staged, path)?;
        Ok(exported)
    }

    pub fn write(mut self, out: &File) -> Result<Exported, ExportError> {
        pack::pack(
            self.agent,
            self.entries,
            self.scope,
            out,
            &mut self.exported,
        )?;
        Ok(self.exported)
    }
}

/// Keeps the agent's memory still for as long as it lives.
pub(super) struct Exporter<'a> {
    layout: &'a Layout,
    sandboxer: &'a Sandboxer,
    agent: &'a Agent,
    _memory: Memory<'a>,
}

impl<'a> Exporter<'a> {
    pub async fn open(
        layout: &'a Layout,
        sandboxer: &'a Sandboxer,
        agent: &'a Agent,
    ) -> Result<Self, ExportError> {
        if Releases::of(agent, agent.config()?.harness.as_str()).is_moving() {
            let _lock = Lock::take(agent).await?.ok_or(ExportError::Updating)?;
            update::recover_all(agent)?;
        }
        Ok(Self {
            layout,
            sandboxer,
            agent,
            _memory: Memory::open(agent).await?,
        })
    }

    pub async fn collect(&self, scope: Scope) -> Result<Contents<'a>, ExportError> {
        let scratch = Scratch::new_in(&self.layout.agents())?;
        let copy = self.agent.working_copy(&scratch.path().join("agent"));
        let mut exported = Exported::default();
        let mut entries = pack::entries(self.agent, scope, &mut exported)?;

        self.note_new_homes().await?;
        self.copy_state(&entries, &copy, &mut exported)?;
        // A harness stands as it was after its last turn, which is still worth having.
        exported.not_carried = self
            .carry_into(&copy)
            .await
            .unwrap_or_else(|cause| vec![format!("what the harnesses hold of their own: {cause}")]);
        // The user knows the agent's folder, not the copy's.
        let [copied, real] = [&copy, self.agent].map(|it| it.folder().display().to_string());
        for line in &mut exported.not_carried {
            *line = line.replace(&copied, &real);
        }
        let mut carried = pack::entries(&copy, Scope::Fork, &mut Exported::default())?;
        entries.append(&mut carried);

        Ok(Contents {
            agent: self.agent,
            scope,
            entries,
            exported,
            copy,
            _scratch: scratch,
        })
    }

    /// A visit makes a new home look used, so the agent itself must learn of it first: it would
    /// otherwise take that home's emptiness for the harness having forgotten everything.
    async fn note_new_homes(&self) -> io::Result<()> {
        for name in self.agent.names_in(&self.agent.harnesses())? {
            // The carry meets the same failure, and names it.
            if self.agent.harness_home(name.as_str()).is_dir()
                && let Ok(harness) = Harness::find(self.layout, self.sandboxer, &name).await
            {
                switch::note_if_new(self.agent, &harness).ok();
            }
        }
        Ok(())
    }

    /// Copies no link, through which the carry would write to the original.
    fn copy_state(
        &self,
        entries: &Entries,
        copy: &Agent,
        exported: &mut Exported,
    ) -> Result<(), ExportError> {
        copy.make_folders()?;
        for (name, path) in entries {
            let to = copy.folder().join(name);
            if name == SETTINGS {
                // Not the file, which an editor may be halfway through saving.
                fs::write(&to, self.agent.config_with_text()?.0)?;
                File::open(to)?.set_modified(fs::metadata(path)?.modified()?)?;
            } else if name.ends_with(".md") && path.is_file() {
                fs::copy(path, to)?;
            } else if CARRIED.contains(&name.as_str()) {
                untrusted::copy_tree(path, &to, Durability::Temporary, |inner, node| {
                    let is_plain = matches!(node, Node::Folder | Node::File(_));
                    if !is_plain {
                        exported.leave_out(self.agent, &Path::new(name).join(inner), node);
                    }
                    Ok(is_plain)
                })?;
            }
        }
        for name in RECORDS {
            let (from, to) = (self.agent.private().join(name), copy.private().join(name));
            if from.is_dir() {
                untrusted::copy_tree(&from, &to, Durability::Temporary, |_, node| {
                    Ok(!matches!(node, Node::Link(_)))
                })?;
            } else if from.is_file() {
                fs::copy(from, to)?;
            }
        }
        Ok(())
    }

    /// Returns what could not be carried.
    async fn carry_into(&self, copy: &Agent) -> Result<Vec<String>, Cause> {
        let mut sync = StateSync::open(self.layout, self.sandboxer, copy).await?;
        sync.leave_all().await?;
        Ok(sync.remarks.not_carried)
    }
}
