//! A stray's persona, instructions, memory and skills, on their way into an agent or to safety.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;
use std::{fmt, io};

use fs_err as fs;
use link_plugin::asp::{Document, Kind, Skill};
use link_plugin::files;
use link_plugin::stray::{HEARTBEAT, Job, Read, Stray, StrayModel};
use lnk_agent::memory::{Memory, Mirror};
use lnk_agent::schedule::{self, AdoptedJobs};
use lnk_agent::text::{count, excerpt};
use lnk_agent::{Agent, Layout};
use lnk_harness::Connection;
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use lnk_harness::switch::{Adopted, Remarks};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::StrayError;
use super::secrets::{is_key_file, masked};
use super::survey::is_state_of;
use crate::Cause;

const MAX_LINES: usize = 200;
const MAX_JOBS: usize = 200;

pub struct Contents {
    pub folder: PathBuf,
    /// The name that it goes by in an agent.
    pub source: String,
    /// What the folder holds besides, a line for each.
    pub left: Vec<String>,
    documents: Vec<(Kind, Vec<Document>)>,
    skills: Vec<Skill>,
    jobs: Vec<Job>,
    pub model: Option<StrayModel>,
}

#[derive(Debug, Serialize)]
pub struct Tally {
    pub persona: Vec<String>,
    pub instructions: Vec<String>,
    pub memory: Vec<String>,
    /// The notes that the harness distrusted. They come along, and are still kept from the model.
    pub withheld: Vec<String>,
    pub skills: Vec<String>,
    pub jobs: Vec<String>,
}

impl Contents {
    /// Has the harness's plugin read `folder`, in a sandbox that can do nothing else.
    pub async fn read(
        layout: &Layout,
        sandboxer: &Sandboxer,
        harness: &Harness,
        folder: &Path,
    ) -> Result<Self, StrayError> {
        let resolved = folder.canonicalize().ok().filter(|folder| folder.is_dir());
        let folder = resolved.ok_or_else(|| StrayError::NotAFolder(folder.into()))?;
        if [&layout.secrets, &layout.root]
            .iter()
            .any(|own| own.starts_with(&folder))
            || folder.starts_with(&layout.secrets)
        {
            return Err(StrayError::TooWide(folder));
        }
        let release = harness.installed(layout).unwrap_or_default();
        let plugin = Connection::to_read(sandboxer, harness, release, &folder).await?;
        let stray = plugin
            .request(&Read {
                folder: folder.clone(),
            })
            .await;
        plugin.end().await;
        match stray.map_err(Cause::of) {
            Ok(stray) => Ok(Self::without_secrets(folder, stray)),
            Err(cause) => Err(StrayError::Unreadable { folder, cause }),
        }
    }

    /// What a stray's folder or a workspace holds. Fails if that is nothing.
    pub async fn to_adopt(
        layout: &Layout,
        sandboxer: &Sandboxer,
        harness: &Harness,
        folder: &Path,
    ) -> Result<Self, StrayError> {
        // A harness's own plugin knows its folder best, whichever harness the agent runs on.
        let offered = Harness::all(layout, sandboxer).await?;
        let mut readers = std::iter::once(harness).chain(offered.iter().flatten().flatten());
        let reader = readers.find(|reader| is_state_of(reader, folder, layout));
        let contents = Self::read(layout, sandboxer, reader.unwrap_or(harness), folder).await?;
        if !contents.is_empty() {
            return Ok(contents);
        }
        let left = contents.left.iter();
        Err(StrayError::Empty {
            left: left.map(|line| format!("\n  not taken: {line}")).collect(),
            folder: contents.folder,
        })
    }

    /// For what was read from a scratch copy, whose path would mean nothing to the user.
    pub fn known_as(mut self, origin: &str) -> Self {
        let copy = self.folder.display().to_string();
        for line in &mut self.left {
            *line = line.replace(&copy, origin);
        }
        self.folder = origin.into();
        self
    }

    pub fn is_empty(&self) -> bool {
        self.skills.is_empty()
            && self.jobs.is_empty()
            && self
                .documents
                .iter()
                .all(|(_, documents)| documents.is_empty())
    }

    pub fn tally(&self) -> Tally {
        let names = |wanted: Kind, withheld: bool| {
            let documents = self
                .documents
                .iter()
                .filter(|(kind, _)| *kind == wanted)
                .flat_map(|(_, documents)| documents);
            documents
                .filter(|document| document.untrusted == withheld)
                .map(|document| document.name.to_string())
                .collect()
        };
        Tally {
            persona: names(Kind::Persona, false),
            instructions: names(Kind::Instructions, false),
            memory: names(Kind::Memory, false),
            withheld: names(Kind::Memory, true),
            skills: self
                .skills
                .iter()
                // A folder that skills share is not one itself.
                .filter(|skill| skill.files.keys().any(|name| name.as_str() == "SKILL.md"))
                .map(|skill| skill.name.to_string())
                .collect(),
            jobs: self.jobs.iter().map(|job| excerpt(&job.name, 60)).collect(),
        }
    }

