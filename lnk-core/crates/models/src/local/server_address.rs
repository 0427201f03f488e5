//! A model server's address, as people write it.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use lnk_agent::BaseUrl;
use lnk_net::egress::{is_local_name, is_public};
use serde::Serialize;
use url::{Host, Url};

pub const OLLAMA_PORT: u16 = 11434;

/// A server's address, without the API's version or a closing slash.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Address(pub(super) String);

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
        // A server that listens on every address is reached on loopback.
        if let Some(Host::Ipv4(Ipv4Addr::UNSPECIFIED) | Host::Ipv6(Ipv6Addr::UNSPECIFIED)) =
            url.host()
        {
            url.set_ip_host(Ipv4Addr::LOCALHOST.into())
                .map_err(|()| BadAddress)?;
        }
        let is_plain = url.fragment().is_none() && url.username().is_empty();
        let base = BaseUrl::parse(url.as_str()).filter(|_| is_plain);
        let base = base.as_ref().ok_or(BadAddress)?.as_str();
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
