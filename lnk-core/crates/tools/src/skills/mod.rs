//! Adding skills to the agent's `Skills/`, pinned by hash. Nothing of a skill is run here, and
//! nothing scans it: the sandbox and a secret's hosts are the defence against a hostile one.

mod clawhub;
mod contents;
mod error;
mod git;
mod needs;
mod pins;
mod readiness;
mod source;

use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use link_plugin::skills::{INDEX, indexes};
use lnk_agent::scratch::Scratch;
use lnk_agent::ui::Ui;
use lnk_agent::{Agent, Layout, saved};
use lnk_harness::skill::Skill;
use serde::Serialize;

use self::contents::{Contents, holds_dependencies, skill_root};
pub use self::error::SkillError;
use self::git::Access;
pub use self::needs::Needs;
pub use self::pins::Pin;
pub use self::readiness::{Listed, Readiness};
pub use self::source::Source;

/// As the Agent Skills specification has it.
const MAX_NAME_LEN: usize = 64;

/// The skills of one agent.
pub struct Skills<'a> {
    pub layout: &'a Layout,
    pub agent: &'a Agent,
    pub ui: &'a dyn Ui,
}

/// A skill as its source has it now.
struct Fetched {
    contents: Contents,
    /// What the source calls it.
    label: String,
    pin: Pin,
}

/// How a skill's source differs from the agent's copy.
pub struct Update {
    pub diff: String,
    /// Whether the copy has been changed since it was pinned.
    pub is_edited: bool,
    name: String,
    fetched: Fetched,
}

#[derive(Debug, Serialize)]
pub struct Removed {
    pub removed: String,
    /// Where its files are now.
    pub saved: Option<PathBuf>,
}

