//! A bot's tokens at rest. They are kept with their address, and go to no other.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use jiff::Timestamp;
use link_plugin::files;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;

use super::service::{Bot, Service};
use crate::agent::Agent;
use crate::keys::{KeyError, Keys};
use crate::layout::Layout;

const FILE: &str = "bot.json";

#[derive(Debug, Clone, Deserialize)]
pub struct Credential {
    /// The API without a closing slash, or the program that stands for one.
    pub address: String,
    /// In the order of the service's profile.
    pub tokens: Vec<SecretString>,
    pub bot: Bot,
    /// When this bot was connected. Nothing older is caught up on.
    pub since: Timestamp,
    /// The [`Vault`] that it rests in.
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Credential {
    pub fn is_same_bot(&self, other: &Self) -> bool {
        self.address == other.address && self.bot.id == other.bot.id
    }

    pub fn has_tokens(&self, tokens: &[SecretString]) -> bool {
        self.tokens
            .iter()
            .map(ExposeSecret::expose_secret)
            .eq(tokens.iter().map(ExposeSecret::expose_secret))
    }
}

impl PartialEq for Credential {
    fn eq(&self, other: &Self) -> bool {
        self.is_same_bot(other) && self.since == other.since && self.has_tokens(&other.tokens)
    }
}

/// The folder that holds all of one connection's secrets, among the agent's own.
#[derive(Debug, Clone)]
pub struct Vault(pub(super) PathBuf);

impl Vault {
    pub fn of(layout: &Layout, agent: &Agent, service: Service) -> Self {
        Self(
            Keys::of(layout, agent)
                .own_folder()
                .join(service.to_string()),
        )
    }

    /// A credential that has yet to be checked and saved.
    pub fn draft(&self, address: String, tokens: Vec<SecretString>) -> io::Result<Credential> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.0)?;
        Ok(Credential {
            address,
            tokens,
            bot: Bot::default(),
            since: Timestamp::now(),
            folder: self.0.clone(),
        })
    }

    pub fn credential(&self) -> Result<Option<Credential>, KeyError> {
        let path = self.0.join(FILE);
        // The parser's own message could quote a token.
        let parse =
            |text: String| serde_json::from_str(&text).map_err(|_| KeyError::Damaged(path.clone()));
        let saved = files::read_text(&path)?.map(parse).transpose()?;
        Ok(saved.map(|saved| Credential {
            folder: self.0.clone(),
            ..saved
        }))
    }

    pub fn save(&self, credential: &Credential) -> Result<(), KeyError> {
        let Credential {
            address,
            bot,
            since,
            ..
        } = credential;
        let tokens = Vec::from_iter(credential.tokens.iter().map(ExposeSecret::expose_secret));
        let saved = json!({"address": address, "tokens": tokens, "bot": bot, "since": since});
        files::write(&self.0.join(FILE), format!("{saved:#}\n"))?;
        Ok(())
    }

    /// Returns whether there was anything to forget.
    pub fn forget(&self) -> Result<bool, KeyError> {
        let existed = self.0.join(FILE).exists();
        files::remove(&self.0)?;
        Ok(existed)
    }
}
