//! Calling the provider, with the real key.

use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::StatusCode;
use hyper::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use link_plugin::manifest::Dialect;
use lnk_agent::text::excerpt;
use lnk_agent::{Code, Report};
use lnk_net::client::{ClientError, client, client_for, read_body};
use serde_json::Value;

use super::JSON;
use super::api::{self, Api, ApiError};
use super::intake::MAX_BODY_BYTES;
use super::refusal::{Kind, Refusal, Verbatim};
use crate::hosted::{Authorizer, Hosted, SignError};
use crate::local::Server;

/// Anthropic works on a request for up to an hour. A turn has its own, shorter limit.
const LONGEST_SILENCE: Duration = Duration::from_secs(65 * 60);
const MAX_ERROR_BYTES: usize = 64 << 10;
/// How long the rest of an error is waited for.
const ERROR_TIME: Duration = Duration::from_secs(5);
/// The headers that a harness may choose. No other can steer a call to another account.
const PASSED_HEADERS: [&str; 4] = [
    "accept",
    "anthropic-beta",
    "anthropic-version",
    "user-agent",
];

/// Where a model runs.
#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    Hosted(Hosted),
    Local(Server),
}

impl Source {
    pub fn dialect(&self) -> Dialect {
        match self {
            Self::Hosted(hosted) => hosted.dialect(),
            Self::Local(server) => server.dialect(),
        }
    }

    pub fn title(&self) -> String {
        match self {
            Self::Hosted(hosted) => hosted.profile.title.clone(),
            Self::Local(server) => server.to_string(),
        }
    }

    /// Whether it stops writing, and billing, when the caller of a stream hangs up.
    pub(super) fn stops_at_hang_up(&self) -> bool {
        match self {
            Self::Hosted(hosted) => hosted.quirks().stops_at_hang_up,
            Self::Local(_) => true,
        }
    }
}

pub struct Upstream {
    pub source: Source,
    client: reqwest::Client,
    authorizer: Authorizer,
}

/// A call of Link's own that brought no answer.
pub(crate) struct FetchError {
    pub report: Report,
    pub may_be_billed: bool,
}

impl Upstream {
    pub fn new(source: Source) -> Result<Self, ClientError> {
        let client = match &source {
            Source::Hosted(hosted) => client_for(&hosted.credential.url),
            Source::Local(_) => client().no_proxy(),
        };
        let client = client
            .read_timeout(LONGEST_SILENCE)
            .build()
            .map_err(ClientError::from)?;
        Ok(Self {
            source,
            client,
            authorizer: Authorizer::default(),
        })
    }

    pub(super) async fn post(
        &self,
        endpoint: &str,
        headers: &HeaderMap,
        body: &mut Value,
    ) -> Result<reqwest::Response, Refusal> {
        if let Source::Hosted(hosted) = &self.source {
            hosted.conform(endpoint, body);
        }
        let url = self.url(endpoint, self.api().is_streamed(body));
        let mut request = self.client.post(url);
        for (name, value) in headers {
            if PASSED_HEADERS.contains(&name.as_str()) {
                request = request.header(name, value);
            }
        }
        self.send(request.header(CONTENT_TYPE, JSON).body(body.to_string()))
            .await
    }

    /// Sends a request of Link's own as it is, and returns the whole reply.
    pub(crate) async fn fetch(
        &self,
        endpoint: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<Bytes, FetchError> {
        let request = self.client.post(self.url(endpoint, false));
        let reply = async {
            let sent = self.send(request.header(CONTENT_TYPE, content_type).body(body));
            let body = read_body(sent.await?, MAX_BODY_BYTES as usize).await;
            body.map_err(|error| Refusal::new(Kind::Interrupted, link_plugin::describe(&*error)))
        };
        reply.await.map_err(|refusal| FetchError {
            report: self.report(&refusal),
            may_be_billed: refusal.kind == Kind::Interrupted,
        })
    }

    /// The provider's words without the key, which some quote when they refuse it.
    pub(super) fn mask(&self, text: &str) -> String {
        match &self.source {
            Source::Hosted(hosted) => hosted.credential.mask(text),
            Source::Local(server) => server.mask(text),
        }
    }

    /// What the user is told of a refusal.
    pub(super) fn report(&self, refusal: &Refusal) -> Report {
        let title = self.source.title();
        let reason = excerpt(&self.mask(&refusal.reason), 600);
        let status = refusal.status.map(|status| status.as_u16());
        let report = Report::new(match status {
            Some(status) => format!("{title} answered {status}: {reason}"),
            None => format!("no answer from {title}: {reason}"),
        })
        .with_code(match (refusal.kind, status) {
            (Kind::Permanent, Some(401..=403)) => Code::Denied,
            (Kind::Permanent, Some(404)) => Code::NotFound,
            (Kind::Permanent | Kind::Request, _) => Code::Failed,
            (Kind::Busy | Kind::Unreachable | Kind::Interrupted, _) => Code::Unavailable,
        });
        match (refusal.kind, status, &self.source) {
            (Kind::Permanent, Some(401 | 403), Source::Hosted(hosted)) => report.hint(format!(
                "set {} to a working key and run `lnk agent start`",
                hosted.key_variable()
            )),
            (Kind::Permanent, ..) if refusal.lacks_workspace() => {
                report.hint("set ANTHROPIC_WORKSPACE_ID and run `lnk agent start`")
            }
            (Kind::Permanent, Some(404), _) => report.hint(
                "the model or the address is wrong: choose another model with `lnk agent start --model MODEL`, which also checks the address",
            ),
            (Kind::Permanent | Kind::Request, ..) => report,
            _ => match refusal.retry_after.map(|wait| wait.as_secs().div_ceil(60)) {
                Some(minutes @ 2..) => {
                    report.hint(format!("send the message again in {minutes} minutes"))
                }
                _ => report.hint("send the message again in a moment"),
            },
        }
    }

    fn url(&self, endpoint: &str, is_streamed: bool) -> String {
        match &self.source {
            Source::Hosted(hosted) => hosted.url(endpoint, is_streamed),
            Source::Local(server) => {
                format!("{}{}{endpoint}", server.address, self.api().api_path())
            }
        }
    }

    pub(super) fn api(&self) -> &'static (dyn Api + 'static) {
        api::of(self.source.dialect())
    }