impl Skills<'_> {
    /// Adds a skill that the agent has asked for, so none of the owner's credentials is used.
    /// Returns the skill's name.
    pub async fn add(&self, source: Source) -> Result<String, SkillError> {
        self.add_with(source, Access::Anonymous).await
    }

    /// The same for a source that the owner has named, which may be a private repository.
    pub async fn add_as_owner(&self, source: Source) -> Result<String, SkillError> {
        self.add_with(source, Access::Owner).await
    }

    async fn add_with(&self, source: Source, access: Access) -> Result<String, SkillError> {
        let fetched = self.fetch(source, access).await?;
        let given = fetched.contents.front_matter()?.name;
        let name = [&given, &fetched.label].into_iter().find(|it| is_name(it));
        let name = name.ok_or_else(|| SkillError::BadName(fetched.label.clone()))?;

        let _turn = pins::lock(self.agent)?;
        if self.agent.skills().join(name).symlink_metadata().is_ok() {
            return Err(SkillError::Taken(name.clone()));
        }
        self.put(name, &fetched, false)?;
        Ok(name.clone())
    }

    /// The skills that can be updated.
    pub fn pinned(&self) -> Result<Vec<String>, SkillError> {
        let names = pins::read(self.agent)?.into_keys();
        Ok(names.filter(|name| self.has(name)).collect())
    }

    /// `None` if the source is as it was when the skill was pinned.
    pub async fn find_update(&self, name: &str) -> Result<Option<Update>, SkillError> {
        if !self.has(name) {
            return Err(SkillError::Absent(name.into()));
        }
        let pin = pins::read(self.agent)?.remove(name);
        let pin = pin.ok_or_else(|| SkillError::Unpinned(name.into()))?;
        let fetched = self.fetch(pin.source, Access::Owner).await?;
        if fetched.pin.sha256 == pin.sha256 {
            return Ok(None);
        }
        fetched.contents.front_matter()?;
        let copy = Contents::of_folder(&self.agent.skills().join(name))?;
        Ok(Some(Update {
            diff: copy.diff(&fetched.contents),
            is_edited: copy.sha256() != pin.sha256,
            name: name.into(),
            fetched,
        }))
    }

    /// Installs exactly what the diff showed.
    pub fn apply(&self, update: &Update) -> Result<(), SkillError> {
        let _turn = pins::lock(self.agent)?;
        let pin = pins::read(self.agent)?.remove(&update.name);
        let folder = self.agent.skills().join(&update.name);
        let is_edited = pin.is_none_or(|pin| readiness::is_edited(&folder, &pin));
        self.put(
            &update.name,
            &update.fetched,
            is_edited || holds_dependencies(&folder),
        )
    }

    /// Also takes a skill that was put in `Skills/` by hand, so its files are kept.
    pub fn remove(&self, name: &str) -> Result<Removed, SkillError> {
        let _turn = pins::lock(self.agent)?;
        let all = Skill::all_in(&self.agent.skills())?;
        if !all.iter().any(|skill| skill.path == name) {
            return Err(SkillError::Absent(name.into()));
        }
        pins::read(self.agent)?;
        let saved = self.set_aside(name)?;
        pins::set(self.agent, name, None)?;
        let removed = name.into();
        Ok(Removed { removed, saved })
    }

    fn has(&self, name: &str) -> bool {
        is_name(name) && self.agent.skills().join(name).is_dir()
    }

    async fn fetch(&self, source: Source, access: Access) -> Result<Fetched, SkillError> {
        let named = source.to_string();
        match self.read(source, access).await {
            Err(SkillError::NoIndex) => Err(SkillError::NoIndexIn(named)),
            fetched => fetched,
        }
    }

    async fn read(&self, mut source: Source, access: Access) -> Result<Fetched, SkillError> {
        let progress = self.ui.progress();
        let scratch = Scratch::new_in(&self.layout.agents())?;
        let (mut contents, label, version) = match &mut source {
            Source::Folder(folder) => {
                *folder = find_in(folder)?;
                let label = folder.file_name().unwrap_or_default().to_string_lossy();
                (Contents::of_folder(folder)?, label.into_owned(), None)
            }
            Source::Git(repository) => {
                progress.step("Fetching the skill");
                let (contents, label, commit) =
                    git::fetch(repository, access, scratch.path()).await?;
                (contents, label, Some(commit))
            }
            Source::ClawHub(listing) => {
                let (contents, version) =
                    clawhub::fetch(listing, self.ui, access, scratch.path()).await?;
                (contents.into_skill()?, listing.slug.clone(), Some(version))
            }
        };
        for path in contents.remove_named(".env") {
            self.ui.warn(&format!(
                "its {} was left out, since the agent could read the keys in it; give it those with `lnk agent secret add`",
                path.display()
            ));
        }
        for path in contents.crlf_scripts() {
            self.ui.warn(&format!(
                "its {} has Windows line ends (CRLF), so running it may fail with \"not found\"; save it with LF line ends",
                path.display()
            ));
        }
        contents.convert_index_to_utf8();
        let pin = Pin {
            source,
            version,
            sha256: contents.sha256(),
        };
        Ok(Fetched {
            contents,
            label,
            pin,
        })
    }

    /// Writes the skill aside and renames it into place, so that no harness sees half of it.
    fn put(&self, name: &str, fetched: &Fetched, keeps_old: bool) -> Result<(), SkillError> {
        let scratch = Scratch::new_in(&self.layout.agents())?;
        let (staged, folder) = (scratch.path().join("new"), self.agent.skills().join(name));
        fetched.contents.write(&staged, &folder)?;
        // Before the files: a pin without them counts for nothing, but they could not be updated
        // without a pin.
        let is_new = !folder.exists();
        if is_new {
            pins::set(self.agent, name, Some(fetched.pin.clone()))?;
        } else if !keeps_old {
            fs::rename(&folder, scratch.path().join("old"))?;
        } else if let Some(saved) = self.set_aside(name)? {
            let saved = saved.display();
            self.ui.note(&format!(
                "The old {name}, with what you changed or added, is in {saved}"
            ));
        }
        fs::rename(staged, folder)?;
        Ok(pins::set(self.agent, name, Some(fetched.pin.clone()))?)
    }

    fn set_aside(&self, name: &str) -> io::Result<Option<PathBuf>> {
        let (folder, label) = (self.agent.skills().join(name), name.replace('/', "-"));
        if folder.is_symlink() {
            return fs::remove_file(folder).map(|()| None);
        }
        saved::set_aside(self.layout, &folder, &format!("skill-{label}"), &[])
    }
}

/// The folder of the one skill at or beneath `folder`.
fn find_in(folder: &Path) -> Result<PathBuf, SkillError> {
    let folder = match folder.ends_with(INDEX) {
        true => folder.parent().unwrap_or(folder),
        false => folder,
    };
    let real = folder.canonicalize().ok().filter(|real| real.is_dir());
    let real = real.ok_or_else(|| SkillError::NoFolder(folder.into()))?;
    if real.join(INDEX).exists() {
        return Ok(real);
    }
    let found = indexes(&real)?;
    let found = found.values().filter_map(|it| it.strip_prefix(&real).ok());
    Ok(real.join(skill_root(found)?))
}

fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME_LEN
        && name.starts_with(char::is_alphanumeric)
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_.".contains(c))
}
