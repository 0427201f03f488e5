//! Opening a connection that the agent's network setting allows.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures::future::select_ok;
use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};
use url::Host;

use super::address;
use super::rules::{Leave, Rules};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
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
    #[error("only an http:// upstream proxy is supported")]
    UnsupportedProxy,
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
            port: uri.port_u16().unwrap_or(80),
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

    /// Connects to the target, or to the user's own proxy, which is then returned too.
    pub async fn dial(&self, target: &Target) -> Result<(TcpStream, Option<Intercept>), DialError> {
        if let Leave::Local(granted) = self.rules.check(target).await? {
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
        match self.upstream_for(target) {
            None => Ok((connect(addresses?).await?, None)),
            // Behind such a proxy, outside names often do not resolve here at all.
            Some(proxy) if proxy.uri().scheme_str() == Some("http") => Ok((
                connect(Target::of(proxy.uri())?.addresses().await?).await?,
                Some(proxy),
            )),
            Some(_) => Err(DialError::UnsupportedProxy),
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
