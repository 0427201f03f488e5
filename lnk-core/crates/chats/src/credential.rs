//! A bot's tokens at rest. They are kept with their address, and go to no other.

use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use lnk_agent::config::Service;
use lnk_agent::secrets::{SecretError, SecretStore};
use lnk_agent::{Agent, Layout};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::json;

const BOT: &str = "bot";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bot {
    pub id: String,
    pub name: String,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Credential {
    /// The API without a closing slash, or the program that stands for one.
    pub address: String,
    /// In the order of the service's profile.
    pub tokens: Vec<SecretString>,
    pub bot: Bot,
    /// When this bot was connected. Nothing older is caught up on.
    pub since: Timestamp,
    /// The [`Vault`] that holds it.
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

/// The part of the agent's secrets that is one connection's.
#[derive(Debug, Clone)]
pub struct Vault(SecretStore);

impl Vault {
    pub fn open(layout: &Layout, agent: &Agent, service: Service) -> Result<Self, SecretError> {
        let store = SecretStore::of(layout, agent)?.section(&service.to_string());
        Ok(Self(store))
    }

    pub fn folder(&self) -> &Path {
        self.0.folder()
    }

    /// A credential that has yet to be checked and saved.
    pub fn draft(&self, address: String, tokens: Vec<SecretString>) -> io::Result<Credential> {
        self.0.make_folder()?;
        Ok(Credential {
            address,
            tokens,
            bot: Bot::default(),
            since: Timestamp::now(),
            folder: self.folder().into(),
        })
    }

    pub fn credential(&self) -> Result<Option<Credential>, SecretError> {
        Ok(self.0.read(BOT)?.map(|saved| Credential {
            folder: self.folder().into(),
            ..saved
        }))
    }

    pub fn save(&self, credential: &Credential) -> Result<(), SecretError> {
        let Credential {
            address,
            bot,
            since,
            ..
        } = credential;
        let tokens = Vec::from_iter(credential.tokens.iter().map(ExposeSecret::expose_secret));
        let saved = json!({"address": address, "tokens": tokens, "bot": bot, "since": since});
        self.0.write(BOT, &saved)
    }

    /// Returns whether there was anything to forget.
    pub fn forget(&self) -> Result<bool, SecretError> {
        let existed = self.0.has(BOT);
        self.0.clear()?;
        Ok(existed)
    }
}
