//! Starting, stopping and switching an agent, and telling how it is.

mod declared;
mod launch;
mod logs;
mod prepare;
mod service;
mod status;
mod switch_report;
mod welcome;

use std::net::SocketAddr;
use std::path::PathBuf;

use lnk_agent::config::Declared;
use lnk_agent::model::ModelName;
use lnk_agent::{Agent, Name, Report};
use lnk_harness::switch::Switched;
use lnk_models::selection;
use lnk_supervisor::client::{self, Client, ClientError};
use lnk_supervisor::protocol::{Reply, Request, State, Target};
use lnk_supervisor::{Lock, Mode, metrics, supervise};
use serde::Serialize;
use tokio::net::TcpListener;

pub use self::launch::Started;
use self::launch::launch;
pub(crate) use self::launch::{bring_up, ensure_supervisor};
pub use self::logs::{Log, LogLine};
pub use self::prepare::HeldBack;
use self::prepare::{Prepared, prepare, resolve, warn_if_misspelt};
pub use self::service::{ServiceState, install_service, offer_service, remove_service};
pub use self::status::{AgentStatus, list, show_notices, status, warn_of_misnamed};
pub use self::switch_report::switch_report;
use crate::error::causes;
use crate::settings::{SettingsError, or_restore};
use crate::{Cause, Context, strays};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum StartError {
    #[error("{cause}; the agent's harness is {harness}")]
    #[diagnostic(forward(cause))]
    NotSwitched { cause: Cause, harness: Name },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}
causes!(StartError);

pub struct StartOptions {
    /// `None` keeps the agent's model, or gives a new agent a default.
    pub model: Option<ModelName>,
}

/// What only a supervisor in the foreground takes.
pub struct ServerOptions {
    /// Files with settings to apply first. With any, the model is theirs to name.
    pub settings: Vec<PathBuf>,
    /// Where to serve probes and metrics.
    pub metrics: Option<SocketAddr>,
}

#[derive(Serialize)]
pub struct Stopped {
    pub agent: Name,
    pub state: State,
    #[serde(skip)]
    pub was_running: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Used {
    /// It already had that harness.
    Started(Box<Started>),
    Switched(Box<Switched>),
}

/// Makes the agent and installs its harness if need be, and returns when it can answer.
pub async fn start(context: Context<'_>, options: StartOptions) -> Result<Started, StartError> {
    warn_if_misspelt(context);
    let mut model = options.model;
    let is_welcomed = model.is_none() && welcome::is_wanted(context)?;
    let agent = Agent::named(context.layout, context.name);
    if is_welcomed && selection::default_model(context.layout, &agent)?.is_none() {
        model = Some(welcome::choose_model(context.ui).await?);
    }
    let model = resolve(context, model).await?;
    let Prepared { agent, replaced } = prepare(context, Mode::Detached, model, None).await?;
    strays::mention(context, Some(&agent)).await;
    if is_welcomed {
        welcome::ask_for_persona(context.ui, &agent).await?;
    }
    Ok(or_restore(context, &agent, replaced, launch(context, &agent).await).await?)
}

/// As [`start`], but this process is the supervisor. Returns when the agent is stopped.
pub async fn run_in_foreground(
    context: Context<'_>,
    options: StartOptions,
    server: ServerOptions,
) -> Result<(), StartError> {
    warn_if_misspelt(context);
    let (mode, mut claimed) = (Mode::Foreground, None);
    let Prepared { agent, replaced } = if server.settings.is_empty() {
        prepare(context, mode, resolve(context, options.model).await?, None).await?
    } else {
        let declared = Declared::read(&server.settings)?;
        let agent = Agent::named(context.layout, context.name);
        // First, so that a supervisor that cannot run changes nothing on the volume.
        claimed = Some(claim(&agent, server.metrics).await?);
        declared::apply(context, &agent, &declared).await?
    };
    strays::mention(context, Some(&agent)).await;
    let run = async {
        let (lock, metrics) = match claimed {
            Some(claimed) => claimed,
            None => claim(&agent, server.metrics).await?,
        };
        supervise(
            context.layout.clone(),
            agent.clone(),
            lock,
            mode,
            metrics,
            || {},
        )
        .await
    };
    Ok(or_restore(context, &agent, replaced, run.await.map_err(Cause::of)).await?)
}

/// Takes what only one supervisor can have: the agent's lock, and the address for its metrics.
async fn claim(
    agent: &Agent,
    metrics: Option<SocketAddr>,
) -> Result<(Lock, Option<TcpListener>), Report> {
    let lock = Lock::claim(agent).await?;
    let listener = match metrics {
        Some(address) => Some(metrics::listen(address).await?),
        None => None,
    };
    Ok((lock, listener))
}

pub async fn stop(context: Context<'_>) -> Result<Stopped, Cause> {
    Ok(Stopped {
        was_running: client::stop(&context.agent()?).await?,
        agent: context.name.clone(),
        state: State::Stopped,
    })
}

pub async fn restart(context: Context<'_>) -> Result<Started, Cause> {
    let agent = context.agent()?;
    // What can be refused is refused while the agent still runs.
    prepare(context, Mode::Detached, None, None).await?;
    client::stop(&agent).await?;
    launch(context, &agent).await
}

/// Moves the agent to another harness, and leaves it running.
pub async fn use_harness(context: Context<'_>, mut target: Target) -> Result<Used, StartError> {
    let from = context.agent()?.config()?.harness;
    target.model = resolve(context, target.model).await?;
    let (mode, model) = (Mode::ForSwitch, target.model.clone());
    let Prepared { agent, replaced } = prepare(context, mode, model, Some(&target.harness)).await?;
    if from == target.harness {
        let started = or_restore(context, &agent, replaced, launch(context, &agent).await).await?;
        return Ok(Used::Started(started.into()));
    }
    if !Lock::is_held(&agent)? {
        client::detach(context.layout, &agent, mode).await?;
    }
    let client = Client::ask(&agent, Request::Switch(target)).await?;
    match client.finish(crate::steps(context.ui)).await {
        Ok(Reply::Switched(switched)) => Ok(Used::Switched(switched)),
        Ok(_) => Err(ClientError::Unexpected.into()),
        Err(error) => Err(StartError::NotSwitched {
            cause: error.into(),
            harness: agent.config()?.harness,
        }),
    }
}
