//! The settings that `agent.toml` holds.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use crate::Name;
use crate::chat_key::{ChatKey, Service};
use crate::config::schedule::Schedule;
use crate::config::{
    Budget, HostPattern, Limits, LocalHost, Program, ProgramFolder, Secret, Share, Span, Tool,
    VariableName, Web, Zone,
};
use crate::model::ModelName;

pub(crate) const FORMAT: i64 = 2;
/// In it, only three prefixes of `model` are providers, and any other is part of a local name.
pub(crate) const FIRST_FORMAT: i64 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default = "first_format")]
    pub(crate) format: i64,
    #[serde(default = "Name::default_harness")]
    pub harness: Name,
    pub model: Option<ModelName>,
    /// The models that answer, in this order, while `model` cannot.
    #[serde(default)]
    pub fallback: Vec<ModelName>,
    /// A cheaper model for side work, such as summaries.
    pub light_model: Option<ModelName>,
    /// The model's window in tokens, where Link's guess is wrong.
    pub context_window: Option<u32>,
    /// The longest answer in tokens, reasoning included.
    pub max_output: Option<NonZeroU32>,
    #[serde(default)]
    pub network: Network,
    /// What passes unasked when `network` is `ask`.
    #[serde(default)]
    pub hosts: Vec<HostPattern>,
    #[serde(default)]
    pub local_hosts: Vec<LocalHost>,
    /// A harness that has been idle for this long is stopped, until it is needed.
    pub sleep_after: Option<Span>,
    /// Read it with [`Self::zone`].
    pub timezone: Option<Zone>,
    #[serde(default)]
    pub shares: Vec<Share>,
    #[serde(default)]
    pub tools: BTreeMap<Name, Tool>,
    /// Plain variables for the agent's commands.
    #[serde(default, deserialize_with = "without_settings")]
    pub env: BTreeMap<VariableName, String>,
    #[serde(default)]
    pub secrets: BTreeMap<VariableName, Secret>,
    #[serde(default)]
    pub programs: Vec<Program>,
    #[serde(default)]
    pub program_folders: Vec<ProgramFolder>,
    #[serde(default)]
    pub schedules: BTreeMap<Name, Schedule>,
    /// A turn that shows no sign of life for this long is cancelled.
    #[serde(default = "default_turn_timeout")]
    pub turn_timeout: Span,
    /// A file in the agent's folder, without which it does not run.
    pub contract: Option<String>,
    #[serde(default)]
    pub budget: Budget,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub voice: super::Voice,
    #[serde(default)]
    pub web: Web,
    #[serde(default)]
    pub connections: BTreeMap<Service, Connection>,
}

/// A `[connections.<service>]` table.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Connection {
    /// The one user whose messages count. `None` until somebody has paired.
    pub owner: Option<String>,
    /// The groups in which the owner's mentions count.
    #[serde(default)]
    pub groups: Vec<String>,
}

/// From the most open to the least.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Network {
    /// The internet, but nothing on this machine or its local network.
    #[default]
    Public,
    /// Of the internet, only the listed hosts and those that the owner allows when asked.
    Ask,
    None,
}

impl Config {
    /// The zone of the shell, the prompt, schedules and the budget's day.
    pub fn zone(&self) -> TimeZone {
        let chosen = self.timezone.clone();
        chosen.map_or_else(TimeZone::system, |zone| zone.0)
    }

    /// The schedules, each in the agent's zone unless it names another.
    pub fn zoned_schedules(&self) -> BTreeMap<Name, Schedule> {
        let (zone, all) = (self.zone(), self.schedules.clone().into_iter());
        all.map(|(name, it)| (name, it.in_zone(&zone))).collect()
    }

    /// The model of the schedule that runs in `chat`, if it names one.
    pub fn schedule_model(&self, chat: &ChatKey) -> Option<&ModelName> {
        let mut schedules = self.schedules.iter();
        let (_, schedule) = schedules.find(|(name, _)| ChatKey::schedule(name) == *chat)?;
        schedule.written.model.as_ref()
    }

    /// Reads the settings as their format means them.
    pub(crate) fn from_toml(text: &str) -> Result<Self, toml::de::Error> {
        let mut config: Self = toml::from_str(text)?;
        if config.format == FIRST_FORMAT {
            config.model = config.model.map(|it| it.local_namesake().unwrap_or(it));
        }
        Ok(config)
    }

    /// Every model that the agent may call, its own first.
    pub fn models(&self) -> impl Iterator<Item = &ModelName> {
        let others = self.light_model.iter().chain(&self.fallback);
        let schedules = self.schedules.values();
        let scheduled = schedules.filter_map(|it| it.written.model.as_ref());
        self.model.iter().chain(others).chain(scheduled)
    }

    /// Whether going to `new` takes something away. Only a restart does that for sure, since it
    /// also ends the connections that are open.
    pub fn grants_more_than(&self, new: &Self) -> bool {
        new.network > self.network
            || !self.limits.higher_than(&new.limits).is_empty()
            || !self
                .local_hosts
                .iter()
                .all(|host| new.local_hosts.contains(host))
            || !self.hosts.iter().all(|host| new.hosts.contains(host))
            || !self.shares.iter().all(|share| new.shares.contains(share))
            || !self.tools.keys().all(|name| new.tools.contains_key(name))
            || !(self.program_folders.iter()).all(|folder| new.program_folders.contains(folder))
            || !self
                .secrets
                .iter()
                .all(|(name, secret)| new.secrets.get(name).is_some_and(|new| new.covers(secret)))
    }

    /// Whether the agent's commands have this variable, as a plain one or as a secret.
    pub fn has_variable(&self, name: &str) -> bool {
        let mut names = self.env.keys().chain(self.secrets.keys());
        names.any(|own| own.as_str() == name)
    }
}

/// TOML puts a line that is added at the end of the file in the last table, which may be `[env]`.
fn without_settings<'de, D: Deserializer<'de>>(
    table: D,
) -> Result<BTreeMap<VariableName, String>, D::Error> {
    let env = BTreeMap::<VariableName, String>::deserialize(table)?;
    static DEFAULTS: LazyLock<serde_json::Value> =
        LazyLock::new(|| serde_json::json!(Config::from_toml("").ok()));
    match env.keys().find(|it| DEFAULTS.get(it.as_str()).is_some()) {
        Some(name) => Err(D::Error::custom(format!(
            "{name} is a setting, not a variable; in agent.toml it belongs above the first [table]"
        ))),
        None => Ok(env),
    }
}

fn first_format() -> i64 {
    FIRST_FORMAT
}

fn default_turn_timeout() -> Span {
    Span(Duration::from_secs(600))
}
