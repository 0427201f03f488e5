//! Taking the bots' tokens from the environment at a start, with nobody to ask.

use std::collections::BTreeMap;
use std::io;

use jiff::Timestamp;
use link_plugin::files;
use lnk_agent::config::{Config, Service};
use lnk_agent::{Agent, secrets};
use lnk_chats::{Bot, Credential, ServiceExt, Vault};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use super::ConnectError;
use super::credential::{api_address, identified, well_formed};
use crate::Context;

const KNOWN_BOTS: &str = "bots.json";

/// What is no secret of a credential. It is kept in the agent's folder, which outlasts a store of
/// secrets that is in memory.
#[derive(Serialize, Deserialize)]
struct KnownBot {
    address: String,
    bot: Bot,
    since: Timestamp,
    tokens_digest: String,
}

/// The credential of each connection whose tokens are set, checked but not yet saved.
pub(crate) struct GivenBots {
    known: BTreeMap<Service, KnownBot>,
    credentials: Vec<(Vault, Credential)>,
    unpaired: Vec<Service>,
}

impl GivenBots {
    pub async fn check(
        context: Context<'_>,
        agent: &Agent,
        config: &Config,
    ) -> Result<Self, ConnectError> {
        // A damaged file is replaced.
        let mut known: BTreeMap<Service, KnownBot> =
            files::read_json(&agent.private().join(KNOWN_BOTS)).unwrap_or_default();
        known.retain(|service, _| config.connections.contains_key(service));
        let (mut credentials, mut unpaired) = (Vec::new(), Vec::new());
        for (&service, connection) in &config.connections {
            let vault = Vault::open(context.layout, agent, service)?;
            let Some(given) = given(&vault, service)? else {
                continue;
            };
            let credential = recognise(service, given, known.get(&service)).await?;
            let bot = KnownBot {
                tokens_digest: tokens_digest(&credential),
                address: credential.address.clone(),
                bot: credential.bot.clone(),
                since: credential.since,
            };
            known.insert(service, bot);
            credentials.push((vault, credential));
            unpaired.extend(connection.owner.is_none().then_some(service));
        }
        Ok(Self {
            known,
            credentials,
            unpaired,
        })
    }

    pub fn save(self, context: Context<'_>, agent: &Agent) -> Result<(), ConnectError> {
        for (vault, credential) in &self.credentials {
            vault.save(credential)?;
        }
        for service in self.unpaired {
            // A code in the log would be a code for whoever reads logs.
            context.ui.warn(&format!(
                "nobody has paired on {service}; `lnk agent connect {service}` shows a code"
            ));
        }
        let known = serde_json::to_vec(&self.known).map_err(io::Error::from)?;
        agent.write(&agent.private().join(KNOWN_BOTS), known)?;
        Ok(())
    }
}

/// `None` unless a token is set.
fn given(vault: &Vault, service: Service) -> Result<Option<Credential>, ConnectError> {
    let (profile, mut tokens, mut missing) = (service.profile(), Vec::new(), None);
    for kind in profile.tokens {
        match secrets::from_env(kind.variable)? {
            Some(token) => tokens.push(well_formed(&token)?),
            None => missing = Some(kind.variable),
        }
    }
    let Some(api) = profile.api.filter(|_| !tokens.is_empty()) else {
        return Ok(None);
    };
    if let Some(variable) = missing {
        return Err(ConnectError::NoToken(variable));
    }
    let variable = format!("{service}_API_URL").to_uppercase();
    let saved = vault.credential().unwrap_or_default();
    let address = match secrets::variable(&variable) {
        Some(url) => api_address(&url).map_err(|_| ConnectError::BadVariable(variable))?,
        // A token does not lose the address that it was saved with.
        None => (saved.filter(|it| it.has_tokens(&tokens))).map_or(api.into(), |it| it.address),
    };
    Ok(Some(vault.draft(address, tokens)?))
}

/// The service is asked only about new tokens, so that its outage does not keep an agent from
/// starting. The same bot keeps its `since`, so that what was sent meanwhile is caught up on.
async fn recognise(
    service: Service,
    given: Credential,
    known: Option<&KnownBot>,
) -> Result<Credential, ConnectError> {
    let known = known.filter(|known| known.address == given.address);
    let mut credential = match known {
        Some(known) if known.tokens_digest == tokens_digest(&given) => Credential {
            bot: known.bot.clone(),
            ..given
        },
        _ => identified(service, given).await?,
    };
    if let Some(known) = known.filter(|known| known.bot.id == credential.bot.id) {
        credential.since = known.since;
    }
    Ok(credential)
}

/// Tokens are long and random, so this gives none away.
fn tokens_digest(credential: &Credential) -> String {
    let tokens = Vec::from_iter(credential.tokens.iter().map(ExposeSecret::expose_secret));
    link_plugin::digest(tokens.join(" "))
}
