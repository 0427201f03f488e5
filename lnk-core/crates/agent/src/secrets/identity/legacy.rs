//! Finding the secrets of an agent that Link 0.1.0 made. That release filed them under the agent's
//! name and a digest of its path. The folder stays where it is, and its name becomes the agent's id.

use std::io;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::{Claim, Id, all, copy_keys, has_owner, is_same_folder};
use crate::config::Config;
use crate::model::Provider;
use crate::secrets::SecretStore;
use crate::{Agent, Layout};

const DIGEST_BYTES: usize = 4;

pub(super) fn claim(layout: &Layout, agent: &Agent) -> io::Result<Claim> {
    let config = agent.config().ok();
    let claim = match by_path(layout, agent) {
        Some(claim) => claim,
        None => by_contents(layout, agent, config.as_ref())?,
    };
    // That release also let an agent run on the key that was saved last, without keeping it.
    if let Claim::Own(id) = &claim {
        let last_saved = SecretStore::last_saved_keys(layout);
        let provider = config.as_ref().and_then(provider);
        copy_keys(&last_saved, &id.store(layout), provider)?;
    }
    Ok(claim)
}

/// By the agent's path, or one that it can be shown to have had.
fn by_path(layout: &Layout, agent: &Agent) -> Option<Claim> {
    let is_there = |id: &Id| id.store(layout).folder().is_dir();
    let current = id_at(agent, agent.folder());
    if is_there(&current) {
        return Some(Claim::Own(current));
    }
    let behind_link =
        Some(usual_folder(layout, agent)).filter(|it| is_same_folder(it, agent.folder()));
    let releases = releases(agent);
    // A release lies in the Store, which is usually beside the agents.
    let beside_store = releases
        .iter()
        .flat_map(|release| release.ancestors())
        .map(|root| root.join("Agents").join(agent.name().as_str()));
    let (id, folder) = behind_link
        .into_iter()
        .chain(beside_store)
        .map(|folder| (id_at(agent, &folder), folder))
        .find(|(id, _)| is_there(id))?;
    let store = id.store(layout);
    Some(if holds_another(&folder, agent) || has_owner(&store) {
        Claim::KeysFrom(store)
    } else {
        Claim::Own(id)
    })
}

/// By the one unclaimed folder of the agent's name that has what its settings call for.
fn by_contents(layout: &Layout, agent: &Agent, config: Option<&Config>) -> io::Result<Claim> {
    let usual = usual_folder(layout, agent);
    let anothers = holds_another(&usual, agent).then(|| id_at(agent, &usual));
    let mut candidates = all(layout)?;
    candidates.retain(|id| {
        is_named_for(id, agent) && Some(id) != anothers.as_ref() && !has_owner(&id.store(layout))
    });
    let Some(config) = config else {
        return if candidates.is_empty() {
            Ok(Claim::Nothing)
        } else {
            Err(io::Error::other(
                "agent.toml must be readable for the agent's secrets to be found",
            ))
        };
    };

    // Those were always saved in the agent's own folder, so an agent that lacks them has moved.
    let has_bot_or_tool = |id: &&Id| {
        let store = id.store(layout);
        let (mut services, mut tools) = (config.connections.keys(), config.tools.keys());
        services.any(|service| store.section(&service.to_string()).has("bot"))
            || tools.any(|tool| store.section("tools").has(tool.as_str()))
    };
    if let [only] = Vec::from_iter(candidates.iter().filter(has_bot_or_tool))[..] {
        return Ok(Claim::Own(only.clone()));
    }

    let Some(provider) = provider(config) else {
        return Ok(Claim::Nothing);
    };
    let has_stayed = releases(agent)
        .iter()
        .any(|it| it.starts_with(&layout.root));
    candidates.retain(|id| !has_stayed && id.store(layout).has(&provider.to_string()));
    Ok(match &candidates[..] {
        // Becomes its own, and gets the key that was saved last.
        [] => Claim::Own(id_at(agent, agent.folder())),
        // It may still be that of an agent under another LNK_HOME, so it is left whole.
        [only] => Claim::KeysFrom(only.store(layout)),
        _ => Claim::Nothing,
    })
}

fn id_at(agent: &Agent, folder: &Path) -> Id {
    let digest = Sha256::digest(folder.as_os_str().as_encoded_bytes());
    let digest = hex::encode(&digest[..DIGEST_BYTES]);
    Id(format!("{}-{digest}", agent.name()))
}

fn is_named_for(id: &Id, agent: &Agent) -> bool {
    id.0.rsplit_once('-').is_some_and(|(name, digest)| {
        name == agent.name().as_str() && digest.len() == 2 * DIGEST_BYTES
    })
}

/// Where the agent is without `LNK_HOME`, before links are followed.
fn usual_folder(layout: &Layout, agent: &Agent) -> PathBuf {
    let agents = layout.user_home.join("Link/Agents");
    agents.join(agent.name().as_str())
}

fn holds_another(folder: &Path, agent: &Agent) -> bool {
    agent.moved_to(folder).exists() && !is_same_folder(folder, agent.folder())
}

/// Where the releases of the agent's harnesses were when it last ran them.
fn releases(agent: &Agent) -> Vec<PathBuf> {
    let harnesses = agent.harnesses().read_dir().into_iter().flatten().flatten();
    let links = harnesses.map(|harness| harness.path().join("release"));
    links.filter_map(|link| link.read_link().ok()).collect()
}

fn provider(config: &Config) -> Option<Provider> {
    config.model.as_ref()?.provider().cloned()
}
