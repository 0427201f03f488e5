//! Why the proxy made no connection. The text goes to the sandbox and to the log.

use std::io;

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
    #[error("it is the owner's dashboard, which no agent may reach")]
    Dashboard,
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
                | Self::Dashboard
                | Self::NotListed
                | Self::OwnerAsked
                | Self::OwnerRefused
        )
    }
}
