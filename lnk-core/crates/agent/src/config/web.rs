//! The `[web]` table.

use serde::{Deserialize, Serialize};

use crate::BaseUrl;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table, with keys such as web.search"
)]
pub struct Web {
    /// `None` is the provider's search, for as long as the agent may reach any public host.
    pub search: Option<SearchService>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum SearchService {
    None,
    Provider,
    Brave,
    Tavily,
    /// A SearXNG server's address, without a closing slash.
    #[serde(untagged)]
    Searxng(String),
}

impl TryFrom<String> for SearchService {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Ok(
            match (text.to_lowercase().as_str(), BaseUrl::parse(&text)) {
                ("none", _) => Self::None,
                ("provider", _) => Self::Provider,
                ("brave", _) => Self::Brave,
                ("tavily", _) => Self::Tavily,
                (_, Some(address)) => Self::Searxng(address.as_str().into()),
                (_, None) => {
                    return Err(
                        "a search service is \"provider\", \"brave\", \"tavily\", \"none\", or \
                    the http or https address of a SearXNG server without a query or a password"
                            .into(),
                    );
                }
            },
        )
    }
}
