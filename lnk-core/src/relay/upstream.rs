//! Calling the provider, with the real key.

use std::time::Duration;

use bytes::Bytes;
use hyper::StatusCode;
use hyper::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use link_plugin::manifest::Dialect;
use secrecy::ExposeSecret;

use super::api::{self, Api};
use crate::keys::Credential;
use crate::local::Server;
use crate::model::Provider;
use crate::report::Report;
use crate::text::excerpt;

/// The waits before each further try at a provider that is busy or down.
const RETRIES: [Duration; 2] = [Duration::from_millis(500), Duration::from_millis(1500)];
/// A provider that asks for a longer wait than this is reported instead.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const MAX_ERROR_BYTES: usize = 64 << 10;
/// The headers that a harness may choose. No other can steer a call to another account.
const PASSED_HEADERS: [&str; 4] = [
    "accept",
    "anthropic-beta",
    "anthropic-version",
    "user-agent",
];
/// How providers and local servers say that a conversation has outgrown the window.
const OVERFLOW: [&str; 7] = [
    "prompt is too long",
    "context length",
    "context_length",
    "context window",
    "context limit",
    "context size",
    "too many tokens",
];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("cannot set up HTTPS")]
#[diagnostic(help("install your system's CA certificates, and check the proxy variables"))]
pub struct ClientError(#[from] reqwest::Error);

/// A call that brought no answer.
#[derive(Debug)]
pub struct Refusal {
    /// `None` when the provider was not reached, or broke off.
    pub status: Option<StatusCode>,
    pub reason: String,
    /// The provider may have worked on it, so it is charged, and not sent again.
    pub may_be_billed: bool,
    retry_after: Option<Duration>,
}

impl Refusal {
    pub fn broken(reason: String) -> Self {
        Self {
            status: None,
            reason,
            may_be_billed: true,
            retry_after: None,
        }
    }

    /// Whether the harness can mend it, by compacting the conversation.
    pub fn is_overflow(&self) -> bool {
        let reason = self.reason.to_lowercase();
        self.status == Some(StatusCode::PAYLOAD_TOO_LARGE)
            || (self.status != Some(StatusCode::TOO_MANY_REQUESTS)
                && OVERFLOW.iter().any(|phrase| reason.contains(phrase)))
    }

    fn may_pass(&self) -> bool {
        let is_passing = |it: StatusCode| it.is_server_error() || matches!(it.as_u16(), 408 | 429);
        !self.may_be_billed && self.status.is_none_or(is_passing)
    }
}

/// Where a model runs.
#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    Hosted(Provider, Credential),
    Local(Server),
}

impl Source {
    pub fn dialect(&self) -> Dialect {
        match self {
            Self::Hosted(provider, _) => provider.profile().dialect,
            Self::Local(server) => server.dialect(),
        }
    }

    fn key(&self) -> Option<&str> {
        match self {
            Self::Hosted(_, credential) => Some(credential.key.expose_secret()),
            Self::Local(_) => None,
        }
    }
}

pub fn client() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        // A redirect would take the key to an address that it was not saved with.
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .read_timeout(Duration::from_secs(600))
}

/// The user's proxy is for the way out, not for a server on this machine.
pub fn client_for(url: &str) -> reqwest::ClientBuilder {
    if crate::http::is_loopback(url) {
        client().no_proxy()
    } else {
        client()
    }
}

pub struct Upstream {
    pub source: Source,
    client: reqwest::Client,
}

impl Upstream {
    pub fn new(source: Source) -> Result<Self, ClientError> {
        let client = match &source {
            Source::Hosted(_, credential) => client_for(&credential.url),
            _ => client().no_proxy(),
        };
        let client = client.build()?;
        Ok(Self { source, client })
    }

