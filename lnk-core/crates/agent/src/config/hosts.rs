//! The entries of `hosts` and `local_hosts`.

use serde::{Deserialize, Serialize};
use url::Host;

/// The sandbox's name for this machine, since its own `localhost` is kept from the proxy.
pub const THIS_MACHINE: &str = "host.link.internal";
/// The owner's names for it.
pub const LOOPBACK_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

/// An entry of `hosts`: a host, or `*.` and a domain for every host beneath it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct HostPattern(String);

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (star, name) = text
            .strip_prefix("*.")
            .map_or(("", &*text), |name| ("*.", name));
        let host = Host::parse(name).ok().filter(|_| !name.contains('*'));
        host.map(|host| Self(format!("{star}{host}")))
            .ok_or_else(|| format!("{text:?} is not a host such as example.com or *.example.com"))
    }
}

impl HostPattern {
    pub fn matches(&self, host: &str) -> bool {
        self.0
            .strip_prefix('*')
            .map_or(self.0 == host, |domain| host.ends_with(domain))
    }
}

/// An entry of `local_hosts`: one host and port on this machine or its network.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct LocalHost(String);

impl TryFrom<String> for LocalHost {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parts = text
            .rsplit_once(':')
            .and_then(|(host, port)| Some((Host::parse(host).ok()?, port.parse::<u16>().ok()?)));
        let local = parts
            .filter(|_| !text.contains('*'))
            .map(|(host, port)| Self(format!("{host}:{port}")));
        local.ok_or_else(|| format!("{text:?} is not one host and port, such as nas.local:8080"))
    }
}

impl LocalHost {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What the agent must ask the proxy for.
    pub fn as_seen_inside(&self) -> String {
        match self.0.rsplit_once(':') {
            Some((host, port)) if LOOPBACK_NAMES.contains(&host) => {
                format!("{THIS_MACHINE}:{port}")
            }
            _ => self.0.clone(),
        }
    }
}
