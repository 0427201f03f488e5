//! The host and port that a request names.

use std::io;
use std::net::SocketAddr;

use hyper::Uri;
use tokio::net::lookup_host;
use url::Host;

use super::address;
use super::error::DialError;

#[derive(Debug, Clone)]
pub struct Target {
    host: Host,
    pub port: u16,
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
        if address::is_local_host(&self.host) {
            Err(DialError::NotPublic)
        } else {
            Ok(())
        }
    }

    pub async fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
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
