//! How an agent is.

use lnk_agent::config::{Config, Network, Usd};
use lnk_agent::model::ModelName;
use lnk_agent::{Agent, Name, Report};
use lnk_chats::{ConnectionStatus, Health};
use lnk_harness::sandbox::Ports;
use sandbox_profiles::Tier;
use serde::{Deserialize, Serialize};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Stopped,
    Starting,
    Running,
    /// Idle, and woken by the next message.
    Asleep,
    Restarting,
    /// Down, and tried again at a slow pace.
    Failed,
    /// Up, but unable to store messages, as on a full disk.
    Stalled,
    /// Its supervisor is there, but does not answer.
    Unresponsive,
    Stopping,
}

impl State {
    pub fn can_answer(self) -> bool {
        matches!(self, Self::Running | Self::Asleep)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Status {
    pub agent: Name,
    pub state: State,
    pub harness: Option<Name>,
    pub model: Option<ModelName>,
    pub network: Option<Network>,
    pub error: Option<Report>,
    pub connections: Vec<ConnectionStatus>,
    #[serde(flatten)]
    pub live: Option<Live>,
}

/// What only a supervisor knows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Live {
    pub pid: u32,
    pub sandbox: Tier,
    pub sandbox_gaps: Vec<String>,
    pub release: Option<String>,
    pub ports: Option<Ports>,
    pub restarts: u32,
    pub model_calls: u64,
    /// The budget in force. Release 0.1.0 does not say.
    #[serde(default)]
    pub daily_usd: Option<Usd>,
}

impl Status {
    /// What the agent's settings say, as far as they can be read.
    pub fn at_rest(agent: &Agent) -> Self {
        match agent.config() {
            Ok(config) => Self::of(agent, Some(&config), None),
            Err(error) => Self::of(agent, None, Some(error.into())),
        }
    }

    /// A stopped agent with these settings.
    pub(crate) fn of(agent: &Agent, known: Option<&Config>, error: Option<Report>) -> Self {
        Self {
            agent: agent.name().clone(),
            state: State::Stopped,
            harness: known.map(|config| config.harness.clone()),
            model: known.and_then(|config| config.model.clone()),
            network: known.map(|config| config.network),
            connections: known
                .into_iter()
                .flat_map(|config| config.connections.clone())
                .map(|(service, settings)| {
                    ConnectionStatus::new(service, settings, Health::default())
                })
                .collect(),
            error,
            live: None,
        }
    }
}
