//! Where model servers are looked for.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, fmt, io};

use link_plugin::files;
use lnk_agent::{Agent, Layout};
use lnk_net::egress::{is_local_name, is_public};
use serde::Serialize;
use url::{Host, Url};

use super::LocalError;

const OLLAMA_HOST: &str = "OLLAMA_HOST";
const OLLAMA_PORT: u16 = 11434;
/// Of Ollama, LM Studio, llama.cpp, vLLM and Jan.
const USUAL_PORTS: [u16; 5] = [OLLAMA_PORT, 1234, 8080, 8000, 1337];

/// A server's address, without the API's version or a closing slash.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Address(String);

#[derive(Debug, thiserror::Error)]
#[error("it is not a server's address, such as http://127.0.0.1:11434")]
pub struct BadAddress;

impl FromStr for Address {
    type Err = BadAddress;

    /// Takes what Ollama takes for `OLLAMA_HOST`, where the scheme, host and port are all optional.
    fn from_str(text: &str) -> Result<Self, BadAddress> {
        let text = text.trim().trim_matches(['"', '\'']);
        let full = if text.contains("://") {
            text.to_owned()
        } else {
            with_defaults(text)
        };
        let mut url = Url::parse(&full).map_err(|_| BadAddress)?;
        let is_plain = url.query().is_none() && url.fragment().is_none();
        if !matches!(url.scheme(), "http" | "https") || url.authority().contains('@') || !is_plain {
            return Err(BadAddress);
        }
        // A server that listens on every address is reached on loopback.
        if let Some(Host::Ipv4(Ipv4Addr::UNSPECIFIED) | Host::Ipv6(Ipv6Addr::UNSPECIFIED)) =
            url.host()
        {
            url.set_ip_host(Ipv4Addr::LOCALHOST.into())
                .map_err(|()| BadAddress)?;
        }
        let base = url.as_str().trim_end_matches('/');
        let versioned = url.path().trim_end_matches('/').ends_with("/v1");
        let bare = base.strip_suffix("/v1").filter(|_| versioned);
        Ok(Self(bare.unwrap_or(base).into()))
    }
}

fn with_defaults(text: &str) -> String {
    let (authority, path) = text.split_once('/').unwrap_or((text, ""));
    let authority = match authority.rsplit_once(':') {
        _ if authority.parse::<Ipv6Addr>().is_ok() => format!("[{authority}]:{OLLAMA_PORT}"),
        Some(("", port)) => format!("{}:{port}", Ipv4Addr::LOCALHOST),
        Some((_, port)) if !port.ends_with(']') => authority.into(),
        _ => format!("{authority}:{OLLAMA_PORT}"),
    };
    format!("http://{authority}/{path}")
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Whether `url` is on this machine or a private network, where no paid service is.
pub fn is_nearby(url: &str) -> bool {
    match Url::parse(url).as_ref().ok().and_then(Url::host) {
        Some(Host::Domain(name)) => is_local_name(name),
        Some(Host::Ipv4(address)) => !is_public(address.into(), &[]),
        Some(Host::Ipv6(address)) => !is_public(address.into(), &[]),
        None => false,
    }
}

/// The addresses that the user has named, or else the usual ports.
pub fn places(layout: &Layout) -> Result<Vec<Address>, LocalError> {
    Ok(or_usual(named(layout)?))
}

/// The same, with the server that the agent last used before them.
pub fn places_for(layout: &Layout, agent: &Agent) -> Result<Vec<Address>, LocalError> {
    let (last, named) = (read(&last_used(agent))?, named(layout)?);
    let moved = last.iter().any(|address| !usual().contains(address));
    Ok(distinct(last, if moved { named } else { or_usual(named) }))
}

pub fn from_env() -> Result<Option<Address>, LocalError> {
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
pub fn keep(agent: &Agent, address: &Address) -> io::Result<()> {
    write(&last_used(agent), std::slice::from_ref(address))
}

pub fn distinct(first: impl IntoIterator<Item = Address>, rest: Vec<Address>) -> Vec<Address> {
    let mut all = Vec::new();
    for address in first.into_iter().chain(rest) {
        if !all.contains(&address) {
            all.push(address);
        }
    }
    all
}

fn named(layout: &Layout) -> Result<Vec<Address>, LocalError> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_taken_as_people_write_it() {
        for (written, meant) in [
            ("0.0.0.0", "http://127.0.0.1:11434"),
            ("0.0.0.0:9", "http://127.0.0.1:9"),
            (":9", "http://127.0.0.1:9"),
            ("[::]:9", "http://127.0.0.1:9"),
            ("::1", "http://[::1]:11434"),
            ("[::1]", "http://[::1]:11434"),
            (" \"box\" ", "http://box:11434"),
            ("box:80/ollama/", "http://box/ollama"),
            ("https://box", "https://box"),
            ("http://localhost:1234/v1/", "http://localhost:1234"),
            ("http://v1", "http://v1"),
        ] {
            assert_eq!(written.parse::<Address>().unwrap().0, meant);
        }
        for bad in ["", "ftp://box", "box:port", "http://me:pw@box", "a b"] {
            assert!(bad.parse::<Address>().is_err(), "{bad}");
        }
    }
}
