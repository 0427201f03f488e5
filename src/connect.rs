//! `lnk agent connect` and `disconnect`.

use std::time::Duration;

use lnk_agent::config::Service;
use lnk_agent::journal::Journal;
use lnk_agent::{Agent, Report, secrets};
use lnk_chats::pairing::Pairing;
use lnk_chats::{
    ConnectionState, ConnectionStatus, Credential, Fault, MEMORY_WARNING, ServiceExt, Vault,
    pairing, signal_cli,
};
use lnk_supervisor::client;
use lnk_supervisor::client::Client;
use lnk_supervisor::protocol::Request;
use qrcode::QrCode;
use qrcode::render::unicode::Dense1x2;
use secrecy::SecretString;
use serde_json::json;
use url::Url;

use super::{Invocation, Outcome};

const POLL: Duration = Duration::from_millis(100);
/// How long to wait for a running agent's connection before saying how it is.
const CONNECT_TIME: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Args {
    service: Service,
    /// Your user id there, instead of pairing with a code
    #[arg(long, value_name = "ID")]
    owner: Option<String>,
    /// Answer your mentions in this group too
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    group: Option<String>,
    /// Another server than the service's own; the token goes only there
    #[arg(long, value_name = "URL")]
    api_url: Option<String>,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
enum ConnectError {
    #[error("{id:?} is not the id of a {kind} on {}", service.profile().title)]
    #[diagnostic(help("docs/{service}.md says where to find it"))]
    BadId {
        service: Service,
        kind: &'static str,
        id: String,
    },
    #[error("--api-url is not a plain http or https address")]
    BadAddress,
    #[error("Signal is reached through signal-cli, and has no --api-url")]
    NoApi,
    #[error("there is no terminal to ask for the token")]
    #[diagnostic(help("set {0}"))]
    NoToken(&'static str),
    #[error("the token is empty, or holds a space or a character that no token has")]
    #[diagnostic(help("copy it again"))]
    MalformedToken,
    #[error("the token was saved for {saved}, and is sent nowhere else")]
    #[diagnostic(help("leave out --api-url, or set {variable} to the token for that address"))]
    OtherAddress {
        saved: String,
        variable: &'static str,
    },
    #[error(
        "the agent {agent} already uses the bot {bot}, and two agents would take each other's messages"
    )]
    #[diagnostic(help(
        "make another bot, or run `lnk --agent {agent} agent disconnect {service}`"
    ))]
    Taken {
        agent: String,
        bot: String,
        service: Service,
    },
    #[error("nobody paired: the code has expired, or too many wrong ones were sent")]
    #[diagnostic(help("`lnk agent connect {0}` makes a new one"))]
    NotPaired(Service),
}

pub async fn connect(call: &Invocation, args: Args) -> Outcome {
    let (agent, service, console) = (call.agent()?, args.service, &call.console);
    let profile = service.profile();
    let known = agent
        .config()?
        .connections
        .remove(&service)
        .unwrap_or_default();
    for (id, kind, is_valid) in [
        (&args.owner, "user", profile.is_user),
        (&args.group, "group", profile.is_group),
    ] {
        if let Some(id) = id.clone().filter(|id| !is_valid(id)) {
            return Err(ConnectError::BadId { service, kind, id }.into());
        }
    }
    if let Some(group) = args
        .group
        .as_ref()
        .filter(|group| !known.groups.contains(group))
    {
        console.note(MEMORY_WARNING);
        console.confirm(&format!("Turn on the group {group}?"))?;
    }

    let vault = Vault::open(&call.layout, &agent, service)?;
    let credential = checked_credential(call, &vault, &args).await?;
    refuse_if_taken(call, service, &credential)?;
    vault.save(&credential)?;
    agent
        .config_file()
        .connect(service, args.owner.as_deref(), args.group.as_deref())?;
    let (pairing, mut owner) = (Pairing::of(&vault), args.owner.or(known.owner));
    let code = match owner {
        Some(_) => pairing.close().map(|()| None),
        None => pairing.offer().map(Some),
    };
    let mut code = code.map_err(Report::plain)?;
    let status = take_up(call, &agent, service).await?;

    let mut lines = Vec::new();
    if status.is_none() {
        lines.push("The agent is not running; start it with `lnk agent start`.".to_owned());
    }
    if let Some(offered) = &code {
        let invitation = format!(
            "{}, within {} minutes: {offered}",
            (profile.invitation)(&credential.bot, offered),
            pairing::LIFE.as_mins()
        );
        if status.is_some() && console.can_ask() {
            console.note(&invitation);
            (owner, code) = (
                Some(wait_for_owner(call, &agent, service, &pairing).await?),
                None,
            );
        } else {
            lines.push(invitation);
        }
    }
    let whose = owner
        .as_ref()
        .map(|owner| format!(", and listens only to {owner}"))
        .unwrap_or_default();
    lines.insert(
        0,
        format!(
            "{} is on {} as {}{whose}.",
            agent.name(),
            profile.title,
            credential.bot.name
        ),
    );
    let state = status.map_or(ConnectionState::Stopped, |status| status.health.state);
    let result = json!({"service": service, "bot": credential.bot.name, "owner": owner, "code": code, "state": state});
    let shown = console.result(&result, console.for_agent(&lines.join("\n")));
    if let Some(remark) = super::service::offer(call, &agent).await {
        console.note(&console.for_agent(&remark));
    }
    shown
}

