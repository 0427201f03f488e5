//! Connecting an agent to a chat service, and disconnecting it.

mod credential;
mod unattended;

use std::time::Duration;

use lnk_agent::config::{Config, Service};
use lnk_agent::journal::Journal;
use lnk_agent::ui::Ui;
use lnk_agent::{Agent, Name};
use lnk_chats::pairing::{self, Pairing};
use lnk_chats::{ConnectionState, Credential, MEMORY_WARNING, ServiceExt, Vault};
use lnk_supervisor::client::{self, Client};
use lnk_supervisor::protocol::Request;
use serde::Serialize;
use tokio::time::{Instant, sleep};

pub(crate) use self::unattended::GivenBots;
use crate::error::causes;
use crate::{Cause, Context, steps};

const POLL: Duration = Duration::from_millis(100);
/// How long to wait for a running agent's connection before reporting its state.
const CONNECT_TIME: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub struct ConnectOptions {
    pub service: Service,
    /// The owner's user id, instead of pairing with a code.
    pub owner: Option<String>,
    /// One more group in which the owner's mentions count.
    pub group: Option<String>,
    /// Another server than the service's own.
    pub api_url: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Connected {
    pub service: Service,
    pub bot: String,
    pub owner: Option<String>,
    /// The pairing code, while nobody has sent it.
    pub code: Option<String>,
    pub state: ConnectionState,
    /// How to send the code.
    #[serde(skip)]
    pub invitation: Option<String>,
    #[serde(skip)]
    pub is_agent_running: bool,
}

#[derive(Debug, Serialize)]
pub struct Disconnected {
    pub service: Service,
    state: &'static str,
    #[serde(skip)]
    pub was_connected: bool,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ConnectError {
    #[error("{id:?} is not the id of a {kind} on {}", service.profile().title)]
    #[diagnostic(code(invalid), help("docs/{service}.md says where to find it"))]
    BadId {
        service: Service,
        kind: &'static str,
        id: String,
    },
    #[error("--api-url is not a plain http or https address")]
    #[diagnostic(code(invalid))]
    BadAddress,
    #[error("{0} is not a plain http or https address")]
    #[diagnostic(code(invalid))]
    BadVariable(String),
    #[error("Signal is reached through signal-cli, and has no --api-url")]
    #[diagnostic(code(invalid))]
    NoApi,
    #[error("there is no terminal to ask for the token")]
    #[diagnostic(code(needs_input), help("set {0}"))]
    NoToken(&'static str),
    #[error("the token is empty, or holds a space or a character that no token has")]
    #[diagnostic(code(invalid), help("copy it again"))]
    MalformedToken,
    #[error("the token was saved for {saved}, and is sent nowhere else")]
    #[diagnostic(
        code(denied),
        help("leave out --api-url, or set {variable} to the token for that address")
    )]
    OtherAddress {
        saved: String,
        variable: &'static str,
    },
    #[error(
        "the agent {agent} already uses the bot {bot}, and two agents would take each other's messages"
    )]
    #[diagnostic(
        code(conflict),
        help("make another bot, or run `lnk --agent {agent} agent disconnect {service}`")
    )]
    Taken {
        agent: Name,
        bot: String,
        service: Service,
    },
    #[error("nobody paired: the code has expired, or too many wrong ones were sent")]
    #[diagnostic(code(timed_out), help("`lnk agent connect {0}` makes a new one"))]
    NotPaired(Service),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}

causes!(ConnectError);

/// Waits for the owner to pair if the agent runs and somebody is there to be shown the code.
pub async fn connect(
    context: Context<'_>,
    options: ConnectOptions,
) -> Result<Connected, ConnectError> {
    let (agent, ui, service) = (context.agent()?, context.ui, options.service);
    let (owner, group) = (options.owner.as_deref(), options.group.as_deref());
    let profile = service.profile();
    let known = agent.config()?.connections.remove(&service);
    let known = known.unwrap_or_default();
    check_ids_on(service, owner, group)?;
    if let Some(group) = group.filter(|group| !known.groups.iter().any(|it| it == group)) {
        ui.note(MEMORY_WARNING);
        ui.confirm(&format!("Turn on the group {group}?")).await?;
    }

    let vault = Vault::open(context.layout, &agent, service)?;
    let mut credential = credential::obtain(context, &vault, &options).await?;
    refuse_if_taken(context, service, &credential)?;
    credential::clear_webhook(ui, service, &mut credential).await?;
    vault.save(&credential)?;
    agent.config_file().connect(service, owner, group)?;
    let (pairing, mut owner) = (Pairing::of(&vault), options.owner.or(known.owner));
    let mut code = match owner {
        Some(_) => pairing.close().map(|()| None)?,
        None => Some(pairing.offer()?),
    };
    let state = apply(ui, &agent, service).await?;

    let mut invitation = code.as_ref().map(|code| {
        let how = (profile.invitation)(&credential.bot, code);
        format!("{how}, within {} minutes: {code}", pairing::LIFE.as_mins())
    });
    if let Some(invitation) = invitation.take_if(|_| state.is_some() && ui.can_ask()) {
        ui.note(&invitation);
        owner = Some(wait_for_owner(ui, &agent, service, &pairing).await?);
        code = None;
    }
    Ok(Connected {
        service,
        bot: credential.bot.name,
        owner,
        code,
        state: state.unwrap_or(ConnectionState::Stopped),
        invitation,
        is_agent_running: state.is_some(),
    })
}

