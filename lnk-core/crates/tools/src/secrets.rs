//! A tool's secrets at rest, beside the agent's keys.

use std::collections::BTreeMap;

use lnk_agent::config::Tool;
use lnk_agent::secrets::{SecretError, SecretStore};
use lnk_agent::{Agent, Layout, Name};
use serde::{Deserialize, Serialize};

use crate::oauth::Tokens;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ToolSecretError {
    #[error("the secrets of the tool {0} were given for another command or address; add it again")]
    #[diagnostic(code(conflict))]
    OtherTool(Name),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] SecretError),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Secrets {
    /// A command's variables, or a server's headers.
    pub values: BTreeMap<String, String>,
    /// A server's whole address, where that holds a secret which `agent.toml` leaves out.
    pub url: Option<url::Url>,
}

impl Secrets {
    /// Fails if the tool is no longer the one that they were given for.
    pub fn read(
        layout: &Layout,
        agent: &Agent,
        name: &Name,
        tool: &Tool,
    ) -> Result<Self, ToolSecretError> {
        match store(layout, agent)?.read::<(Tool, Self)>(name.as_str())? {
            None => Ok(Self::default()),
            Some((given_for, secrets)) if given_for == *tool => Ok(secrets),
            Some(_) => Err(ToolSecretError::OtherTool(name.clone())),
        }
    }

    pub fn save(
        &self,
        layout: &Layout,
        agent: &Agent,
        name: &Name,
        tool: &Tool,
    ) -> Result<(), SecretError> {
        Self::forget(layout, agent, name)?;
        if *self == Self::default() {
            return Ok(());
        }
        store(layout, agent)?.write(name.as_str(), &(tool, self))
    }

    /// Its sign-in too.
    pub fn forget(layout: &Layout, agent: &Agent, name: &Name) -> Result<(), SecretError> {
        Tokens::forget(layout, agent, name)?;
        store(layout, agent)?.remove(name.as_str())
    }

    /// Some servers put the key in the address's path.
    pub fn may_be_one(segment: &str) -> bool {
        segment.len() >= 16
    }

    /// Each text that must not be shown.
    pub fn each(&self) -> impl Iterator<Item = String> {
        let in_url = self.url.iter().flat_map(|url| {
            url.query_pairs()
                .map(|(_, value)| value.into_owned())
                .chain(
                    url.password()
                        .into_iter()
                        .chain(url.path().split('/').filter(|it| Self::may_be_one(it)))
                        .map(String::from),
                )
        });
        let values = self
            .values
            .values()
            .map(|value| value.trim_start_matches("Bearer ").to_owned());
        // A short value is a setting, and would be found everywhere.
        values.chain(in_url).filter(|secret| secret.len() >= 8)
    }

    /// `text` without them, for a tool may quote what it was given.
    pub fn scrub(&self, text: &str) -> String {
        self.each().fold(text.to_owned(), |text, secret| {
            text.replace(&secret, "[secret]")
        })
    }
}

fn store(layout: &Layout, agent: &Agent) -> Result<SecretStore, SecretError> {
    Ok(SecretStore::of(layout, agent)?.section("tools"))
}
