//! Giving the agent a tool, from the command line or an editor.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use lnk_agent::config::{ConfigError, Share, ShareError, Tool, in_home};
use lnk_agent::secrets::SecretError;
use lnk_agent::{Agent, Layout, Name};

use crate::Secrets;

/// What every sandbox can read already.
pub(crate) const SYSTEM: [&str; 3] = ["/usr", "/bin", "/sbin"];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum AddError {
    #[error("there is already a tool named {0}")]
    #[diagnostic(code(already_exists), help("`lnk agent tool remove {0}` removes it"))]
    Taken(Name),
    #[error("there is no command {0}")]
    #[diagnostic(code(not_found))]
    NoCommand(String),
    #[error(
        "the tool {tool} reads {}, which the agent could change through the share {}",
        path.display(),
        share.display()
    )]
    #[diagnostic(code(denied), help("share that read-only, or keep the tool elsewhere"))]
    Writable {
        tool: Name,
        path: PathBuf,
        share: PathBuf,
    },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Secret(#[from] SecretError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Share(#[from] ShareError),
    #[error(transparent)]
    #[diagnostic(code(io))]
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
) -> Result<(), AddError> {
    let config = agent.config()?;
    if config.tools.contains_key(name) {
        return Err(AddError::Taken(name.clone()));
    }
    check_apart(
        layout,
        &[(name.clone(), tool.clone())].into(),
        &config.shares,
    )?;
    secrets.save(layout, agent, name, tool)?;
    agent
        .config_file()
        .set_entry("tools", name.as_str(), Some(tool))?;
    Ok(())
}

/// The agent must not be able to change what a tool runs, since that code gets the tool's secrets.
pub fn check_apart(
    layout: &Layout,
    tools: &BTreeMap<Name, Tool>,
    shares: &[Share],
) -> Result<(), AddError> {
    for (name, tool) in tools {
        let Tool::Command { read, .. } = tool else {
            continue;
        };
        for share in shares.iter().filter(|share| !share.read_only) {
            let share = in_home(layout, &share.path);
            let overlaps = |path: &PathBuf| path.starts_with(&share) || share.starts_with(path);
            if let Some(path) = read.iter().map(|path| in_home(layout, path)).find(overlaps) {
                let tool = name.clone();
                return Err(AddError::Writable { tool, path, share });
            }
        }
    }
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
