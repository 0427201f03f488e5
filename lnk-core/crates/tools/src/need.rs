//! What the agent can ask its owner for, with `link need`.

use lnk_agent::config::{Program, SecretHost, VariableName};
use serde::{Deserialize, Serialize};

/// Each part is checked as it is read, so none can be markup or a command in the owner's chat.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    Programs(Vec<Program>),
    Skill(crate::skills::Source),
    Secret {
        name: VariableName,
        hosts: Vec<SecretHost>,
    },
}

impl Need {
    /// The most programs or hosts in one request, so that the owner can read them all.
    pub const MAX_ITEMS: usize = 8;
}
