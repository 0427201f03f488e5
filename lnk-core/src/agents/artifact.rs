//! What an agent is in a registry: a folder with these parts of its own.

use std::io;

use link_plugin::asp::Kind;
use lnk_agent::Agent;

/// Every version's type begins so.
pub(super) const TYPE_PREFIX: &str = "application/vnd.lnk.agent.";
pub(super) const TYPE: &str = "application/vnd.lnk.agent.v1";
pub(super) const SKILLS: &str = "Skills";
pub(super) const MEMORY: &str = "Memory";
/// It is about the owner, so it travels only with the memory.
pub(super) const OWNER: &str = "Owner.md";

/// The names that the persona and the instructions may have in the agent's folder.
pub(super) fn document_names(agent: &Agent) -> io::Result<Vec<String>> {
    let mut names = agent.document_names(Kind::Persona)?;
    names.extend(agent.document_names(Kind::Instructions)?);
    Ok(names)
}
