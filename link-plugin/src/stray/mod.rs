//! Strays: installs of a harness that were made outside Link.

mod footprint;
mod job;
mod reader;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::footprint::{BadTrace, Footprint, Role, Sign, Trace};
pub use self::job::{HEARTBEAT, Job, When};
pub use self::reader::Reader;
use crate::asp::State;

crate::acp::methods! {
    "_lnk/stray/read": Read => Stray,
}

/// Asks what a stray's state folder, or a workspace, holds. The plugin can only read that folder.
#[derive(Debug, Serialize, Deserialize)]
pub struct Read {
    pub folder: PathBuf,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stray {
    /// Its persona, instructions, memory and skills.
    pub state: State,
    pub jobs: Vec<Job>,
    /// Everything else, a line for each.
    pub left: Vec<String>,
    pub model: Option<StrayModel>,
}

/// The model that a stray runs on, as its settings have it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StrayModel {
    /// By the harness's own name for it.
    pub provider: String,
    pub id: String,
    /// This and `key` may be written `${VARIABLE}`.
    pub url: Option<String>,
    pub key: Option<String>,
    /// The variables that its settings define. Link itself reads the folder's `.env`.
    pub variables: BTreeMap<String, String>,
}

impl fmt::Debug for StrayModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.id)
    }
}
