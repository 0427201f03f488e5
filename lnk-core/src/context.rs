//! What every operation is given.

use lnk_agent::ui::Ui;
use lnk_agent::{Agent, AgentError, Layout, Name};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;

use crate::error::Cause;

/// Where Link's folders are, which agent is meant, and how to reach the user.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub layout: &'a Layout,
    pub name: &'a Name,
    pub ui: &'a dyn Ui,
}

impl Context<'_> {
    /// The agent, which must exist.
    pub fn agent(&self) -> Result<Agent, AgentError> {
        Agent::open(self.layout, self.name)
    }

    /// The harness that is `named`, or else the agent's, or else the default.
    pub async fn harness(&self, named: Option<&Name>) -> Result<(Sandboxer, Harness), Cause> {
        let sandboxer = Sandboxer::probe(self.layout)?;
        let name = match (named, self.agent()) {
            (Some(name), _) => name.clone(),
            (None, Ok(agent)) => agent.config()?.harness,
            (None, Err(_)) => Name::default_harness(),
        };
        let harness = Harness::find(self.layout, &sandboxer, &name).await?;
        Ok((sandboxer, harness))
    }
}
