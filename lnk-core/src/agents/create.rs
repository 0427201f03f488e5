//! Creating an agent: a blank one, or one from another agent, an archive, a workspace or a
//! registry.

use std::path::{Path, PathBuf};

use lnk_agent::archive::Staged;
use lnk_agent::model::ModelName;
use lnk_agent::{Agent, Layout, Name};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use lnk_registry::Reference;
use serde::Serialize;

use super::pull::{self, PullError, Pulled};
use super::restore::{self, RestoreError};
use crate::error::causes;
use crate::strays::{Adoption, Contents, StrayError};
use crate::{Cause, Context, models};

#[derive(Debug, Default)]
pub struct CreateOptions {
    pub harness: Option<Name>,
    pub model: Option<ModelName>,
    /// An agent to fork, an archive to restore, a workspace to adopt, or `oci://REFERENCE` to pull.
    pub from: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Created {
    pub agent: Name,
    pub folder: PathBuf,
    pub harness: Name,
    pub model: Option<ModelName>,
    pub adopted: Option<Adoption>,
    pub pulled: Option<Pulled>,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum CreateError {
    #[error("there is no agent or file named {0}")]
    #[diagnostic(
        code(not_found),
        help("`lnk agent list` shows the agents; a registry's reference begins with oci://")
    )]
    NoSource(String),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Restore(#[from] RestoreError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Workspace(#[from] StrayError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Pull(#[from] PullError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}

causes!(CreateError);

/// Creates the agent that `context` names.
pub async fn create(context: Context<'_>, options: CreateOptions) -> Result<Created, CreateError> {
    let layout = context.layout;
    let agent = Agent::named(layout, context.name);
    agent.check_new()?;
    let sandboxer = Sandboxer::probe(layout)?;
    let source = options.from.as_deref().map(|it| Source::find(layout, it));
    let (mut staged, mut workspace, mut reference) = (None, None, None);
    match source.transpose()? {
        Some(Source::Agent(original)) => {
            staged = Some(restore::fork(context, &sandboxer, &original, &agent).await?);
        }
        Some(Source::Archive(file)) => {
            staged = Some(restore::restore(context, file, &agent).await?)
        }
        Some(Source::Workspace(folder)) => workspace = Some(folder),
        Some(Source::Registry(named)) => reference = Some(named),
        None => {}
    }
    let is_copy = staged.is_some();
    let inherited = staged.as_ref().map(|it| it.agent.config()).transpose()?;
    let (harness, model) = inherited.map_or((Name::default_harness(), None), |config| {
        (config.harness, config.model)
    });

    let harness = options.harness.unwrap_or(harness);
    let offered = Harness::find(layout, &sandboxer, &harness).await?;
    let (mut contents, mut pulled) = (None, None);
    if let Some(folder) = workspace {
        contents = Some(Contents::to_adopt(layout, &sandboxer, &offered, folder).await?);
    } else if let Some(reference) = reference {
        let new = &staged.insert(Staged::new(layout, &agent)?).agent;
        let (summary, rest) = pull::pull(context, &sandboxer, &offered, &reference, new).await?;
        (pulled, contents) = (Some(summary), rest);
    }
    let selection = models::for_new_agent(context, &agent, options.model, model).await?;
    let model = selection.as_ref().map(|it| it.model.clone());
    // A folder that the user has prepared is filled where it lies.
    if workspace.is_some() && !agent.folder().exists() {
        staged = Some(Staged::new(layout, &agent)?);
    }
    let new = staged.as_ref().map_or(&agent, |staged| &staged.agent);
    if is_copy {
        new.config_file().switch(&harness, model.as_ref())?;
    } else {
        new.create(&harness, model.as_ref())?;
    }
    let remarks = match &contents {
        Some(contents) => contents.adopt(new).await?,
        None => Default::default(),
    };
    if let Some(staged) = staged
        && let Some(remains) = staged.put_in_place(layout)?
    {
        context.ui.note(&format!(
            "What an interrupted command had left in the agent's place is in {}",
            remains.display()
        ));
    }
    models::equip(context, &agent, selection.as_ref())?;
    crate::programs::install_missing(context, &sandboxer, &agent).await?;
    Ok(Created {
        agent: agent.name().clone(),
        folder: agent.folder().into(),
        harness,
        model,
        adopted: contents.map(|contents| Adoption::new(&agent, contents, remarks)),
        pulled,
    })
}

enum Source<'a> {
    Agent(Agent),
    Archive(&'a Path),
    Workspace(&'a Path),
    Registry(Box<Reference>),
}

impl<'a> Source<'a> {
    /// An agent's name comes before a file of that name, which `./` reaches.
    fn find(layout: &Layout, source: &'a str) -> Result<Self, CreateError> {
        if source.starts_with(Reference::SCHEME) {
            return Ok(Self::Registry(Box::new(source.parse()?)));
        }
        let name = source.parse().ok();
        let agent = name.and_then(|name| Agent::find(layout, &name));
        match (agent, Path::new(source)) {
            (Some(agent), _) => Ok(Self::Agent(agent)),
            (None, path) if path.is_dir() => Ok(Self::Workspace(path)),
            (None, path) if path.exists() => Ok(Self::Archive(path)),
            (None, _) => Err(CreateError::NoSource(source.into())),
        }
    }
}
