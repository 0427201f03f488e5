//! The files in which the owner says who the agent is, and what it is to do.

use link_plugin::asp::Kind;
use lnk_agent::Agent;
use serde::Serialize;

use crate::error::causes;
use crate::memory::Editor;
use crate::{Cause, Context};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum PersonaError {
    #[error("{0:?} is not a file of the agent's persona or instructions")]
    #[diagnostic(code(not_found))]
    Unknown(String),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}
causes!(PersonaError);

#[derive(Debug, Serialize)]
pub struct Document {
    pub name: String,
    /// What the model is given.
    pub text: String,
    /// All that the file holds, to be handed back to [`save`].
    pub saved: String,
    pub example: Option<&'static str>,
}

pub fn list(context: Context<'_>) -> Result<Vec<Document>, Cause> {
    let agent = context.agent()?;
    let names = names(&agent)?.into_iter();
    names.map(|name| read(&agent, name)).collect()
}

/// Replaces `saved` by `text`, and keeps what the agent or an editor has changed in between.
pub async fn save(
    context: Context<'_>,
    name: String,
    saved: String,
    text: &str,
) -> Result<Document, PersonaError> {
    let agent = context.agent()?;
    if !names(&agent)?.contains(&name) {
        return Err(PersonaError::Unknown(name));
    }
    let editor = Editor::new(context)?;
    let memory = editor.collect().await?;
    let edit = memory.plan_rewrite(&name, saved, text)?;
    editor.apply(memory, &edit, "Save this?").await?;
    Ok(read(&agent, name)?)
}

fn names(agent: &Agent) -> std::io::Result<Vec<String>> {
    let mut names = agent.document_names(Kind::Persona)?;
    names.extend(agent.document_names(Kind::Instructions)?);
    Ok(names)
}

fn read(agent: &Agent, name: String) -> Result<Document, Cause> {
    let saved = agent.text(&name)?;
    Ok(Document {
        text: Agent::without_example(saved.clone()),
        example: Agent::example(&name),
        saved,
        name,
    })
}
