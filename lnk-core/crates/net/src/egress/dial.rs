//! Opening a connection that the agent's network setting allows.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures::future::select_ok;
use hyper::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::SocksV5;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tower_service::Service;

use super::address;
use super::error::DialError;
use super::rules::{Decision, Rules};
use super::target::Target;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const SOCKS_PORT: u16 = 1080;
/// How long one address has to answer before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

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
            let addresses = granted.addresses().await?;
            for address in &addresses {
                self.rules.check_local(address)?;
            }
            return Ok((connect(addresses).await?, None));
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
