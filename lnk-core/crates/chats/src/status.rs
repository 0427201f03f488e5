//! How a connection is.

use std::fmt;

use jiff::Timestamp;
use lnk_agent::Report;
use lnk_agent::config::{Connection, Service};
use lnk_agent::text::{count, local_time};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ConnectionState {
    #[default]
    Stopped,
    Connecting,
    Connected,
    Retrying,
    /// Until `start` or `connect` tries it again.
    Failed,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Health {
    pub state: ConnectionState,
    pub bot: Option<String>,
    /// When the service last sent anything at all.
    pub last_traffic: Option<Timestamp>,
    /// When the owner last did.
    pub last_message: Option<Timestamp>,
    /// Why messages cannot come in.
    pub error: Option<Report>,
    /// How many wait to go out, and why.
    pub undelivered: usize,
    pub delivery_error: Option<Report>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ConnectionStatus {
    pub service: Service,
    pub owner: Option<String>,
    pub groups: Vec<String>,
    #[serde(flatten)]
    pub health: Health,
}

impl ConnectionStatus {
    pub fn new(service: Service, Connection { owner, groups }: Connection, health: Health) -> Self {
        Self {
            service,
            owner,
            groups,
            health,
        }
    }

    pub fn errors(&self) -> impl Iterator<Item = &Report> {
        self.health.error.iter().chain(&self.health.delivery_error)
    }
}

impl fmt::Display for ConnectionStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let health = &self.health;
        let facts = [
            Some(health.state.to_string()),
            health.bot.as_ref().map(|bot| format!("bot {bot}")),
            Some(
                self.owner
                    .as_ref()
                    .map_or("not paired".into(), |owner| format!("owner {owner}")),
            ),
            health
                .last_traffic
                .map(|time| format!("last traffic {}", local_time(time))),
            health
                .last_message
                .map(|time| format!("last message {}", local_time(time))),
            (health.undelivered > 0)
                .then(|| format!("{} to deliver", count(health.undelivered, "message"))),
        ];
        f.write_str(&Vec::from_iter(facts.into_iter().flatten()).join(", "))
    }
}
