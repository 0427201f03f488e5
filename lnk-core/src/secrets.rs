//! Secrets that the agent's commands can use, and never see.

use std::collections::BTreeMap;

use lnk_agent::config::{Config, Network, Secret, SecretHost, VariableName};
use lnk_agent::secrets::{self, BadValue, SecretError, SecretValue, SecretValues};
use lnk_agent::{Agent, Layout};
use lnk_net::egress::is_local_host;
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;

use crate::error::causes;
use crate::{Cause, Context, settings};

pub type Secrets = BTreeMap<VariableName, Listed>;

#[derive(Debug, Serialize)]
pub struct Listed {
    #[serde(flatten)]
    pub secret: Secret,
    /// False in a copied or restored agent, and if `agent.toml` allows more than the value was
    /// given for.
    pub has_value: bool,
}

#[derive(Debug, Serialize)]
pub struct Removed {
    pub removed: VariableName,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum SecretsError {
    #[error("there is no secret named {0}")]
    #[diagnostic(code(not_found), help("`lnk agent secret list` shows them"))]
    NotFound(VariableName),
    #[error("a secret needs at least one host")]
    #[diagnostic(code(invalid))]
    NoHost,
    #[error(transparent)]
    #[diagnostic(transparent)]
    Value(BadValue),
    #[error("there is no value for {0}, and no terminal to ask for it")]
    #[diagnostic(
        code(needs_input),
        help("put it in the variable {0}, or in a file that {0}_FILE names")
    )]
    Unset(VariableName),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}
causes!(SecretsError);

pub fn list(context: Context<'_>) -> Result<Secrets, Cause> {
    let agent = context.agent()?;
    let values = SecretValues::of(context.layout, &agent)?;
    let mut listed = Secrets::new();
    for (name, secret) in agent.config()?.secrets {
        let has_value = saved(&values, &name)?.is_some_and(|it| it.given_for.covers(&secret));
        listed.insert(name, Listed { secret, has_value });
    }
    Ok(listed)
}

/// Replaces a secret of the same name. Returns the new one alone. Without a `value`, it takes the
/// one in the environment, keeps the old one, or asks.
pub async fn add(
    context: Context<'_>,
    name: VariableName,
    secret: Secret,
    value: Option<SecretString>,
) -> Result<Secrets, SecretsError> {
    if secret.hosts.is_empty() {
        return Err(SecretsError::NoHost);
    }
    let agent = context.agent()?;
    let config = agent.config()?;
    let old = saved(&SecretValues::of(context.layout, &agent)?, &name)?;
    let old = old.filter(|_| config.secrets.contains_key(&name));
    let value = match value {
        Some(value) => value,
        None => obtain(context, &name, &secret, old).await?,
    };
    let value = SecretValue::new(&name, secret.clone(), value.expose_secret().trim())
        .map_err(SecretsError::Value)?;
    save(context.layout, &agent, &name, &value)?;
    if config.env.contains_key(&name) {
        let file = agent.config_file();
        file.set_entry("env", name.as_str(), None::<&Secret>)?;
        let note = format!("The secret replaces the plain variable env.{name}.");
        context.ui.note(&note);
    }
    if let Some(before) = config.secrets.get(&name).filter(|it| !it.covers(&secret)) {
        let change = match before.read_only && !secret.read_only {
            true => "is no longer read-only",
            false => "can now be sent where it could not before",
        };
        let command = before.command(&name);
        context
            .ui
            .warn(&format!("{name} {change}; to undo that, run `{command}`"));
    }
    for warning in secret
        .hosts
        .iter()
        .filter_map(|it| unreachable(&config, it))
    {
        context.ui.warn(&warning);
    }
    settings::apply(context, &agent).await;
    let has_value = true;
    Ok([(name, Listed { secret, has_value })].into())
}

pub async fn remove(context: Context<'_>, name: VariableName) -> Result<Removed, SecretsError> {
    let agent = context.agent()?;
    let values = SecretValues::of(context.layout, &agent)?;
    let had_value = values.has(&name);
    // First, so that it stops working even if the settings cannot be changed.
    values.forget(&name)?;
    if agent.config()?.secrets.contains_key(&name) {
        let file = agent.config_file();
        file.set_entry("secrets", name.as_str(), None::<&Secret>)?;
        settings::apply(context, &agent).await;
    } else if !had_value {
        return Err(SecretsError::NotFound(name));
    }
    Ok(Removed { removed: name })
}

/// Saves both the value and its settings, or neither.
pub(crate) fn save(
    layout: &Layout,
    agent: &Agent,
    name: &VariableName,
    value: &SecretValue,
) -> Result<(), Cause> {
    let values = SecretValues::of(layout, agent)?;
    let old = saved(&values, name)?;
    values.save(name, value)?;
    let file = agent.config_file();
    if let Err(error) = file.set_entry("secrets", name.as_str(), Some(&value.given_for)) {
        old.map_or_else(|| values.forget(name), |old| values.save(name, &old))?;
        return Err(error.into());
    }
    Ok(())
}

/// A damaged value counts as none, so that giving it again mends it.
fn saved(values: &SecretValues, name: &VariableName) -> Result<Option<SecretValue>, SecretError> {
    match values.read(name) {
        Err(SecretError::Damaged(_)) => Ok(None),
        read => read,
    }
}

async fn obtain(
    Context { ui, .. }: Context<'_>,
    name: &VariableName,
    secret: &Secret,
    old: Option<SecretValue>,
) -> Result<SecretString, SecretsError> {
    if let Some(value) = secrets::from_env(name.as_str())? {
        return Ok(value.into());
    }
    match old {
        // With the same settings again, the owner can only mean to give another value.
        Some(old) if old.given_for != *secret || !ui.can_ask() => {
            ui.note(&format!("{name} keeps the value that it had."));
            Ok(old.value)
        }
        _ if ui.can_ask() => Ok(ui.secret(&format!("The value of {name}")).await?),
        _ => Err(SecretsError::Unset(name.clone())),
    }
}

/// A secret opens no host, so the owner is told if the network setting keeps it from one.
fn unreachable(config: &Config, host: &SecretHost) -> Option<String> {
    let (names, port) = (host.names(), host.port());
    let is_local = names.iter().any(is_local_host);
    let is_opened = config.local_hosts.iter().any(|local| {
        let inside = local.as_seen_inside();
        names.iter().any(|name| format!("{name}:{port}") == inside)
    });
    if config.network == Network::None {
        Some(format!(
            "the agent cannot reach {host} while `network` is \"none\""
        ))
    } else if is_local && !is_opened {
        Some(format!(
            "the agent cannot reach {host} until it is in `local_hosts`"
        ))
    } else {
        None
    }
}
