//! Which secrets are an agent's. Its folder holds an id, which moves with it. The store records
//! where the agent was last seen, and so tells a folder that has moved from a copy of one.

mod legacy;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use link_plugin::files;
use serde::{Deserialize, Serialize};

use super::{SecretError, SecretStore};
use crate::model::{Provider, Providers};
use crate::{Agent, FileId, Layout};

const OWNER: &str = "owner";

/// The name of an agent's folder in the store.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Id(pub String);

impl Id {
    fn random(agent: &Agent) -> Self {
        Self(format!("{}-{:016x}", agent.name(), rand::random::<u64>()))
    }

    fn parse(text: &str) -> Option<Self> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        (!text.is_empty() && text.chars().all(is_plain)).then(|| Self(text.into()))
    }

    fn of(agent: &Agent) -> io::Result<Option<Self>> {
        let bytes = files::read(&id_file(agent))?.unwrap_or_default();
        Ok(Self::parse(String::from_utf8_lossy(&bytes).trim()))
    }

    pub fn store(&self, layout: &Layout) -> SecretStore {
        SecretStore(stores(layout).join(&self.0))
    }
}

/// Where the agent that owns a store was last seen.
#[derive(PartialEq, Serialize, Deserialize)]
struct Owner {
    folder: PathBuf,
    /// A rename keeps it, and a copy has another.
    inode: u64,
}

impl Owner {
    fn at(agent: &Agent) -> io::Result<Self> {
        Ok(Self {
            folder: fs::canonicalize(agent.folder())?,
            inode: fs::metadata(agent.folder())?.ino(),
        })
    }

    fn of(store: &SecretStore) -> Result<Option<Self>, SecretError> {
        match store.read(OWNER) {
            // It is written again from what the agent's folder says.
            Err(SecretError::Damaged(_)) => Ok(None),
            owner => owner,
        }
    }
}

/// What an agent gets of the secrets that are there.
enum Claim {
    Own(Id),
    /// A new store, with a copy of the providers' keys in this one. A bot serves one agent only.
    KeysFrom(SecretStore),
    Nothing,
}

pub(super) fn resolve(layout: &Layout, agent: &Agent) -> Result<SecretStore, SecretError> {
    let here = Owner::at(agent)?;
    if let Some(id) = Id::of(agent)?
        && Owner::of(&id.store(layout))?.as_ref() == Some(&here)
    {
        return Ok(id.store(layout));
    }
    let _lock = lock(agent)?;
    let claim = match Id::of(agent)? {
        Some(id) if is_copy(layout, agent, &id)? => Claim::KeysFrom(id.store(layout)),
        Some(id) => Claim::Own(id),
        None => match owned_by(layout, &here)? {
            Some(id) => Claim::Own(id),
            None => legacy::claim(layout, agent)?,
        },
    };
    assign(layout, agent, claim)
}

pub(super) fn assign_new(layout: &Layout, agent: &Agent) -> Result<SecretStore, SecretError> {
    {
        let _lock = lock(agent)?;
        if Id::of(agent)?.is_none() {
            return assign(layout, agent, Claim::Nothing);
        }
    }
    // Another command that made the agent at the same time was first.
    resolve(layout, agent)
}

pub(super) fn all(layout: &Layout) -> io::Result<Vec<Id>> {
    let entries = match fs::read_dir(stores(layout)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let id = |entry: fs::DirEntry| Id::parse(entry.file_name().to_str()?);
    entries.filter_map(|it| it.map(id).transpose()).collect()
}

fn has_owner(store: &SecretStore) -> bool {
    store.has(OWNER)
}

/// Whether `store` holds a secret of an agent that is not under this `LNK_HOME`.
pub(super) fn is_needed_elsewhere(
    layout: &Layout,
    store: &SecretStore,
) -> Result<bool, SecretError> {
    let is_ours = Owner::of(store)?.is_some_and(|it| it.folder.starts_with(layout.agents()));
    let entries = fs::read_dir(store.folder())?.count();
    Ok(!is_ours && entries > usize::from(has_owner(store)))
}

fn is_same_folder(a: &Path, b: &Path) -> bool {
    FileId::at(a).is_some_and(|a| Some(a) == FileId::at(b))
}

/// Gives `to` the providers' keys of `from` that it lacks.
fn copy_keys(
    from: &SecretStore,
    to: &SecretStore,
    providers: impl IntoIterator<Item = Provider>,
) -> io::Result<()> {
    for name in providers.into_iter().map(|provider| provider.secret_name()) {
        if let Some(key) = files::read(&from.file(&name))?.filter(|_| !to.has(&name)) {
            to.make_folder()?;
            files::write(&to.file(&name), key)?;
        }
    }
    Ok(())
}

/// The id is written after the keys and before the owner, so the next command finishes the work
/// of one that was killed.
fn assign(layout: &Layout, agent: &Agent, claim: Claim) -> Result<SecretStore, SecretError> {
    let id = match &claim {
        Claim::Own(id) => id.clone(),
        Claim::KeysFrom(_) | Claim::Nothing => Id::random(agent),
    };
    let store = id.store(layout);
    if let Claim::KeysFrom(source) = &claim {
        let providers = Providers::load(layout).unwrap_or_default().all();
        copy_keys(source, &store, providers.iter().map(|it| it.name.clone()))?;
    }
    files::write(&id_file(agent), format!("{}\n", id.0))?;
    match store.write(OWNER, &Owner::at(agent)?) {
        // An agent that has no secret runs where the store cannot be written.
        Err(error) if store.folder().exists() => Err(error),
        _ => Ok(store),
    }
}

/// Whether another folder with the same id has the better claim: the one that is where the owner
/// was, or else the one that has its inode, or its name.
fn is_copy(layout: &Layout, agent: &Agent, id: &Id) -> Result<bool, SecretError> {
    let Some(owner) = Owner::of(&id.store(layout))? else {
        return Ok(false);
    };
    let has_id = |other: &Agent| Id::of(other).is_ok_and(|it| it.as_ref() == Some(id));
    let likeness = |other: &Agent| {
        let folder = other.folder();
        (
            folder.metadata().is_ok_and(|it| it.ino() == owner.inode),
            folder.file_name() == owner.folder.file_name(),
            folder == agent.folder(),
        )
    };
    let original = match Some(agent.moved_to(&owner.folder)).filter(has_id) {
        Some(in_place) => Some(in_place),
        None => Agent::all(layout)
            .map_err(io::Error::other)?
            .into_iter()
            .filter(has_id)
            .max_by_key(likeness),
    };
    Ok(original.is_some_and(|it| !is_same_folder(it.folder(), agent.folder())))
}

/// Finds the store of an agent whose id has been lost.
fn owned_by(layout: &Layout, owner: &Owner) -> io::Result<Option<Id>> {
    let is_its = |id: &Id| Owner::of(&id.store(layout)).is_ok_and(|it| it.as_ref() == Some(owner));
    Ok(all(layout)?.into_iter().find(is_its))
}

fn lock(agent: &Agent) -> io::Result<std::fs::File> {
    agent.check_present()?;
    fs::create_dir_all(agent.private())?;
    let file = fs::File::create(agent.private().join("id.lock"))?.into_file();
    file.lock()?;
    Ok(file)
}

fn id_file(agent: &Agent) -> PathBuf {
    agent.private().join("id")
}

fn stores(layout: &Layout) -> PathBuf {
    layout.secrets.join("agents")
}
