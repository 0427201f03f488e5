//! The keys of search services. Like a provider's, each is kept with its address.

use lnk_agent::config::{Config, SearchService};
use lnk_agent::keys::{Credential, is_token};
use lnk_agent::secrets::{self, SecretStore};
use lnk_agent::ui::Ui;
use lnk_agent::{Agent, BaseUrl, Layout};
use secrecy::ExposeSecret;

use super::error::SearchError;

pub(super) struct Account {
    /// As in `web.search`.
    name: &'static str,
    key_variable: &'static str,
    key_page: &'static str,
    url_variable: &'static str,
    url: &'static str,
}

pub(super) const BRAVE: Account = Account {
    name: "brave",
    key_variable: "BRAVE_API_KEY",
    key_page: "https://brave.com/search/api",
    url_variable: "BRAVE_BASE_URL",
    url: "https://api.search.brave.com",
};
pub(super) const TAVILY: Account = Account {
    name: "tavily",
    key_variable: "TAVILY_API_KEY",
    key_page: "https://app.tavily.com",
    url_variable: "TAVILY_BASE_URL",
    url: "https://api.tavily.com",
};

/// If the service in `config` needs a key, saves the one in the environment, or else keeps the
/// agent's, or else asks for one.
pub async fn save_key(
    layout: &Layout,
    agent: &Agent,
    config: &Config,
    ui: &dyn Ui,
) -> Result<(), SearchError> {
    let account = match config.web.search {
        Some(SearchService::Brave) => &BRAVE,
        Some(SearchService::Tavily) => &TAVILY,
        _ => return Ok(()),
    };
    let key = match secrets::from_env(account.key_variable)? {
        Some(key) => key.into(),
        None => match saved(layout, agent, account) {
            Err(SearchError::NoKey { .. }) if ui.can_ask() => {
                ui.secret(&format!("API key from {}", account.key_page))
                    .await?
            }
            kept => return kept.map(drop),
        },
    };
    let key = key.expose_secret().trim();
    if !is_token(key) {
        return Err(SearchError::MalformedKey(account.name));
    }
    let url = secrets::variable(account.url_variable);
    let url = BaseUrl::parse(url.as_deref().unwrap_or(account.url))
        .ok_or(SearchError::BadAddress(account.url_variable))?;
    let credential = Credential::at(url.as_str().into(), key);
    Ok(store(layout, agent)?.write(account.name, &credential)?)
}

pub(super) fn saved(
    layout: &Layout,
    agent: &Agent,
    account: &Account,
) -> Result<Credential, SearchError> {
    let saved = store(layout, agent)?.read(account.name)?;
    saved.ok_or(SearchError::NoKey {
        name: account.name,
        variable: account.key_variable,
        page: account.key_page,
    })
}

fn store(layout: &Layout, agent: &Agent) -> Result<SecretStore, SearchError> {
    Ok(SecretStore::of(layout, agent)?.section("search"))
}
