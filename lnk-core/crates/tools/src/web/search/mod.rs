//! `link web search`: which service answers, and how each is asked.

mod error;
mod found;
mod key;
pub mod provider;
mod services;

use lnk_agent::config::{Config, Network, SearchService};
use lnk_agent::{Agent, Layout};

pub use self::error::SearchError;
pub use self::found::Found;
pub use self::key::save_key;
pub use self::services::Service;

/// The least that any of the services takes.
const MAX_QUERY_CHARS: usize = 400;

/// Who answers a search.
pub enum Searcher {
    /// The provider of the agent's model. The caller makes that call, since it is metered.
    Provider,
    Service(Service),
}

impl Searcher {
    /// Fails unless the settings allow this search.
    pub fn choose(
        layout: &Layout,
        agent: &Agent,
        config: &Config,
        query: &str,
    ) -> Result<Self, SearchError> {
        if query.trim().is_empty() || query.chars().count() > MAX_QUERY_CHARS {
            return Err(SearchError::QueryLength(MAX_QUERY_CHARS));
        }
        let saved = |account| key::saved(layout, agent, account);
        let service = match (config.network, &config.web.search) {
            (Network::None, _) => return Err(SearchError::NoNetwork),
            (_, Some(SearchService::None)) => return Err(SearchError::Off),
            // A provider may fetch any page for its answer, past the list of hosts.
            (Network::Ask, None) => return Err(SearchError::NotChosen),
            (_, None | Some(SearchService::Provider)) => return Ok(Self::Provider),
            (_, Some(SearchService::Brave)) => Service::Brave(saved(&key::BRAVE)?),
            (_, Some(SearchService::Tavily)) => Service::Tavily(saved(&key::TAVILY)?),
            (_, Some(SearchService::Searxng(address))) => Service::Searxng(address.clone()),
        };
        Ok(Self::Service(service))
    }
}