    /// Doing it again brings only what has changed, and undoes nothing that the user has done.
    pub async fn adopt(&self, agent: &Agent) -> Result<(Remarks, AdoptedJobs), Cause> {
        let (memory, source) = (Memory::open(agent).await?, &self.source);
        for (kind, documents) in &self.documents {
            Mirror::of(agent, source).absorb(*kind, documents.clone())?;
        }
        let (mut adopted, mut remarks) = (Adopted::open(agent)?, Remarks::default());
        adopted.take_documents(source, &mut remarks)?;
        adopted.take_skills(source, &self.skills, &mut remarks)?;
        memory
            .history
            .record(&format!("adopted from {}", self.folder.display()))?;
        Ok((remarks, schedule::adopt(agent, source, &self.jobs)?))
    }

    /// Writes it as a workspace, which can be adopted later.
    pub fn save(&self, workspace: &Path) -> io::Result<()> {
        for document in self.documents.iter().flat_map(|(_, documents)| documents) {
            // Where adopting does not look.
            let folder = workspace.join(if document.untrusted { "withheld" } else { "" });
            files::write(&folder.join(&document.name), &document.text)?;
        }
        for job in self.jobs.iter().filter(|job| job.id == HEARTBEAT) {
            files::write(&workspace.join("HEARTBEAT.md"), &job.text)?;
        }
        for skill in &self.skills {
            for (name, file) in &skill.files {
                let path = workspace.join("skills").join(&skill.name).join(name);
                files::write(&path, &file.contents)?;
                if file.executable {
                    fs::set_permissions(path, PermissionsExt::from_mode(0o700))?;
                }
            }
        }
        Ok(())
    }

    fn without_secrets(
        folder: PathBuf,
        Stray {
            mut state,
            mut jobs,
            left: rest,
            model,
        }: Stray,
    ) -> Self {
        let mut left = Vec::new();
        let mut documents =
            Vec::from(Mirror::KINDS.map(|kind| (kind, std::mem::take(state.documents_mut(kind)))));
        for (_, documents) in &mut documents {
            documents.retain(|document| !document.text.trim().is_empty());
            for document in documents {
                if let Some(text) = masked(&document.text) {
                    document.text = text;
                    left.push(format!("what looks like a key in {}", document.name));
                }
            }
        }
        if jobs.len() > MAX_JOBS {
            left.push(format!("all but the first {MAX_JOBS} of its jobs"));
            jobs.truncate(MAX_JOBS);
        }
        for job in &mut jobs {
            if let Some(text) = masked(&job.text) {
                job.text = text;
                left.push(format!("what looks like a key in the job {}", job.name));
            }
        }
        let mut skills = state.skills.unwrap_or_default().own;
        for Skill { name: skill, files } in &mut skills {
            files.retain(|name, file| {
                if is_key_file(name.as_str()) {
                    left.push(format!("{name} in the skill {skill}, which may hold keys"));
                    return false;
                }
                if let Some(text) = str::from_utf8(&file.contents).ok().and_then(masked) {
                    file.contents = text.into();
                    left.push(format!(
                        "what looks like a key in {name} of the skill {skill}"
                    ));
                }
                true
            });
        }
        left.extend(
            state
                .omissions
                .iter()
                .map(|omission| format!("{}: {}", omission.kind, omission.reason)),
        );
        let more = left.len().saturating_sub(MAX_LINES);
        left.truncate(MAX_LINES);
        left.extend((more > 0).then(|| format!("{more} more of the kind")));
        left.extend(rest.into_iter().take(MAX_LINES));
        Self {
            source: source_name(&folder),
            folder,
            left: left.iter().map(|line| excerpt(line, 2000)).collect(),
            documents,
            skills,
            jobs,
            model,
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            (&self.persona, "a persona".into()),
            (&self.instructions, "instructions".into()),
            (&self.memory, count(self.memory.len(), "memory file")),
            (
                &self.withheld,
                count(self.withheld.len(), "withheld memory file"),
            ),
            (&self.skills, count(self.skills.len(), "skill")),
            (&self.jobs, count(self.jobs.len(), "job")),
        ];
        let parts = parts.into_iter().filter(|(names, _)| !names.is_empty());
        f.write_str(&Vec::<String>::from_iter(parts.map(|(_, part)| part)).join(", "))
    }
}

/// The same for the same folder, and never a harness's. A new folder in an old one's place gets
/// another, or what it lacks would count as forgotten.
pub(super) fn source_name(folder: &Path) -> String {
    let mut names = folder.iter().rev().map(|name| name.to_string_lossy());
    let name = names.find(|name| name != "workspace").unwrap_or_default();
    let words = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let stem = String::from_iter(words.flat_map(|word| word.chars().chain(['-'])).take(30));

    let born = folder.metadata().and_then(|folder| folder.created()).ok();
    let born = born
        .and_then(|born| born.duration_since(UNIX_EPOCH).ok())
        .unwrap_or_default();
    let digest = Sha256::new()
        .chain_update(folder.as_os_str().as_encoded_bytes())
        .chain_update(born.as_nanos().to_le_bytes());
    format!("{stem}{}", hex::encode(&digest.finalize()[..3]))
}