pub async fn disconnect(context: Context<'_>, service: Service) -> Result<Disconnected, Cause> {
    let agent = context.agent()?;
    let was_listed = agent.config()?.connections.contains_key(&service);
    agent.config_file().disconnect(service)?;
    // The connection ends before its token and its unsent messages are taken away.
    let applied = apply(context.ui, &agent, service).await;
    let had_token = Vault::open(context.layout, &agent, service)?.forget()?;
    Journal::open(&agent)?.clear_outbox(&service.to_string())?;
    applied?;
    Ok(Disconnected {
        service,
        state: "disconnected",
        was_connected: was_listed || had_token,
    })
}

pub(crate) fn check_ids(config: &Config) -> Result<(), ConnectError> {
    config.connections.iter().try_for_each(|(service, it)| {
        let groups = it.groups.iter().map(String::as_str);
        check_ids_on(*service, it.owner.as_deref(), groups)
    })
}

fn check_ids_on<'a>(
    service: Service,
    owner: Option<&'a str>,
    groups: impl IntoIterator<Item = &'a str>,
) -> Result<(), ConnectError> {
    let profile = service.profile();
    let owner = owner.filter(|id| !(profile.is_user)(id));
    let group = groups.into_iter().find(|id| !(profile.is_group)(id));
    let (kind, id) = match (owner, group) {
        (Some(id), _) => ("user", id.into()),
        (None, Some(id)) => ("group", id.into()),
        (None, None) => return Ok(()),
    };
    Err(ConnectError::BadId { service, kind, id })
}

fn refuse_if_taken(
    context: Context<'_>,
    service: Service,
    credential: &Credential,
) -> Result<(), ConnectError> {
    let uses_it = |other: &Agent| {
        let theirs = Vault::open(context.layout, other, service).and_then(|it| it.credential());
        other.name() != context.name
            && matches!(theirs, Ok(Some(theirs)) if theirs.is_same_bot(credential))
    };
    match Agent::all(context.layout)?.into_iter().find(uses_it) {
        Some(other) => Err(ConnectError::Taken {
            agent: other.name().clone(),
            bot: credential.bot.name.clone(),
            service,
        }),
        None => Ok(()),
    }
}

/// Has a running agent apply its settings, and returns the state of the connection, if it has one.
async fn apply(
    ui: &dyn Ui,
    agent: &Agent,
    service: Service,
) -> Result<Option<ConnectionState>, Cause> {
    let Some(client) = Client::try_ask(agent, Request::Ready).await? else {
        return Ok(None);
    };
    // The connection does not depend on the harness.
    if let Err(error) = client.status(steps(ui)).await.map_err(Cause::of) {
        ui.warn(&format!("the agent cannot answer: {error}"));
    }
    let deadline = Instant::now() + CONNECT_TIME;
    loop {
        let connections = client::status(agent).await?.connections;
        let Some(status) = connections.into_iter().find(|it| it.service == service) else {
            return Ok(None);
        };
        match (status.health.state, status.health.error) {
            (ConnectionState::Connecting, _) if Instant::now() < deadline => sleep(POLL).await,
            (ConnectionState::Failed, Some(error)) => return Err(error.into()),
            (state, error) => {
                error.iter().for_each(|error| ui.warn(&error.to_string()));
                return Ok(Some(state));
            }
        }
    }
}

async fn wait_for_owner(
    ui: &dyn Ui,
    agent: &Agent,
    service: Service,
    pairing: &Pairing,
) -> Result<String, ConnectError> {
    let progress = ui.progress();
    progress.step("waiting for the code");
    loop {
        // Read first, as a code is closed only after its owner has been saved.
        let is_open = pairing.is_open()?;
        let connection = agent.config()?.connections.remove(&service);
        match connection.and_then(|connection| connection.owner) {
            Some(owner) => return Ok(owner),
            None if is_open => sleep(POLL).await,
            None => return Err(ConnectError::NotPaired(service)),
        }
    }
}
