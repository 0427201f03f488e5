//! Stopping an agent whose folder has been moved or deleted. It would otherwise go on answering
//! without its persona and memory.

use std::sync::{Arc, Once};

use lnk_agent::{Agent, Remedy};
use tokio_util::sync::CancellationToken;

use crate::outbound::Outbound;

const NOTICE: &str = "The agent's folder was moved or deleted, so the agent has stopped. \
                      `lnk agent start` brings it back, and it then answers what is waiting.";

pub struct FolderWatch {
    pub agent: Agent,
    pub outbound: Arc<Outbound>,
    pub stopping: CancellationToken,
    pub told: Once,
}

impl FolderWatch {
    /// Whether the agent is to go on: its folder is in place, and it has not been stopped.
    pub fn may_go_on(&self) -> bool {
        if !self.stopping.is_cancelled() && self.agent.has_moved() {
            self.told.call_once(|| {
                tracing::error!("the agent's folder was moved or deleted");
                // The journal's open connection still works.
                let notice = Remedy::from(NOTICE.to_owned()).for_shell(self.agent.name());
                self.outbound.notify_owner(&notice);
            });
            self.stopping.cancel();
        }
        !self.stopping.is_cancelled()
    }
}
