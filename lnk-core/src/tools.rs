//! Giving the agent MCP servers, and keeping their secrets out of its settings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hyper::header::{HeaderName, HeaderValue};
use lnk_agent::config::Tool;
use lnk_agent::{Name, saved, secrets};
use lnk_tools::Secrets;
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use url::Url;

use crate::error::causes;
use crate::{Cause, Context, settings, tool_login};

pub type Tools = BTreeMap<Name, Tool>;

/// A secret is given by the name of its variable, never as an argument, which other users can see.
#[derive(Debug)]
pub enum Server {
    Url {
        url: Url,
        bearer: Option<Bearer>,
        /// Each as `HEADER=VARIABLE`.
        headers: Vec<String>,
    },
    Command {
        command: Vec<String>,
        env: Vec<String>,
        read: Vec<PathBuf>,
    },
}

#[derive(Debug)]
pub enum Bearer {
    Variable(String),
    /// From a front end that can take it unseen.
    Typed(SecretString),
}

#[derive(Debug, Serialize)]
pub struct Removed {
    pub removed: Name,
    /// Where its files now are.
    pub saved: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ToolError {
    #[error("there is no tool named {0}")]
    #[diagnostic(code(not_found), help("`lnk agent tool list` shows them"))]
    NotFound(Name),
    #[error("a tool needs an address or a command")]
    #[diagnostic(code(invalid))]
    NoCommand,
    #[error("a tool's address must begin with http:// or https://")]
    #[diagnostic(code(invalid))]
    BadScheme,
    #[error("write --header as HEADER=VARIABLE")]
    #[diagnostic(code(invalid))]
    BadHeader,
    #[error("a header's value holds a character that no header may")]
    #[diagnostic(code(invalid))]
    BadHeaderValue,
    #[error("the variable {0} is not set")]
    #[diagnostic(code(needs_input), help("export {0}, and give only its name"))]
    Unset(String),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}

causes!(ToolError);

pub fn list(context: Context<'_>) -> Result<Tools, Cause> {
    Ok(context.agent()?.config()?.tools)
}

/// Returns the new tool alone.
pub async fn add(context: Context<'_>, name: Name, server: Server) -> Result<Tools, ToolError> {
    let (agent, layout) = (context.agent()?, context.layout);
    let (tool, secrets) = match server {
        Server::Url {
            url,
            bearer,
            headers,
        } => remote(url, bearer, &headers)?,
        Server::Command { command, .. } if command.is_empty() => return Err(ToolError::NoCommand),
        Server::Command { command, env, read } => {
            let tool = lnk_tools::command_tool(layout, command, read)?;
            let values = env
                .into_iter()
                .map(|it| secret(&it).map(|value| (it, value)));
            let values = values.collect::<Result<_, _>>()?;
            (tool, Secrets { values, url: None })
        }
    };
    lnk_tools::add(&tool, layout, &agent, &name, &secrets)?;
    for path in tool.reads() {
        let note = format!("The tool may read {}", path.display());
        context.ui.note(&note);
    }
    if secrets.values.is_empty() {
        tool_login::offer(context, &agent, &name).await;
    }
    settings::apply(context, &agent).await;
    Ok([(name, tool)].into())
}

/// Forgets its secrets, and moves its files to `Saved/`.
pub async fn remove(context: Context<'_>, name: Name) -> Result<Removed, ToolError> {
    let agent = context.agent()?;
    if !agent.config()?.tools.contains_key(&name) {
        return Err(ToolError::NotFound(name));
    }
    let file = agent.config_file();
    file.set_entry("tools", name.as_str(), None::<&Tool>)?;
    Secrets::forget(context.layout, &agent, &name)?;
    settings::apply(context, &agent).await;
    let (home, label) = (agent.tool_home(&name), format!("{}-{name}", agent.name()));
    Ok(Removed {
        removed: name,
        saved: saved::set_home_aside(context.layout, &home, &label)?,
    })
}

/// The settings get the address without any part that may be a secret.
fn remote(
    whole: Url,
    bearer: Option<Bearer>,
    headers: &[String],
) -> Result<(Tool, Secrets), ToolError> {
    if !matches!(whole.scheme(), "http" | "https") {
        return Err(ToolError::BadScheme);
    }
    let mut url = whole.clone();
    url.set_query(None);
    if url.path().split('/').any(Secrets::may_be_one) {
        url.set_path("");
    }
    url.set_password(None).and(url.set_username("")).ok();
    let mut values = BTreeMap::new();
    if let Some(bearer) = bearer {
        let token = match bearer {
            Bearer::Variable(variable) => secret(&variable)?,
            Bearer::Typed(token) => token.expose_secret().trim().into(),
        };
        values.insert("authorization".into(), format!("Bearer {token}"));
    }
    for header in headers {
        let (name, variable) = header
            .split_once('=')
            .filter(|(name, _)| name.parse::<HeaderName>().is_ok())
            .ok_or(ToolError::BadHeader)?;
        values.insert(name.into(), secret(variable)?);
    }
    if values.values().any(|it| HeaderValue::from_str(it).is_err()) {
        return Err(ToolError::BadHeaderValue);
    }
    let whole = (url != whole).then_some(whole);
    Ok((Tool::Url { url }, Secrets { values, url: whole }))
}

fn secret(variable: &str) -> Result<String, ToolError> {
    // Whoever wrote `NAME=VALUE` must not see the value repeated.
    let name = variable.split('=').next().unwrap_or_default();
    secrets::variable(variable).ok_or_else(|| ToolError::Unset(name.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_secrets_hold_what_may_be_a_key_in_an_address() {
        let split = |address: &str| {
            let (tool, secrets) = remote(address.parse().unwrap(), None, &[]).unwrap();
            let Tool::Url { url } = tool else { panic!() };
            (url.to_string(), secrets.url.map(String::from))
        };
        let plain = "https://example.org/mcp";
        assert_eq!(split(plain), (plain.into(), None));
        for (whole, public) in [
            ("https://example.org/mcp?key=a", plain),
            ("https://me:word@example.org/mcp", plain),
            (
                "https://example.org/0123456789abcdef",
                "https://example.org/",
            ),
        ] {
            assert_eq!(split(whole), (public.into(), Some(whole.into())));
        }
    }
}
