//! A tool's secrets at rest, beside the agent's keys.

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use link_plugin::files;
use serde::{Deserialize, Serialize};

use super::Tool;
use crate::agent::{Agent, Name};
use crate::keys::Keys;
use crate::layout::Layout;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Secrets {
    /// A command's variables, or a server's headers.
    pub values: BTreeMap<String, String>,
    /// A server's whole address, where that holds a secret which `agent.toml` leaves out.
    pub url: Option<url::Url>,
}

impl Secrets {
    /// Fails if the tool is no longer the one that they were given for.
    pub fn read(layout: &Layout, agent: &Agent, name: &Name, tool: &Tool) -> io::Result<Self> {
        let saved = files::read(&path(layout, agent, name))?;
        // The parser's own message could quote a secret.
        match saved.map(|saved| serde_json::from_slice::<(Tool, Self)>(&saved).ok()) {
            None => Ok(Self::default()),
            Some(Some((given_for, secrets))) if given_for == *tool => Ok(secrets),
            Some(_) => Err(io::Error::other(format!(
                "the secrets of the tool {name} were given for another command or address; add it again"
            ))),
        }
    }

    pub fn save(&self, layout: &Layout, agent: &Agent, name: &Name, tool: &Tool) -> io::Result<()> {
        if *self == Self::default() {
            return Self::forget(layout, agent, name);
        }
        let path = path(layout, agent, name);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path.with_file_name(""))?;
        files::write(&path, serde_json::to_vec(&(tool, self))?).map(drop)
    }

    pub fn forget(layout: &Layout, agent: &Agent, name: &Name) -> io::Result<()> {
        files::remove(&path(layout, agent, name))
    }

    /// Some servers put the key in the address's path.
    pub fn may_be_one(segment: &str) -> bool {
        segment.len() >= 16
    }

    /// `text` without them, for a tool may quote what it was given.
    pub fn scrub(&self, text: &str) -> String {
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
        values
            .chain(in_url)
            .filter(|secret| secret.len() >= 8)
            .fold(text.to_owned(), |text, secret| {
                text.replace(&secret, "[secret]")
            })
    }
}

fn path(layout: &Layout, agent: &Agent, name: &Name) -> PathBuf {
    Keys::of(layout, agent)
        .own_folder()
        .join(format!("tools/{name}.json"))
}
