//! Providers' keys, and which one an agent uses. Each is kept with its address, and goes to no other.

mod credential;
mod environment;
mod error;

use std::sync::Arc;

use secrecy::ExposeSecret;

pub use self::credential::{Credential, Signer, is_token, sensitive};
use self::environment::GivenKey;
pub use self::error::KeyError;
use crate::model::{Profile, Provider};
use crate::secrets::{SecretError, SecretStore};
use crate::{Agent, Layout};

/// How every JSON web token begins.
const WEB_TOKEN: &str = "eyJ";

/// Where a key comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyOrigin {
    /// The environment, or the terminal.
    Given,
    Own,
    /// The agent has none, and this one was saved last, for another agent.
    LastSaved,
}

/// A key that an agent is to use, once it has been saved.
pub struct ChosenKey {
    pub profile: Arc<Profile>,
    pub credential: Credential,
    pub origin: KeyOrigin,
}

/// One agent's keys. They change only by a command that the user gives for this agent.
pub struct Keys<'a> {
    layout: &'a Layout,
    agent: Option<&'a Agent>,
}

impl<'a> Keys<'a> {
    pub fn of(layout: &'a Layout, agent: &'a Agent) -> Self {
        let agent = Some(agent).filter(|agent| agent.exists());
        Self { layout, agent }
    }

    /// Only those that were saved last, which an agent takes if it has none.
    pub fn last_saved(layout: &'a Layout) -> Self {
        let agent = None;
        Self { layout, agent }
    }

    /// The key with which a running agent calls the provider.
    pub fn in_use(&self, profile: &Arc<Profile>) -> Result<Credential, KeyError> {
        // An added provider may have been given another address since, with its key.
        let usable = |key: &ChosenKey| key.origin == KeyOrigin::Own || profile.is_added;
        let saved = self.saved(profile)?.filter(usable);
        let saved = saved.ok_or_else(|| KeyError::Missing(Arc::clone(profile)))?;
        Ok(saved.credential)
    }

    /// The key in the environment, or else the agent's own, or else the one that was saved last.
    pub fn choose(&self, profile: &Arc<Profile>) -> Result<ChosenKey, KeyError> {
        let missing = match environment::key(profile)? {
            None => KeyError::Missing(Arc::clone(profile)),
            Some(given) => match (given.bearer, self.place(profile, given)) {
                // Such a token is usually set for another program.
                (true, Err(error @ KeyError::Subscription(_))) => error,
                (_, chosen) => return chosen,
            },
        };
        let mut saved = self.saved(profile)?.ok_or(missing)?;
        if environment::url(profile)?.is_some_and(|url| url != saved.credential.url) {
            let (profile, saved) = (saved.profile, saved.credential.url);
            return Err(KeyError::OtherAddress { profile, saved });
        }
        let before = saved.credential.clone();
        environment::add_account(profile, &mut saved.credential)?;
        if saved.credential != before {
            saved.origin = KeyOrigin::Given;
        }
        Ok(saved)
    }

    /// A key that the user has typed.
    pub fn given(&self, profile: &Arc<Profile>, key: &str) -> Result<ChosenKey, KeyError> {
        let given = GivenKey::plain(profile, profile.key_variable(), key)?;
        self.place(profile, given)
    }

    /// Makes a key the agent's own, whatever is saved later for others.
    pub fn save(&self, chosen: &ChosenKey) -> Result<(), SecretError> {
        if !chosen.profile.takes_key() {
            return Ok(());
        }
        let name = chosen.profile.name.secret_name();
        if chosen.origin == KeyOrigin::Given {
            SecretStore::last_saved_keys(self.layout).write(&name, &chosen.credential)?;
        }
        let own = self.own_store()?;
        own.map_or(Ok(()), |store| store.write(&name, &chosen.credential))
    }

