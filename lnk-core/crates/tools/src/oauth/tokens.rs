//! One tool's tokens: at rest, and renewed when they run out.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use lnk_agent::secrets::{SecretError, SecretStore};
use lnk_agent::sync::Shared;
use lnk_agent::{Agent, Layout, Name, notices};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use url::Url;

use super::client::{Client, Issued};
use super::error::OAuthError;

/// A token is renewed this long before it runs out.
const MARGIN: SignedDuration = SignedDuration::from_secs(30);
const MAX_REMEMBERED: usize = 16;

/// A refresh token often works only once, and a second use of it ends the sign-in. The lock is the
/// process's, as two harnesses have the same tools during a switch.
static RENEWAL: Mutex<()> = Mutex::const_new(());

#[derive(Serialize, Deserialize)]
struct Saved {
    /// The tool's address at the sign-in. No other is sent the token.
    server: Url,
    client: Client,
    issued: Issued,
}

/// They are read for each request, so a new sign-in needs no restart.
#[derive(Clone)]
pub struct Tokens {
    pub name: Name,
    server: Url,
    store: SecretStore,
    records: PathBuf,
    /// The last access tokens that were used.
    sent: Arc<Shared<VecDeque<String>>>,
}

impl Tokens {
    /// `server` is the tool's address in the settings.
    pub fn of(
        layout: &Layout,
        agent: &Agent,
        name: &Name,
        server: &Url,
    ) -> Result<Self, SecretError> {
        Ok(Self {
            name: name.clone(),
            server: server.clone(),
            store: store(layout, agent)?,
            records: agent.private(),
            sent: Arc::default(),
        })
    }

    pub fn forget(layout: &Layout, agent: &Agent, name: &Name) -> Result<(), SecretError> {
        store(layout, agent)?.remove(name.as_str())
    }

    /// The access token, or `None` if the owner has not signed in.
    pub(crate) async fn current(&self) -> Result<Option<String>, OAuthError> {
        let Some(Saved { issued, .. }) = self.read()? else {
            return Ok(None);
        };
        let left = issued
            .expires
            .map(|time| time.duration_since(Timestamp::now()));
        if issued.refresh.is_some() && left.is_some_and(|left| left < MARGIN) {
            return self.renew(issued.access).await.map(Some);
        }
        Ok(Some(self.remember(issued.access)))
    }

    /// A newer access token than `stale`.
    pub(crate) async fn renew(&self, stale: String) -> Result<String, OAuthError> {
        // As a task, so that the new refresh token is saved even if the caller hangs up.
        let tokens = self.clone();
        let renewal = tokio::spawn(async move { tokens.refresh(&stale).await });
        let access = renewal.await.map_err(|_| OAuthError::BadAnswer)??;
        Ok(self.remember(access))
    }

    /// `text` without the tokens, for a server may quote what it was sent.
    pub(crate) fn scrub(&self, text: String) -> String {
        let sent = self.sent.lock();
        sent.iter()
            .fold(text, |text, token| text.replace(token, "[secret]"))
    }

    pub(super) fn save(&self, client: Client, issued: Issued) -> Result<(), SecretError> {
        let server = self.server.clone();
        self.store.write(
            self.name.as_str(),
            &Saved {
                server,
                client,
                issued,
            },
        )
    }

    async fn refresh(&self, stale: &str) -> Result<String, OAuthError> {
        let _turn = RENEWAL.lock().await;
        let ended = || OAuthError::Ended(self.name.clone());
        let Saved { client, issued, .. } = self.read()?.ok_or_else(ended)?;
        if issued.access != stale {
            return Ok(issued.access);
        }
        let renewed = match &issued.refresh {
            Some(token) => client.refresh(token).await,
            None => Err(ended()),
        };
        // Meanwhile the owner may have removed the tool, or signed in again.
        let now = self.read()?.ok_or_else(ended)?.issued.access;
        match renewed {
            _ if now != stale => Ok(now),
            Ok(issued) => {
                let access = issued.access.clone();
                self.save(client, issued)?;
                Ok(access)
            }
            Err(OAuthError::Refused(_) | OAuthError::Ended(_)) => {
                self.store.remove(self.name.as_str())?;
                let name = &self.name;
                let notice = format!(
                    "The sign-in to the tool {name} has ended. Run `lnk agent tool login {name}`."
                );
                notices::leave(&self.records, &notice).map_err(SecretError::from)?;
                Err(ended())
            }
            Err(passing) => Err(passing),
        }
    }

    fn read(&self) -> Result<Option<Saved>, SecretError> {
        let saved = self.store.read::<Saved>(self.name.as_str())?;
        Ok(saved.filter(|saved| saved.server == self.server))
    }

    fn remember(&self, token: String) -> String {
        let mut sent = self.sent.lock();
        if !token.is_empty() && !sent.contains(&token) {
            sent.truncate(MAX_REMEMBERED - 1);
            sent.push_front(token.clone());
        }
        token
    }
}

fn store(layout: &Layout, agent: &Agent) -> Result<SecretStore, SecretError> {
    Ok(SecretStore::of(layout, agent)?.section("sign-ins"))
}
