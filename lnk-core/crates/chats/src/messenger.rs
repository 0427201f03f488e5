//! What a chat service must provide.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use lnk_agent::config::Service;
use lnk_agent::journal::Button;
use tokio_util::sync::CancellationToken;

use crate::credential::{Bot, Credential};
use crate::error::{ChatError, Result};
use crate::habits::{MenuEntry, Pace, Sending};
use crate::inbound::Inbound;
use crate::message::{ChatAddress, File};
use crate::text::Rich;

/// What is known of a service before any connection to it.
pub struct ServiceProfile {
    pub service: Service,
    pub title: &'static str,
    /// The service's own API, unless it is reached through a program.
    pub api: Option<&'static str>,
    /// Finds that program.
    pub program: Option<fn() -> Result<PathBuf, ChatError>>,
    pub tokens: &'static [TokenKind],
    /// How a newcomer gets those tokens.
    pub setup: fn(agent: &str) -> String,
    /// How the owner finds the bot, to send it `code`.
    pub invitation: fn(bot: &Bot, code: &str) -> String,
    /// Whether an id can be a user's.
    pub is_user: fn(&str) -> bool,
    pub is_group: fn(&str) -> bool,
    /// Whether a text can go in one message.
    pub fits: fn(&Rich) -> bool,
    pub max_upload_bytes: usize,
    pub sending: Sending,
    pub pace: Pace,
    pub open: fn(Credential) -> Result<Arc<dyn Messenger>>,
}

pub struct TokenKind {
    pub variable: &'static str,
    pub title: &'static str,
}

#[async_trait]
pub trait Messenger: Send + Sync {
    /// Checks the credential, and says whose it is.
    async fn identify(&self) -> Result<Bot>;

    /// Gives a program an account, when `identify` is barred for lack of one. `show` gets the
    /// address that the owner's phone must scan. A service with tokens has nothing to do.
    async fn link_device(&self, _show: &(dyn for<'a> Fn(&'a str) + Sync)) -> Result<()> {
        Ok(())
    }

    /// The host of a webhook that takes the bot's messages away, if there is one.
    async fn webhook(&self) -> Result<Option<String>> {
        Ok(None)
    }

    async fn delete_webhook(&self) -> Result<()> {
        Ok(())
    }

    /// Replaces the bot's menu of commands, where a bot can set one.
    async fn set_menu(&self, _menu: &[MenuEntry]) -> Result<()> {
        Ok(())
    }

    /// Connects, catches up, and listens until the connection fails. A message is acknowledged
    /// only after [`Inbound::receive`] has taken it. One that is handed over twice does no harm.
    async fn listen(&self, inbound: &Inbound) -> Result<Infallible>;

    /// Returns once nothing is left running of a `listen` that has been dropped.
    async fn closed(&self) {}

    /// Sends one message that pings nobody and shows no preview, with the `buttons` if the service
    /// can show them. A repeat has the same `nonce`.
    async fn send(
        &self,
        to: &ChatAddress,
        part: &Rich,
        buttons: &[Button],
        nonce: &str,
    ) -> Result<()>;

    /// Shows a draft, in place of the message `before` if there is one. Returns the id of the
    /// message that now holds it, or `None` if it is no message and fades by itself.
    async fn show_draft(
        &self,
        to: &ChatAddress,
        draft: &Rich,
        before: Option<&str>,
    ) -> Result<Option<String>>;

    async fn delete(&self, to: &ChatAddress, message: &str) -> Result<()>;

    /// Sends a picture, a voice note or the like as that, where the service takes it so.
    async fn send_file(&self, to: &ChatAddress, file: &File, nonce: &str) -> Result<()>;

    /// Shows, until `done`, that the message with that `Incoming::id` is being answered.
    async fn show_work(&self, to: &ChatAddress, message: &str, done: &CancellationToken);

    /// The contents of the attachment with that `Attachment::reference`.
    async fn download(&self, reference: &str) -> Result<Vec<u8>>;
}