    async fn authorized(
        &self,
        request: reqwest::RequestBuilder,
    ) -> Result<reqwest::Request, Refusal> {
        let unbuilt = |error| Refusal::new(Kind::Unreachable, link_plugin::describe(&error));
        let mut request = request.build().map_err(unbuilt)?;
        match &self.source {
            Source::Local(server) => request.headers_mut().extend(server.headers()),
            Source::Hosted(hosted) => match self.authorizer.authorize(hosted, &mut request).await {
                Ok(()) => {}
                Err(SignError::Refused(why)) => return Err(Refusal::new(Kind::Permanent, why)),
                Err(SignError::Unreachable(why)) => {
                    return Err(Refusal::new(Kind::Unreachable, why));
                }
            },
        }
        Ok(request)
    }

    async fn send(&self, request: reqwest::RequestBuilder) -> Result<reqwest::Response, Refusal> {
        let request = self.authorized(request).await?;
        let began = Instant::now();
        let mut response = self.client.execute(request).await.map_err(|error| {
            let kind = if error.is_connect() || error.is_builder() {
                Kind::Unreachable
            } else {
                Kind::Interrupted
            };
            Refusal::new(kind, link_plugin::describe(&error))
        })?;
        let (status, took) = (response.status(), began.elapsed());
        if status.is_success() {
            return Ok(response);
        }
        let body = read_error(Vec::new(), &mut response).await;
        let json = serde_json::from_str::<Value>(&body).ok();
        // Google puts its error in a list.
        let error = json.as_ref().map(|json| json.get(0).unwrap_or(json));
        let error = error.and_then(ApiError::find);
        let mut error = error.unwrap_or_else(|| ApiError {
            message: body.clone(),
            ..ApiError::default()
        });
        if error.message.trim().is_empty() {
            error.message = status.canonical_reason().unwrap_or_default().into();
        }
        let mut refusal =
            Refusal::stated(error, Some(status), retry_after(response.headers()), took);
        if matches!(&self.source, Source::Hosted(it) if it.profile.quirks.is_account_error(&body)) {
            refusal.kind = Kind::Permanent;
        }
        refusal.verbatim = Some(Verbatim {
            // A harness would take any other for a fault of the key, the model or the server.
            status: match status {
                StatusCode::PAYLOAD_TOO_LARGE | StatusCode::UNPROCESSABLE_ENTITY => status,
                _ => StatusCode::BAD_REQUEST,
            },
            content_type: if json.is_some() { JSON } else { "text/plain" },
            body,
        });
        Err(refusal)
    }
}

/// The text of an error, of which `start` has been read.
pub async fn read_error(mut start: Vec<u8>, response: &mut reqwest::Response) -> String {
    let limit = start.len() + MAX_ERROR_BYTES;
    let reading = async {
        while start.len() < limit
            && let Ok(Some(chunk)) = response.chunk().await
        {
            start.extend_from_slice(&chunk);
        }
    };
    tokio::time::timeout(ERROR_TIME, reading).await.ok();
    String::from_utf8_lossy(&start).into()
}

/// The wait that a provider asks for: in milliseconds, in seconds, or until a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let milliseconds = header("retry-after-ms").and_then(|text| text.parse().ok());
    milliseconds.map(Duration::from_millis).or_else(|| {
        let text = header(RETRY_AFTER.as_str())?;
        match text.parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => {
                let date = DateTimeParser::new().parse_timestamp(text).ok()?;
                date.duration_since(Timestamp::now()).try_into().ok()
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use lnk_agent::keys::Credential;
    use lnk_agent::model::Providers;
    use serde_json::json;

    use super::*;

    /// That limit is what holds a call to the budget.
    #[test]
    fn no_providers_quirks_lose_the_limit_of_an_answer() {
        for profile in Providers::built_in() {
            let hosted = Hosted {
                profile: profile.clone(),
                credential: Credential::at(String::new(), "key"),
                id: "x".into(),
            };
            let api = api::of(hosted.dialect());
            for key in api.output_keys() {
                let mut request = json!({*key: 7});
                hosted.conform(api.endpoints()[0], &mut request);
                assert_eq!(api.output_limit(&request), Some(7), "{}", profile.name);
            }
        }
    }
}