    /// Removes the agent's key for the provider, and the one that was saved last.
    pub fn forget(&self, provider: &Provider) -> Result<(), SecretError> {
        let last = SecretStore::last_saved_keys(self.layout);
        let mut stores = self.own_store()?.into_iter().chain([last]);
        stores.try_for_each(|store| store.remove(&provider.secret_name()))
    }

    /// The agent's own key, or else the one that was saved last.
    pub fn saved(&self, profile: &Arc<Profile>) -> Result<Option<ChosenKey>, SecretError> {
        let chosen = |credential, origin| ChosenKey {
            profile: Arc::clone(profile),
            credential,
            origin,
        };
        if !profile.takes_key() {
            let keyless = Credential::at(profile.url.clone(), "");
            return Ok(Some(chosen(keyless, KeyOrigin::Own)));
        }
        let own = self.own_store()?.map(|store| (store, KeyOrigin::Own));
        let last = SecretStore::last_saved_keys(self.layout);
        for (store, origin) in own.into_iter().chain([(last, KeyOrigin::LastSaved)]) {
            let saved = store.read::<Credential>(&profile.name.secret_name())?;
            if let Some(saved) = saved.filter(|it| !profile.is_added || it.url == profile.url) {
                return Ok(Some(chosen(saved, origin)));
            }
        }
        Ok(None)
    }

    fn own_store(&self) -> Result<Option<SecretStore>, SecretError> {
        let store = self.agent.map(|agent| SecretStore::of(self.layout, agent));
        store.transpose()
    }

    /// Gives a key the address that the environment names, or else the one that it was saved with,
    /// or else the provider's own.
    fn place(&self, profile: &Arc<Profile>, given: GivenKey) -> Result<ChosenKey, KeyError> {
        let named = environment::url(profile)?;
        // A damaged file is replaced.
        let saved = self.saved(profile).ok().flatten();
        let is_agents = saved.as_ref().is_some_and(|it| it.origin == KeyOrigin::Own);
        let saved = saved.map(|it| it.credential);
        let is_known = saved.iter().any(|it| it.key.expose_secret() == given.key);
        let saved = saved.filter(|_| is_known || is_agents);
        let region = environment::region(profile)?.or_else(|| saved.as_ref()?.region.clone());
        let own = profile.own_url(region.as_deref());
        let gateway = saved.as_ref().and_then(|it| {
            let is_own = profile.own_url(it.region.as_deref()).as_ref() == Some(&it.url);
            (!is_own).then(|| it.url.clone())
        });

        let prefix = profile.quirks.subscription_prefix.as_ref();
        let address = named.as_ref().or(gateway.as_ref());
        // A gateway may well take a JSON web token, which is what ChatGPT's is.
        let is_for_gateway =
            given.key.starts_with(WEB_TOKEN) && address.is_some_and(|it| Some(it) != own.as_ref());
        if prefix.is_some_and(|it| given.key.starts_with(it)) && !is_for_gateway {
            return Err(KeyError::Subscription(Arc::clone(profile)));
        }
        let url = match (named, gateway, own) {
            // A gateway's next key must not go to the provider, nor the provider's to a gateway.
            (None, Some(saved), Some(own)) if !is_known => {
                return Err(KeyError::WhichAddress {
                    profile: Arc::clone(profile),
                    variable: given.variable,
                    saved,
                    own,
                });
            }
            (named, gateway, own) => named.or(gateway).or(own),
        };
        let url = url.ok_or_else(|| environment::incomplete(profile, &profile.url_variable()))?;
        let known = saved.filter(|it| is_known && it.url == url);
        let mut credential = Credential {
            bearer: given.bearer,
            signer: given.signer,
            region,
            ..known.unwrap_or_else(|| Credential::at(url, &given.key))
        };
        environment::add_account(profile, &mut credential)?;
        Ok(ChosenKey {
            profile: Arc::clone(profile),
            credential,
            origin: KeyOrigin::Given,
        })
    }
}