pub async fn disconnect(call: &Invocation, service: Service) -> Outcome {
    let agent = call.agent()?;
    let was_listed = agent.config()?.connections.contains_key(&service);
    agent.config_file().disconnect(service)?;
    // The connection ends before what it rests on is taken away.
    let taken_up = take_up(call, &agent, service).await;
    let had_token = Vault::open(&call.layout, &agent, service)?.forget()?;
    Journal::open(&agent)?.abandon_letters(&service.to_string())?;
    taken_up?;
    let what = if was_listed || had_token {
        "is disconnected, and its token forgotten"
    } else {
        "was not connected"
    };
    call.console.result(
        &json!({"service": service, "state": "disconnected"}),
        format!("{} {what}.", service.profile().title),
    )
}

async fn checked_credential(
    call: &Invocation,
    vault: &Vault,
    args: &Args,
) -> Result<Credential, Report> {
    // A damaged file is replaced.
    let saved = vault.credential().unwrap_or_default();
    let asked = args.api_url.as_deref().map(api_address).transpose()?;
    let mut credential = match (args.service.profile().api, asked) {
        (Some(api), asked) => {
            with_tokens(call, vault, args.service, saved.as_ref(), asked, api).await?
        }
        (None, None) => with_signal_cli(call, vault, saved.as_ref()).await?,
        (None, Some(_)) => return Err(ConnectError::NoApi.into()),
    };
    if let Some(saved) = saved.filter(|saved| saved.is_same_bot(&credential)) {
        credential.since = saved.since;
    }
    Ok(credential)
}

/// The tokens in the environment, or else the saved ones if they still work, or else asks.
async fn with_tokens(
    call: &Invocation,
    vault: &Vault,
    service: Service,
    saved: Option<&Credential>,
    asked: Option<String>,
    api: &str,
) -> Result<Credential, Report> {
    let kinds = service.profile().tokens;
    let given = kinds.iter().map(|kind| secrets::from_env(kind.variable));
    let given = given.collect::<Result<Vec<_>, _>>()?;
    if let Some(saved) = saved.filter(|_| given.iter().all(Option::is_none)) {
        if asked.as_ref().is_some_and(|asked| *asked != saved.address) {
            return Err(ConnectError::OtherAddress {
                saved: saved.address.clone(),
                variable: kinds[0].variable,
            }
            .into());
        }
        match identified(service, saved.clone()).await {
            Err(Fault::Fatal(report)) if call.console.can_ask() => {
                call.console.note(&report.message)
            }
            checked => return Ok(checked?),
        }
    }
    if given.contains(&None) {
        call.console
            .note(&(service.profile().setup)(call.name.as_str()));
    }
    let mut tokens = Vec::new();
    for (kind, given) in kinds.iter().zip(given) {
        let token = match given {
            Some(token) => token,
            None if call.console.can_ask() => dialoguer::Password::new()
                .with_prompt(kind.title)
                .interact()
                .map_err(Report::plain)?,
            None => return Err(ConnectError::NoToken(kind.variable).into()),
        };
        tokens.push(well_formed(&token)?);
    }
    // A new token does not inherit the address of an old one, nor an old one lose its own.
    let kept = saved
        .filter(|saved| saved.has_tokens(&tokens))
        .map(|saved| saved.address.clone());
    let address = asked.or(kept).unwrap_or_else(|| api.into());
    Ok(identified(
        service,
        vault.draft(address, tokens).map_err(Report::plain)?,
    )
    .await?)
}

