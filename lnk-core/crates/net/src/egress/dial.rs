//! Opening a connection that the agent's network setting allows.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures::future::select_ok;
use hyper::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::SocksV5;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};
use tower_service::Service;
use url::Host;

use super::address;
use super::rules::{Decision, Rules};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const SOCKS_PORT: u16 = 1080;
/// How long one address has to answer before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("this agent has no network (network = \"none\")")]
    NoNetwork,
    #[error(
        "it is on this machine or its local network, which the agent may reach only if the owner adds it to `local_hosts` in agent.toml"
    )]
    NotPublic,
    #[error(
        "it is not among the agent's hosts, and nobody could be asked; the owner can add it to `hosts` in agent.toml"
    )]
    NotListed,
    #[error("the owner has been asked, and has not answered yet; try again later")]
    OwnerAsked,
    #[error("the owner said no")]
    OwnerRefused,
    #[error("that is not an address")]
    BadTarget,
    #[error("an upstream proxy must be http://, socks5:// or socks5h://")]
    UnsupportedProxy,
    #[error("the upstream SOCKS proxy failed")]
    Socks(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("the upstream proxy answered {0}")]
    ProxyRefused(hyper::StatusCode),
    #[error(transparent)]
    Http(#[from] hyper::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl DialError {
    /// Whether Link said no, rather than the network.
    pub fn is_refusal(&self) -> bool {
        matches!(
            self,
            Self::NoNetwork
                | Self::NotPublic
                | Self::NotListed
                | Self::OwnerAsked
                | Self::OwnerRefused
        )
    }
}

#[derive(Debug)]
pub struct Target {
    host: Host,
    port: u16,
}

impl Target {
    /// Reads a host as a browser would, so that `0x7f.1` is known for the address that it is.
    pub fn of(uri: &Uri) -> Result<Self, DialError> {
        let host = uri.host().and_then(|host| Host::parse(host).ok());
        Ok(Self {
            host: host.ok_or(DialError::BadTarget)?,
            port: port_of(uri).ok_or(DialError::BadTarget)?,
        })
    }

    pub fn host(&self) -> String {
        self.host.to_string()
    }

    /// As far as can be told without a lookup.
    pub fn refuse_if_plainly_local(&self) -> Result<(), DialError> {
        let is_local = match &self.host {
            Host::Domain(name) => address::is_local_name(name),
            Host::Ipv4(address) => !address::is_public((*address).into(), &[]),
            Host::Ipv6(address) => !address::is_public((*address).into(), &[]),
        };
        if is_local {
            Err(DialError::NotPublic)
        } else {
            Ok(())
        }
    }

    async fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        Ok(match &self.host {
            Host::Domain(name) => lookup_host((name.as_str(), self.port)).await?.collect(),
            Host::Ipv4(address) => vec![(*address, self.port).into()],
            Host::Ipv6(address) => vec![(*address, self.port).into()],
        })
    }
}

/// `Uri::port` does not tell a port that is missing from one that is no port.
fn port_of(uri: &Uri) -> Option<u16> {
    let host_and_port = uri.authority()?.as_str().rsplit('@').next()?;
    match host_and_port.strip_prefix(uri.host()?)? {
        "" | ":" => Some(80),
        rest => rest.strip_prefix(':')?.parse().ok(),
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub struct Dialer {
    rules: Rules,
    upstream: Matcher,
}

impl Dialer {
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            upstream: Matcher::from_env(),
        }
    }

    /// Connects to the target, or to the user's own HTTP proxy, which is then returned too.
    pub async fn dial(&self, target: &Target) -> Result<(TcpStream, Option<Intercept>), DialError> {
        if let Decision::Local(granted) = self.rules.check(target).await? {
            return Ok((connect(granted.addresses().await?).await?, None));
        }
        // Looked up once: the addresses that are checked are the ones that are dialled.
        let addresses = target.addresses().await;
        let attached = address::attached_networks().map_err(io::Error::from)?;
        if addresses
            .iter()
            .flatten()
            .any(|found| !address::is_public(found.ip(), &attached))
        {
            return Err(DialError::NotPublic);
        }
        let Some(proxy) = self.upstream_for(target) else {
            return Ok((connect(addresses?).await?, None));
        };
        // Behind a proxy, outside names often do not resolve here at all.
        match proxy.uri().scheme_str() {
            Some("http") => {
                let addresses = Target::of(proxy.uri())?.addresses().await?;
                Ok((connect(addresses).await?, Some(proxy)))
            }
            Some("socks5h") => Ok((connect_by_socks(&proxy, target).await?, None)),
            // Without the `h`, names are looked up on this side.
            Some("socks5") => {
                let addresses = addresses?;
                let address = addresses.iter().min_by_key(|address| address.is_ipv6());
                let address = address.ok_or(DialError::BadTarget)?;
                Ok((connect_by_socks(&proxy, address).await?, None))
            }
            _ => Err(DialError::UnsupportedProxy),
        }
    }

    /// A tunnel does not say what it carries, so a proxy for either scheme counts.
    fn upstream_for(&self, target: &Target) -> Option<Intercept> {
        let schemes = if target.port == 80 {
            ["http", "https"]
        } else {
            ["https", "http"]
        };
        schemes.iter().find_map(|scheme| {
            self.upstream
                .intercept(&format!("{scheme}://{target}").parse().ok()?)
        })
    }
}

