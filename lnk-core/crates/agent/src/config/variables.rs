//! The `[env]` table and the `[secrets.<NAME>]` tables: the variables of the agent's commands.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::Host;

use super::hosts::{LOOPBACK_NAMES, THIS_MACHINE};

const HTTPS_PORT: u16 = 443;
const MAX_NAME_BYTES: usize = 100;
/// What a sandbox needs in order to work, in any case of letters.
const RESERVED: [&str; 15] = [
    "ALL_PROXY",
    "CURL_CA_BUNDLE",
    "GIT_CONFIG_SYSTEM",
    "GIT_SSL_CAINFO",
    "HOME",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NODE_EXTRA_CA_CERTS",
    "NO_PROXY",
    "PATH",
    "REQUESTS_CA_BUNDLE",
    "SHELL",
    "SSL_CERT_FILE",
    "TMPDIR",
    "TZ",
];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum VariableError {
    #[error(
        "{0:?} is not a variable's name: use up to {MAX_NAME_BYTES} letters, digits and `_`, and no digit first"
    )]
    #[diagnostic(code(invalid))]
    BadName(String),
    #[error("give only the name {0}, since other users can see a command's arguments")]
    #[diagnostic(code(invalid), help("put the value in the variable {0}"))]
    HasValue(String),
    #[error("Link itself sets {0} in the sandbox")]
    #[diagnostic(code(invalid))]
    Reserved(String),
    #[error("{0:?} is not one host, such as api.github.com or nas.local:8443")]
    #[diagnostic(code(invalid))]
    BadHost(String),
    #[error("{0:?} is not a query parameter's name, such as api_key")]
    #[diagnostic(code(invalid))]
    BadParameter(String),
}

/// The name of a variable that the owner may set.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct VariableName(String);

impl VariableName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What a sandbox has in place of the secret of this name. It never changes, so the agent may
    /// save it in a program's settings.
    pub fn placeholder(&self) -> String {
        format!("lnk-{self}-placeholder")
    }
}

impl FromStr for VariableName {
    type Err = VariableError;

    fn from_str(name: &str) -> Result<Self, VariableError> {
        let is_valid = name.len() <= MAX_NAME_BYTES
            && name.starts_with(|c: char| !c.is_ascii_digit())
            && is_made_of(name, "_");
        let upper = name.to_ascii_uppercase();
        if let Some((name, _)) = name.split_once('=') {
            Err(VariableError::HasValue(name.into()))
        } else if !is_valid {
            Err(VariableError::BadName(name.into()))
        } else if upper.starts_with("LNK_") || RESERVED.contains(&upper.as_str()) {
            Err(VariableError::Reserved(name.into()))
        } else {
            Ok(Self(name.into()))
        }
    }
}

/// Where and how a secret may be used. Its value is not among the settings.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Secret {
    pub hosts: Vec<SecretHost>,
    /// The one query parameter that may carry it, beside the headers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<QueryParameter>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
}

impl Secret {
    pub fn new(hosts: Vec<SecretHost>) -> Self {
        Self {
            hosts,
            query: None,
            read_only: false,
        }
    }

    /// Whether this allows all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        other.hosts.iter().all(|host| self.hosts.contains(host))
            && (other.query.is_none() || other.query == self.query)
            && (other.read_only || !self.read_only)
    }

    /// The command with which the owner gives it to the agent.
    pub fn command(&self, name: &VariableName) -> String {
        let mut words = vec![format!("lnk agent secret add {name}")];
        words.extend(self.hosts.iter().map(|host| format!("--host {host}")));
        words.extend(self.query.iter().map(|query| format!("--query {query}")));
        words.extend(self.read_only.then(|| "--read-only".into()));
        words.join(" ")
    }
}

/// A host and the port of its HTTPS server.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct SecretHost {
    host: Host,
    port: u16,
}

impl SecretHost {
    /// The hosts that a sandbox may ask for to reach it.
    pub fn names(&self) -> Vec<Host> {
        let mut names = vec![self.host.clone()];
        if LOOPBACK_NAMES.contains(&self.host.to_string().as_str()) {
            names.push(Host::Domain(THIS_MACHINE.into()));
        }
        names
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn matches(&self, host: &str, port: u16) -> bool {
        self.port == port && self.names().iter().any(|name| name.to_string() == host)
    }
}

impl FromStr for SecretHost {
    type Err = VariableError;

    fn from_str(text: &str) -> Result<Self, VariableError> {
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok().filter(|port| *port != 0)),
            None => (text, Some(HTTPS_PORT)),
        };
        let host = Host::parse(host).ok().filter(|host| match host {
            Host::Domain(name) => name.split('.').all(|label| is_made_of(label, "-_")),
            Host::Ipv4(_) | Host::Ipv6(_) => true,
        });
        let parsed = host.zip(port).map(|(host, port)| Self { host, port });
        parsed.ok_or_else(|| VariableError::BadHost(text.into()))
    }
}

impl fmt::Display for SecretHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            HTTPS_PORT => self.host.fmt(f),
            port => write!(f, "{}:{port}", self.host),
        }
    }
}

impl From<SecretHost> for String {
    fn from(host: SecretHost) -> Self {
        host.to_string()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct QueryParameter(String);

impl QueryParameter {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for QueryParameter {
    type Err = VariableError;

    fn from_str(name: &str) -> Result<Self, VariableError> {
        if name.len() <= MAX_NAME_BYTES && is_made_of(name, "-_.") {
            Ok(Self(name.into()))
        } else {
            Err(VariableError::BadParameter(name.into()))
        }
    }
}

impl fmt::Display for VariableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for QueryParameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

macro_rules! try_from_string {
    ($($parsed:ty),*) => {$(
        impl TryFrom<String> for $parsed {
            type Error = VariableError;

            fn try_from(text: String) -> Result<Self, VariableError> {
                text.parse()
            }
        }
    )*};
}
try_from_string!(VariableName, SecretHost, QueryParameter);

/// These words end up in commands that the owner is shown, so no shell may find a meaning in them.
fn is_made_of(word: &str, punctuation: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    !word.is_empty() && word.chars().all(is_plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_one_plain_name_or_address_with_its_port() {
        let read = |text: &str| text.parse::<SecretHost>().ok().map(String::from);
        for (text, written) in [
            ("API.Example.org:443", "api.example.org"),
            ("nas.local:8443", "nas.local:8443"),
            ("[::1]", "[::1]"),
            ("[::1]:8443", "[::1]:8443"),
        ] {
            assert_eq!(read(text).as_deref(), Some(written));
        }
        for text in [
            "",
            "*.a.org",
            "https://a.org",
            "a.org/b",
            "a.org:0",
            "a.org.",
            "$(a).org",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
