//! What every operation is given.

use lnk_agent::ui::Ui;
use lnk_agent::{Agent, AgentError, Layout, Name};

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
}