async fn connect(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    if addresses.is_empty() {
        return Err(io::ErrorKind::AddrNotAvailable.into());
    }
    let attempts = addresses.into_iter().zip(0..).map(|(address, place)| {
        Box::pin(async move {
            sleep(HEAD_START * place).await;
            TcpStream::connect(address).await
        })
    });
    let (stream, _) = timeout(CONNECT_TIMEOUT, select_ok(attempts)).await??;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn connect_by_socks(
    proxy: &Intercept,
    target: impl std::fmt::Display,
) -> Result<TcpStream, DialError> {
    let uri = |text: String| text.parse::<Uri>().map_err(|_| DialError::BadTarget);
    let (host, port) = (proxy.uri().host(), proxy.uri().port_u16());
    let (host, port) = (host.unwrap_or_default(), port.unwrap_or(SOCKS_PORT));
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let mut socks = SocksV5::new(uri(format!("http://{host}:{port}"))?, connector);
    if let Some((user, password)) = proxy.raw_auth() {
        socks = socks.with_auth(user.into(), password.into());
    }
    let connecting = socks.call(uri(format!("http://{target}"))?);
    let connected = timeout(CONNECT_TIMEOUT, connecting).await;
    let stream = connected.map_err(io::Error::from)?;
    Ok(stream
        .map_err(|error| DialError::Socks(error.into()))?
        .into_inner())
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;

    use super::*;

    fn target(text: &str) -> Option<Target> {
        Target::of(&text.parse().ok()?).ok()
    }

    proptest! {
        #![proptest_config(lnk_agent::fuzz::config())]

        #[test]
        fn what_is_passed_on_reads_as_what_was_checked(text in r"(http://)?(a|B|0x7f|1|\.|\.|:|@|%41|\[::1\]|xn--|-|/|#|\\){1,8}") {
            if let Some(checked) = target(&text).map(|target| target.to_string()) {
                for passed_on in [checked.clone(), format!("http://{checked}/")] {
                    prop_assert_eq!(target(&passed_on).map(|target| target.to_string()), Some(checked.clone()));
                }
            }
        }

        #[test]
        fn a_port_is_the_one_asked_for_or_refused(host in r"(u:1@)?(a\.test|\[::1\])", port in "[0-9]{1,6}x?") {
            for text in [format!("{host}:{port}"), format!("http://{host}:{port}/")] {
                prop_assert_eq!(target(&text).map(|target| target.port), port.parse().ok());
            }
            prop_assert_eq!(target(&format!("http://{host}/")).map(|target| target.port), Some(80));
        }

        #[test]
        fn no_spelling_hides_a_loopback_address(rest in 0..1u32 << 24) {
            let number = 127 << 24 | rest;
            let dotted = std::net::Ipv4Addr::from(number);
            for host in [format!("{number}"), format!("{number:#x}"), format!("0{number:o}"), format!("0x7f.{rest}"), format!("{dotted}."), format!("[::ffff:{dotted}]")] {
                let target = target(&format!("{host}:80"));
                prop_assert!(target.is_some_and(|target| target.refuse_if_plainly_local().is_err()), "{host}");
            }
        }
    }
}