    /// Makes a free request that only a good key may make.
    pub async fn check_key(&self, endpoint: &str) -> Result<(), Report> {
        let request = self.client.get(self.url(endpoint));
        let request = request
            .header("anthropic-version", "2023-06-01")
            .timeout(Duration::from_secs(30));
        self.send(request)
            .await
            .map(drop)
            .map_err(|refusal| self.report(&refusal))
    }

    /// Posts `body`, trying again briefly while the provider is busy or down.
    pub async fn post(
        &self,
        endpoint: &str,
        headers: &HeaderMap,
        body: Bytes,
    ) -> Result<reqwest::Response, Refusal> {
        let mut waits = RETRIES.into_iter();
        loop {
            let mut request = self
                .client
                .post(self.url(endpoint))
                .header(CONTENT_TYPE, "application/json");
            for (name, value) in headers
                .iter()
                .filter(|(name, _)| PASSED_HEADERS.contains(&name.as_str()))
            {
                request = request.header(name, value);
            }
            let refusal = match self.send(request.body(body.clone())).await {
                Err(refusal) if refusal.may_pass() && !refusal.is_overflow() => refusal,
                outcome => return outcome,
            };
            match waits.next().map(|wait| refusal.retry_after.unwrap_or(wait)) {
                Some(wait) if wait <= LONGEST_WAIT => tokio::time::sleep(wait).await,
                _ => return Err(refusal),
            }
        }
    }

    /// The provider's words, fit to keep: some quote the key that they refuse.
    pub fn clean(&self, reason: &str) -> String {
        match self.source.key() {
            Some(key) => excerpt(&reason.replace(key, "[key]"), 600),
            None => excerpt(reason, 600),
        }
    }

    pub fn report(&self, refusal: &Refusal) -> Report {
        let (title, key_variable) = match &self.source {
            Source::Hosted(provider, _) => {
                let profile = provider.profile();
                (profile.title.into(), Some(profile.key_variable))
            }
            Source::Local(server) => (server.to_string(), None),
        };
        let reason = &refusal.reason;
        let Some(status) = refusal.status else {
            return Report::new(format!("no answer from {title}: {reason}"))
                .hint("send the message again in a moment");
        };
        let report = Report::new(format!("{title} answered {}: {reason}", status.as_u16()));
        match (status.as_u16(), key_variable) {
            (401 | 403, Some(variable)) => report.hint(format!(
                "set {variable} to a working key and run `lnk agent start`"
            )),
            (404, _) => report.hint("choose another model with `lnk agent start --model MODEL`"),
            _ if refusal.may_pass() => report.hint("send the message again in a moment"),
            _ => report,
        }
    }

    fn url(&self, endpoint: &str) -> String {
        match &self.source {
            Source::Hosted(_, credential) => format!("{}{endpoint}", credential.url),
            Source::Local(server) => {
                format!("{}{}{endpoint}", server.address, self.api().api_path())
            }
        }
    }

    pub fn api(&self) -> &'static (dyn Api + 'static) {
        api::of(self.source.dialect())
    }

    async fn send(&self, request: reqwest::RequestBuilder) -> Result<reqwest::Response, Refusal> {
        let request = match self.source.key() {
            Some(key) => self.api().authorize(request, key),
            None => request,
        };
        let sent = request.send().await;
        let mut response = sent.map_err(|error| Refusal {
            may_be_billed: !error.is_connect(),
            ..Refusal::broken(self.clean(&link_plugin::describe(&error)))
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let seconds = response
            .headers()
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        let mut body = Vec::new();
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        let stated = serde_json::from_slice(&body)
            .ok()
            .and_then(|reply| api::error_in(&reply));
        let reason = self.clean(&stated.unwrap_or_else(|| String::from_utf8_lossy(&body).into()));
        Err(Refusal {
            status: Some(status),
            reason: if reason.is_empty() {
                status.canonical_reason().unwrap_or_default().into()
            } else {
                reason
            },
            may_be_billed: false,
            retry_after: seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
        })
    }
}
