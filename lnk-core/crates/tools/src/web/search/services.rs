//! The search services that `web.search` can name.

use std::time::Duration;

use axum::BoxError;
use lnk_agent::keys::{Credential, sensitive};
use lnk_agent::text::{excerpt, printable};
use lnk_net::client::{USER_AGENT, client_for, read_body};
use reqwest::header::ACCEPT;
use reqwest::{RequestBuilder, StatusCode};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use url::Url;

use super::error::SearchError;
use super::found::{Found, MAX_RESULTS, items};
use crate::JSON;

const SEARCH_TIME: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 4 << 20;

pub enum Service {
    Brave(Credential),
    Tavily(Credential),
    /// With its address.
    Searxng(String),
}

impl Service {
    pub async fn search(&self, query: &str) -> Result<Found, SearchError> {
        let service = self.title();
        let answer = self.ask(query).await;
        let (status, body) = answer.map_err(|error| SearchError::Unreachable(service, error))?;
        if !status.is_success() {
            return Err(SearchError::Refused {
                service,
                status,
                said: excerpt(&printable(&body), 300),
                remedy: self.remedy(status),
            });
        }
        let answer = serde_json::from_str::<Value>(&body);
        let answer = answer.map_err(|_| SearchError::Malformed(service))?;
        let mut found = Found::default();
        match self {
            Self::Brave(_) => found.add(items(&answer["web"]["results"]), "description"),
            Self::Tavily(_) | Self::Searxng(_) => found.add(items(&answer["results"]), "content"),
        }
        // SearXNG answers 200 even when every engine behind it has refused.
        if items(&answer["results"]).is_empty()
            && !items(&answer["unresponsive_engines"]).is_empty()
        {
            return Err(SearchError::Refused {
                service,
                status,
                said: excerpt(
                    &printable(&format!(
                        "its engines failed: {}",
                        answer["unresponsive_engines"]
                    )),
                    300,
                ),
                remedy: self.remedy(status),
            });
        }
        Ok(found)
    }

    fn title(&self) -> &'static str {
        match self {
            Self::Brave(_) => "Brave",
            Self::Tavily(_) => "Tavily",
            Self::Searxng(_) => "SearXNG",
        }
    }

    /// The answer is without the key, which a service may quote when it refuses it.
    async fn ask(&self, query: &str) -> Result<(StatusCode, String), BoxError> {
        let request = self.request(query)?.header(ACCEPT, JSON);
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        let status = response.status();
        let body = read_body(response, MAX_ANSWER_BYTES).await?;
        let body = String::from_utf8_lossy(&body);
        let masked = match self {
            Self::Brave(it) | Self::Tavily(it) => body.replace(it.key.expose_secret(), "[key]"),
            Self::Searxng(_) => body.into(),
        };
        Ok((status, masked))
    }

    fn request(&self, query: &str) -> Result<RequestBuilder, BoxError> {
        let base = match self {
            Self::Brave(credential) | Self::Tavily(credential) => &credential.url,
            Self::Searxng(address) => address.trim_end_matches("/search"),
        };
        let client = client_for(base).user_agent(USER_AGENT).timeout(SEARCH_TIME);
        let client = client.build()?;
        Ok(match self {
            Self::Brave(Credential { key, .. }) => {
                let count = MAX_RESULTS.to_string();
                let query = [
                    ("q", query),
                    ("count", &count),
                    ("text_decorations", "false"),
                ];
                let url = Url::parse_with_params(&format!("{base}/res/v1/web/search"), query)?;
                let proof = ("x-subscription-token", key.expose_secret().into());
                client.get(url).headers(sensitive([proof]))
            }
            Self::Tavily(Credential { key, .. }) => client
                .post(format!("{base}/search"))
                .bearer_auth(key.expose_secret())
                .json(&json!({"query": query, "max_results": MAX_RESULTS})),
            Self::Searxng(_) => {
                let query = [("q", query), ("format", "json")];
                client.get(Url::parse_with_params(&format!("{base}/search"), query)?)
            }
        })
    }

    fn remedy(&self, status: StatusCode) -> &'static str {
        match (self, status.as_u16()) {
            (Self::Searxng(_), 403) => "the server must list `json` under `search.formats`",
            (Self::Searxng(_), 300..=404) => "the owner can check the address in `web.search`",
            // Brave refuses a key with 422.
            (Self::Brave(_) | Self::Tavily(_), 401 | 403 | 422) => {
                "if the key is wrong, the owner can set its variable and set `web.search` again"
            }
            _ => "try again later",
        }
    }
}
