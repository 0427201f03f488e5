//! Where model servers are looked for.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::{env, io};

use link_plugin::files;
use lnk_agent::{Agent, Layout};

use super::server_address::OLLAMA_PORT;
use super::{Address, LocalError};

const OLLAMA_HOST: &str = "OLLAMA_HOST";
/// Of Ollama, LM Studio, llama.cpp, vLLM and Jan.
const USUAL_PORTS: [u16; 5] = [OLLAMA_PORT, 1234, 8080, 8000, 1337];

/// The addresses that the user has named, or else the usual ports.
pub fn places(layout: &Layout) -> Result<Vec<Address>, LocalError> {
    Ok(or_usual(named(layout)?))
}

/// The same, with the server that the agent last used before them.
pub(crate) fn places_for(layout: &Layout, agent: &Agent) -> Result<Vec<Address>, LocalError> {
    let (last, named) = (read(&last_used(agent))?, named(layout)?);
    let moved = last.iter().any(|address| !usual().contains(address));
    Ok(distinct(last, if moved { named } else { or_usual(named) }))
}

pub(crate) fn from_env() -> Result<Option<Address>, LocalError> {
    let text = env::var_os(OLLAMA_HOST).unwrap_or_default();
    let text = Some(text.to_string_lossy()).filter(|text| !text.trim().is_empty());
    text.map(|text| text.parse().map_err(LocalError::OllamaHost))
        .transpose()
}

pub fn remember(layout: &Layout, address: &Address) -> io::Result<()> {
    let path = remembered(layout);
    write(&path, &distinct([address.clone()], read(&path)?))
}

/// Forgets the remembered servers, and their keys.
pub fn forget_all(layout: &Layout) -> Result<(), LocalError> {
    // A damaged list is forgotten too.
    for address in read(&remembered(layout)).unwrap_or_default() {
        super::key::forget(layout, &address)?;
    }
    Ok(files::remove(&remembered(layout))?)
}

/// Lets the agent find its server again, whatever the environment is then.
pub(crate) fn keep(agent: &Agent, address: &Address) -> io::Result<()> {
    write(&last_used(agent), std::slice::from_ref(address))
}

/// The same for the server of one of its other models, which is asked after its own.
pub(crate) fn keep_too(agent: &Agent, address: &Address) -> io::Result<()> {
    let path = last_used(agent);
    write(&path, &distinct(read(&path)?, vec![address.clone()]))
}

pub(crate) fn distinct(
    first: impl IntoIterator<Item = Address>,
    rest: Vec<Address>,
) -> Vec<Address> {
    let mut all = Vec::new();
    for address in first.into_iter().chain(rest) {
        if !all.contains(&address) {
            all.push(address);
        }
    }
    all
}

pub(crate) fn named(layout: &Layout) -> Result<Vec<Address>, LocalError> {
    Ok(distinct(from_env()?, read(&remembered(layout))?))
}

fn or_usual(named: Vec<Address>) -> Vec<Address> {
    if named.is_empty() {
        usual().into()
    } else {
        named
    }
}

fn usual() -> [Address; 5] {
    USUAL_PORTS.map(|port| Address(format!("http://{}:{port}", Ipv4Addr::LOCALHOST)))
}

fn remembered(layout: &Layout) -> PathBuf {
    layout.root.join("model-servers.txt")
}

fn last_used(agent: &Agent) -> PathBuf {
    agent.private().join("model-server")
}

fn read(path: &Path) -> io::Result<Vec<Address>> {
    let text = files::read_text(path)?.unwrap_or_default();
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let damaged = |error| io::Error::other(format!("a line of {}: {error}", path.display()));
    lines.map(|line| line.parse().map_err(damaged)).collect()
}

fn write(path: &Path, addresses: &[Address]) -> io::Result<()> {
    let lines = String::from_iter(addresses.iter().map(|address| format!("{address}\n")));
    files::write(path, lines).map(drop)
}
