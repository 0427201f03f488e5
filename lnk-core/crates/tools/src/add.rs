//! Giving the agent a tool, from the command line or an editor.

use std::io;
use std::path::{Path, PathBuf};

use lnk_agent::config::{Share, ShareError, Tool};
use lnk_agent::{Agent, Layout, Name, Report};

use super::{Secrets, check_apart};

/// What every sandbox can read already.
const SYSTEM: [&str; 3] = ["/usr", "/bin", "/sbin"];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum AddError {
    #[error("there is already a tool named {0}")]
    #[diagnostic(help("`lnk agent tool remove {0}` removes it"))]
    Taken(Name),
    #[error("there is no command {0}")]
    NoCommand(String),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Share(#[from] ShareError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The command is pinned to where it lies now, and may read what its arguments name.
pub fn command_tool(
    layout: &Layout,
    mut command: Vec<String>,
    mut wanted: Vec<PathBuf>,
) -> Result<Tool, AddError> {
    for (place, word) in command.iter_mut().enumerate() {
        if place == 0 {
            let program = which::which(&word).map_err(|_| AddError::NoCommand(word.clone()))?;
            wanted.extend(installation(layout, &program));
            *word = std::path::absolute(&program)?.to_string_lossy().into();
        } else if let Some(path) = Path::new(word)
            .canonicalize()
            .ok()
            .filter(|path| word.contains('/') || path.is_file())
        {
            *word = path.to_string_lossy().into();
            wanted.push(path);
        }
    }
    wanted.retain(|path| !SYSTEM.iter().any(|system| path.starts_with(system)));
    let mut read = Vec::new();
    for path in wanted {
        read.push(Share::resolve(layout, &path, true)?.path);
    }
    read.sort();
    read.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(Tool::Command { command, read })
}

/// Saves nothing if it refuses.
pub fn add(
    tool: &Tool,
    layout: &Layout,
    agent: &Agent,
    name: &Name,
    secrets: &Secrets,
) -> Result<(), Report> {
    let config = agent.config()?;
    if config.tools.contains_key(name) {
        return Err(AddError::Taken(name.clone()).into());
    }
    check_apart(
        layout,
        &[(name.clone(), tool.clone())].into(),
        &config.shares,
    )?;
    secrets
        .save(layout, agent, name, tool)
        .map_err(Report::plain)?;
    agent
        .config_file()
        .set_entry("tools", name.as_str(), Some(tool))?;
    Ok(())
}

/// A program in a `bin` needs the folder around that, where that may be read; and any needs itself.
fn installation(layout: &Layout, program: &Path) -> Vec<PathBuf> {
    let around = |program: &Path| {
        let folder = program.parent().filter(|folder| folder.ends_with("bin"))?;
        [folder.parent()?, folder]
            .into_iter()
            .find(|folder| Share::resolve(layout, folder, true).is_ok())
            .map(Path::to_owned)
    };
    [program.to_owned()]
        .into_iter()
        .chain(program.canonicalize())
        .map(|program| around(&program).unwrap_or(program))
        .collect()
}