async fn with_signal_cli(
    call: &Invocation,
    vault: &Vault,
    saved: Option<&Credential>,
) -> Result<Credential, Report> {
    let draft = vault
        .draft(signal_cli::find()?.display().to_string(), Vec::new())
        .map_err(Report::plain)?;
    // A running signal-cli keeps any other from its account.
    if let Some(saved) = saved {
        return Ok(Credential {
            address: draft.address,
            ..saved.clone()
        });
    }
    match identified(Service::Signal, draft.clone()).await {
        Err(Fault::Barred(_)) => {}
        known => return Ok(known?),
    }
    signal_cli::link(&draft, |address| {
        call.console
            .note(&(Service::Signal.profile().setup)(call.name.as_str()));
        // Light on dark, as most terminals are.
        let picture = QrCode::new(address).map(|code| {
            code.render()
                .dark_color(Dense1x2::Light)
                .light_color(Dense1x2::Dark)
                .build()
        });
        call.console
            .note(&format!("{}\n{address}", picture.unwrap_or_default()));
    })
    .await?;
    Ok(identified(Service::Signal, draft).await?)
}

async fn identified(service: Service, credential: Credential) -> Result<Credential, Fault> {
    let bot = (service.profile().open)(credential.clone())?
        .identify()
        .await?;
    Ok(Credential { bot, ..credential })
}

/// A token may become part of an address or a header, and must stay that one part.
fn well_formed(token: &str) -> Result<SecretString, ConnectError> {
    let token = token.trim();
    let is_plain = !token.is_empty()
        && token
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ":._-".contains(c));
    is_plain
        .then(|| token.into())
        .ok_or(ConnectError::MalformedToken)
}

fn api_address(text: &str) -> Result<String, ConnectError> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.query().is_none()
            && url.fragment().is_none()
            && url.password().is_none()
    };
    let url = Url::parse(text)
        .ok()
        .filter(is_plain)
        .ok_or(ConnectError::BadAddress)?;
    Ok(url.as_str().trim_end_matches('/').into())
}

fn refuse_if_taken(
    call: &Invocation,
    service: Service,
    credential: &Credential,
) -> Result<(), Report> {
    let uses_it = |other: &Agent| {
        let theirs = Vault::open(&call.layout, other, service)
            .and_then(|vault| vault.credential())
            .unwrap_or_default();
        *other.name() != call.name && theirs.is_some_and(|theirs| theirs.is_same_bot(credential))
    };
    match Agent::all(&call.layout)?.into_iter().find(uses_it) {
        Some(other) => Err(ConnectError::Taken {
            agent: other.name().to_string(),
            bot: credential.bot.name.clone(),
            service,
        }
        .into()),
        None => Ok(()),
    }
}

/// Has a running agent take up its settings, and returns how the connection then is.
async fn take_up(
    call: &Invocation,
    agent: &Agent,
    service: Service,
) -> Result<Option<ConnectionStatus>, Report> {
    let Some(client) = Client::try_ask(agent, Request::Ready).await? else {
        return Ok(None);
    };
    // The connection does not depend on the harness.
    if let Err(report) = client.status(call.console.steps()).await {
        call.console.note(&format!(
            "warning: the agent cannot answer: {}",
            report.message
        ));
    }
    let deadline = tokio::time::Instant::now() + CONNECT_TIME;
    loop {
        let found = client::status(agent)
            .await?
            .connections
            .into_iter()
            .find(|status| status.service == service);
        let Some(status) = found else { return Ok(None) };
        match (status.health.state, &status.health.error) {
            (ConnectionState::Connecting, _) if tokio::time::Instant::now() < deadline => {
                tokio::time::sleep(POLL).await;
                continue;
            }
            (ConnectionState::Failed, Some(error)) => return Err(error.clone()),
            (_, Some(error)) => call.console.note(&format!("warning: {error}")),
            (_, None) => {}
        }
        return Ok(Some(status));
    }
}

async fn wait_for_owner(
    call: &Invocation,
    agent: &Agent,
    service: Service,
    pairing: &Pairing,
) -> Result<String, Report> {
    let mut waiting = call.console.steps();
    waiting("waiting for the code");
    loop {
        // Looked at first, as a code is closed only after its owner has been written down.
        let is_open = pairing.is_open().map_err(Report::plain)?;
        match agent
            .config()?
            .connections
            .remove(&service)
            .and_then(|connection| connection.owner)
        {
            Some(owner) => return Ok(owner),
            None if is_open => tokio::time::sleep(POLL).await,
            None => return Err(ConnectError::NotPaired(service).into()),
        }
    }
}
