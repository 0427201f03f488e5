//! Bringing a harness's own persona, instructions and skills into the agent's folder.
//!
//! A copy follows its source for as long as the user leaves it alone. What the user wrote is never
//! overwritten: the harness's version then goes beside it.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use link_plugin::asp::{Document, Kind, Skill};
use link_plugin::{carry, files, markdown};
use lnk_agent::memory::Mirror;
use lnk_agent::{Agent, checkpoint};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Remarks;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("cannot copy from a harness into the agent's folder")]
#[diagnostic(code(io))]
pub struct AdoptError(#[from] io::Error);

/// Where a copy came from, and what it held when it was made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Provenance {
    harness: String,
    digest: String,
}

pub struct Adopted<'a> {
    agent: &'a Agent,
    /// By path in the agent's folder.
    copies: BTreeMap<String, Provenance>,
}

/// Something of a harness's, and the two places where its copy may go.
struct Original {
    provenance: Provenance,
    first: String,
    beside: String,
}

impl<'a> Adopted<'a> {
    pub fn open(agent: &'a Agent) -> Result<Self, AdoptError> {
        Ok(Self {
            agent,
            copies: files::read_json(&record_path(agent))?,
        })
    }

    /// Whether `document` is that harness's own text, untouched by the user.
    pub(super) fn is_copy_of(&self, harness: &str, document: &Document) -> bool {
        let provenance = self.copies.get(document.name.as_str());
        provenance.is_some_and(|provenance| {
            provenance.harness == harness && provenance.digest == text_digest(&document.text)
        })
    }

    pub fn take_documents(
        &mut self,
        harness: &str,
        remarks: &mut Remarks,
    ) -> Result<(), AdoptError> {
        let agent = self.agent;
        for kind in [Kind::Persona, Kind::Instructions] {
            let text = own_text(agent, harness, kind)?;
            let original = Original {
                provenance: Provenance {
                    harness: harness.into(),
                    digest: text_digest(&text),
                },
                first: Agent::document_name(kind, None),
                beside: Agent::document_name(kind, Some(harness)),
            };
            let has_copy = [&original.first, &original.beside]
                .iter()
                .any(|place| self.came_from(place, harness));
            let users = agent
                .document(&original.first)?
                .map(|document| document.text)
                .unwrap_or_default();
            if !has_copy && markdown::without(&text, &users).trim().is_empty() {
                continue;
            }
            let digest_at = |place: &str| {
                Ok(agent
                    .document(place)?
                    .map(|document| text_digest(&document.text)))
            };
            self.take(
                original,
                digest_at,
                |path| agent.write(path, &text),
                remarks,
            )?;
        }
        Ok(self.save()?)
    }

    pub fn take_skills(
        &mut self,
        harness: &str,
        skills: &[Skill],
        remarks: &mut Remarks,
    ) -> Result<(), AdoptError> {
        let agent = self.agent;
        for skill in skills {
            let name = skill.name.as_str().replace('/', "-");
            let files = skill
                .files
                .iter()
                .map(|(name, file)| Ok((name.to_string(), file.contents.clone())));
            let original = Original {
                provenance: Provenance {
                    harness: harness.into(),
                    digest: digest(files)?,
                },
                first: format!("Skills/{name}"),
                beside: format!("Skills/{name}-{harness}"),
            };
            let digest_at = |place: &str| folder_digest(&agent.folder().join(place));
            self.take(
                original,
                digest_at,
                |path| write_skill(agent, skill, path),
                remarks,
            )?;
        }
        Ok(self.save()?)
    }

