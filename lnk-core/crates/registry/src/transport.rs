//! Single requests to a registry, and to the servers that it names for tokens and blobs.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use lnk_agent::text::excerpt;
use lnk_net::client::{ClientError, USER_AGENT, client_for, read_body};
use lnk_net::sign_in::may_lead_to;
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;
use url::{Origin, Url};

use crate::error::RegistryError;

/// The longest token or error.
const MAX_JSON_BYTES: usize = 128 << 10;
const CHECK_TIME: Duration = Duration::from_secs(10);

pub struct Transport {
    /// The repository's part of the API.
    pub base: Url,
    clients: HashMap<Origin, Client>,
}

impl Transport {
    /// Only a registry on this machine is ever reached without TLS.
    pub async fn to(url: &Url) -> Result<Self, RegistryError> {
        let mut transport = Self {
            base: url.clone(),
            clients: HashMap::new(),
        };
        let mut plain = url.clone();
        if lnk_net::http::is_loopback(url.as_str()) && plain.set_scheme("http").is_ok() {
            let check = transport.request(Method::GET, &join(&plain, "/v2/")?)?;
            // A server that wants TLS hangs up, or answers 400.
            let answer = check.timeout(CHECK_TIME).send().await;
            if answer.is_ok_and(|it| it.status() != StatusCode::BAD_REQUEST) {
                transport.base = plain;
            }
        }
        Ok(transport)
    }

    /// Fails if the registry may not send Link to `url`.
    pub fn request(&mut self, method: Method, url: &Url) -> Result<RequestBuilder, RegistryError> {
        if !may_lead_to(&self.base, url) {
            return Err(RegistryError::Unsafe(url.origin().ascii_serialization()));
        }
        let client = match self.clients.entry(url.origin()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                // A digest is of the bytes as they are stored.
                let client = client_for(url.as_str()).user_agent(USER_AGENT).no_gzip();
                new.insert(client.build().map_err(ClientError::from)?)
            }
        };
        Ok(client.request(method, url.clone()))
    }
}

pub async fn send(request: RequestBuilder) -> Result<Response, RegistryError> {
    request.send().await.map_err(unreachable)
}

/// Names only the host, since the rest of a blob's address may be a signature.
pub fn unreachable(error: reqwest::Error) -> RegistryError {
    let host = error.url().map_or("the registry", Url::authority);
    RegistryError::Unreachable(host.into(), error.without_url())
}

pub fn join(base: &Url, address: &str) -> Result<Url, RegistryError> {
    let url = base.join(address);
    url.or(Err(RegistryError::BadAnswer("holds an invalid address")))
}

pub fn header(response: &Response, name: impl reqwest::header::AsHeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// `Null` if the body is anything else.
pub async fn json(response: Response) -> Value {
    let body = read_body(response, MAX_JSON_BYTES).await;
    serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_default()
}

/// The response if it tells of success, and otherwise what the registry says went wrong.
pub async fn successful(response: Response) -> Result<Response, RegistryError> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let said = match json(response).await["errors"][0]["message"].as_str() {
        Some(message) => format!("{status}, {}", excerpt(message, 200)),
        None => status.to_string(),
    };
    if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
        return Err(RegistryError::Unavailable(said));
    }
    Err(RegistryError::Refused(said))
}

pub fn is_denial(response: &Response) -> bool {
    [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&response.status())
}
