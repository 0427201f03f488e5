//! What a model's server says of it. The answer is kept, so the agent starts without asking again.

mod inspect;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use link_plugin::files;
use lnk_agent::Agent;
use lnk_agent::model::ModelName;
use serde::{Deserialize, Serialize};

pub(crate) use self::inspect::{Inspection, inspect};
pub use self::inspect::{KeyRefused, check_key};

/// How a model's calls are paid for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Billing {
    Free,
    /// At the price that the table has for its name, if any.
    #[default]
    ByName,
    /// By someone whose prices Link does not know.
    Unpriced,
}

impl Billing {
    pub fn of(agent: &Agent, model: &ModelName) -> Self {
        match (ModelInfo::saved(agent, model), model) {
            (Some(info), _) => info.billing,
            (None, ModelName::Hosted { .. }) => Self::ByName,
            (None, ModelName::Echo | ModelName::Local(_)) => Self::Free,
        }
    }
}

/// `None` is what the server does not say.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelInfo {
    /// The server that said it.
    pub address: String,
    pub window: Option<u32>,
    pub max_output: Option<u32>,
    pub vision: Option<bool>,
    pub tools: Option<bool>,
    pub billing: Billing,
}

impl ModelInfo {
    pub fn saved(agent: &Agent, model: &ModelName) -> Option<Self> {
        records(agent).remove(&model.to_string())
    }

    pub fn save(&self, agent: &Agent, model: &ModelName) -> io::Result<()> {
        let mut records = records(agent);
        // What was free at one address is not at the next.
        let is_elsewhere = |name: &str| {
            let other = name.parse::<ModelName>();
            other.is_ok_and(|it| it.provider() != model.provider())
        };
        records.retain(|name, old| {
            old.billing != Billing::Free || old.address == self.address || is_elsewhere(name)
        });
        records.insert(model.to_string(), self.clone());
        files::write(&path(agent), serde_json::to_vec(&records)?).map(drop)
    }
}

/// A damaged file is written again at the next start.
fn records(agent: &Agent) -> BTreeMap<String, ModelInfo> {
    files::read_json(&path(agent)).unwrap_or_default()
}

fn path(agent: &Agent) -> PathBuf {
    agent.private().join("models.json")
}