    fn take(
        &mut self,
        Original {
            provenance,
            first,
            beside,
        }: Original,
        digest_at: impl Fn(&str) -> io::Result<Option<String>>,
        write: impl FnOnce(&Path) -> io::Result<()>,
        remarks: &mut Remarks,
    ) -> io::Result<()> {
        // Unchanged since it was copied, so whatever the user has done with the copy stands.
        if [&first, &beside]
            .iter()
            .any(|place| self.copies.get(*place) == Some(&provenance))
        {
            return Ok(());
        }
        for place in [&first, &beside] {
            let now = digest_at(place)?;
            let is_untouched = self.came_from(place, &provenance.harness)
                && self.copies.get(place).map(|old| &old.digest) == now.as_ref();
            if now.as_ref() != Some(&provenance.digest) {
                if now.is_some() && !is_untouched {
                    continue;
                }
                write(&self.agent.folder().join(place))?;
            }
            if *place == beside {
                remarks.kept_both.push(format!(
                    "{first} differs from {}'s, which is in {beside}",
                    provenance.harness
                ));
            }
            checkpoint("copied");
            self.copies.insert(place.clone(), provenance);
            return Ok(());
        }
        remarks.not_carried.push(format!(
            "{}'s changes to {first}, since you have edited both that and {beside}",
            provenance.harness
        ));
        Ok(())
    }

    /// A copy that a kill leaves unrecorded is known next time by being the same as its source.
    fn save(&self) -> io::Result<()> {
        let record = serde_json::to_vec(&self.copies)?;
        self.agent.write(&record_path(self.agent), record)
    }

    fn came_from(&self, place: &str, harness: &str) -> bool {
        self.copies
            .get(place)
            .is_some_and(|provenance| provenance.harness == harness)
    }
}

/// All that a harness has of its own of this kind, as one text.
pub fn own_text(agent: &Agent, harness: &str, kind: Kind) -> io::Result<String> {
    let copies = Mirror::of(agent, harness).copies(kind)?;
    let texts = Vec::from_iter(copies.iter().map(|copy| format!("{}\n", copy.text.trim())));
    Ok(texts.join("\n"))
}

pub fn record_path(agent: &Agent) -> PathBuf {
    agent.private().join("adopted.json")
}

fn write_skill(agent: &Agent, skill: &Skill, folder: &Path) -> io::Result<()> {
    let [staged, replaced] = ["skill.new", "skill.old"].map(|name| agent.private().join(name));
    files::remove(&staged)
        .and_then(|()| files::remove(&replaced))
        .and_then(|()| fs::create_dir(&staged))?;
    for (name, file) in &skill.files {
        let path = staged.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&staged))?;
        fs::write(&path, &file.contents)?;
        fs::set_permissions(
            &path,
            PermissionsExt::from_mode(if file.executable { 0o755 } else { 0o644 }),
        )?;
    }
    if folder.exists() {
        fs::rename(folder, &replaced)?;
    }
    fs::rename(staged, folder)?;
    files::remove(&replaced)
}

fn text_digest(text: &str) -> String {
    link_plugin::digest(text.trim().replace("\r\n", "\n"))
}

/// `None` if nothing is there.
fn folder_digest(folder: &Path) -> io::Result<Option<String>> {
    if folder.symlink_metadata().is_err() {
        return Ok(None);
    }
    let mut others = Vec::new();
    let mut files = BTreeMap::new();
    for path in carry::walk(folder, &mut |other| others.push(other))? {
        files.insert(carry::name_under(folder, &path)?.to_string(), path);
    }
    // A link, a repository or installed packages in it is the user's doing, and counts as a change.
    others.extend(
        [".git", ".venv", "node_modules"]
            .into_iter()
            .filter(|name| folder.join(name).exists())
            .map(String::from),
    );
    let files = files
        .into_iter()
        .map(|(name, path)| Ok((name, fs::read(path)?)));
    digest(files.chain(others.into_iter().map(|other| Ok((other, Vec::new()))))).map(Some)
}

fn digest(files: impl Iterator<Item = io::Result<(String, Vec<u8>)>>) -> io::Result<String> {
    let mut hasher = Sha256::new();
    for file in files {
        let (name, contents) = file?;
        hasher.update(Sha256::digest(name));
        hasher.update(Sha256::digest(contents));
    }
    Ok(hex::encode(hasher.finalize()))
}
