//! HTTP and WebSocket, as the services that have a web API use them.

use std::time::Duration;

use futures::{SinkExt, StreamExt};
use lnk_agent::text::excerpt;
use lnk_net::client::{USER_AGENT, client_for};
use reqwest::header::{self, CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Upgraded};
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use url::Url;

use crate::credential::Credential;
use crate::error::{ChatError, Fault, Result};
use crate::message::{File, MAX_DOWNLOAD_BYTES};
use crate::messenger::ServiceProfile;

const CALL_TIME: Duration = Duration::from_secs(40);
const TRANSFER_TIME: Duration = Duration::from_secs(300);
/// The bounds of a pause that a service asks for.
const PAUSE_SECONDS: (f64, f64) = (0.05, 86_400.0);

pub struct Web {
    profile: &'static ServiceProfile,
    client: Client,
    pub credential: Credential,
}

impl Web {
    pub fn new(profile: &'static ServiceProfile, credential: Credential) -> Result<Self> {
        // A WebSocket is an upgrade of HTTP/1.
        let client = client_for(&credential.address).http1_only();
        let client = client.user_agent(USER_AGENT).build();
        Ok(Self {
            profile,
            client: client.map_err(|error| Fault::fatal(link_plugin::describe(&error)))?,
            credential,
        })
    }

    pub fn bad_token(&self) -> Fault {
        Fault::Fatal(ChatError::BadToken(self.profile.service, self.profile.title).into())
    }

    /// The token of that place in the service's profile.
    pub fn token(&self, index: usize) -> &str {
        self.credential
            .tokens
            .get(index)
            .map_or("", ExposeSecret::expose_secret)
    }

    /// A request to a path of the API.
    pub fn to(&self, method: Method, path: &str) -> RequestBuilder {
        self.elsewhere(method, &format!("{}/{path}", self.credential.address))
    }

    /// A request to an address that the service has named.
    pub fn elsewhere(&self, method: Method, url: &str) -> RequestBuilder {
        self.client.request(method, url).timeout(CALL_TIME)
    }

    /// Whether the token may go to `url`, which a message has named: only to where it was saved
    /// for or, if that is the service's own API, within the service's `domain`.
    pub fn trusts(&self, url: &str, domain: &str) -> bool {
        self.is_near(url, domain, |url, api| url.origin() == api.origin())
    }

    /// The same for a socket that the API itself has named, which may be on another port.
    pub fn trusts_socket(&self, url: &str, domain: &str) -> bool {
        self.is_near(&as_http(url), domain, |url, api| {
            (url.scheme(), url.host()) == (api.scheme(), api.host())
        })
    }

    fn is_near(&self, url: &str, domain: &str, is_same: fn(&Url, &Url) -> bool) -> bool {
        let (Ok(url), Ok(api)) = (Url::parse(url), Url::parse(&self.credential.address)) else {
            return false;
        };
        let is_official = self.profile.api == Some(&self.credential.address);
        let in_domain = url
            .domain()
            .and_then(|host| host.strip_suffix(domain))
            .is_some_and(|rest| rest.ends_with('.'));
        is_same(&url, &api) || (is_official && url.scheme() == "https" && in_domain)
    }

    /// The status and the JSON of an answer that is neither an outage nor a rate limit.
    pub async fn call(&self, request: RequestBuilder) -> Result<(StatusCode, Value)> {
        let response = self.send(request).await?;
        let status = response.status();
        let asked = response
            .headers()
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        let body: Value = serde_json::from_slice(&self.body(response).await?).unwrap_or_default();
        if status == StatusCode::TOO_MANY_REQUESTS {
            let exact = body["retry_after"]
                .as_f64()
                .or(body["parameters"]["retry_after"].as_f64());
            let seconds = exact
                .or(asked.map(|seconds: u32| seconds.into()))
                .unwrap_or(5.0);
            return Err(Fault::RateLimit(Duration::from_secs_f64(
                seconds.clamp(PAUSE_SECONDS.0, PAUSE_SECONDS.1),
            )));
        }
        // A refusal that is not in the API's words comes from something on the way to it.
        let is_refusal = status.is_client_error()
            && (body.is_object() || status == StatusCode::PAYLOAD_TOO_LARGE);
        if status.is_success() || is_refusal {
            Ok((status, body))
        } else {
            Err(Fault::passing(self.answered(&status.to_string())))
        }
    }

    pub async fn download(&self, request: RequestBuilder) -> Result<Vec<u8>> {
        self.contents(self.transfer(request).await?).await
    }

    /// Begins a download or an upload. It follows no redirect.
    pub async fn transfer(&self, request: RequestBuilder) -> Result<Response> {
        self.send(request.timeout(TRANSFER_TIME)).await
    }

    pub async fn contents(&self, response: Response) -> Result<Vec<u8>> {
        match response.status() {
            status if status.is_success() => self.body(response).await,
            status if status.is_server_error() => {
                Err(Fault::passing(self.answered(&status.to_string())))
            }
            status => Err(Fault::rejected(self.answered(&status.to_string()))),
        }
    }

    /// Through the same client as any request, so that proxies and certificates hold for it too.
    pub async fn socket(&self, url: &str) -> Result<Socket> {
        let request = self
            .client
            .get(as_http(url))
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, generate_key());
        let response = timeout(CALL_TIME, self.send(request))
            .await
            .map_err(|_| went_silent())??;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(Fault::passing(
                self.answered(&response.status().to_string()),
            ));
        }
        let stream = response
            .upgrade()
            .await
            .map_err(|error| self.unreachable(error))?;
        Ok(Socket(
            WebSocketStream::from_raw_socket(stream, Role::Client, None).await,
        ))
    }

    /// The service's own words, which may quote the request.
    pub fn answered(&self, words: &str) -> String {
        let words = self
            .credential
            .tokens
            .iter()
            .fold(words.to_owned(), |words, token| {
                words.replace(token.expose_secret(), "[secret]")
            });
        format!("{} answered: {}", self.profile.title, excerpt(&words, 300))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        request
            .send()
            .await
            .map_err(|error| self.unreachable(error))
    }

    async fn body(&self, mut response: Response) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| self.unreachable(error))?
        {
            if bytes.len() + chunk.len() > MAX_DOWNLOAD_BYTES {
                return Err(Fault::too_large());
            }
            bytes.extend(chunk);
        }
        Ok(bytes)
    }

    fn unreachable(&self, error: reqwest::Error) -> Fault {
        // An address may hold a token.
        let cause = link_plugin::describe(&error.without_url());
        Fault::passing(format!("cannot reach {}: {cause}", self.profile.title))
    }
}

/// Gives a request a form of `fields` and one file.
pub fn with_file(
    request: RequestBuilder,
    fields: &[(&str, String)],
    field: &str,
    file: &File,
) -> RequestBuilder {
    let boundary = hex::encode(rand::random::<[u8; 16]>());
    let head =
        |name: &str| format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"");
    let mut body: String = fields
        .iter()
        .map(|(name, value)| format!("{}\r\n\r\n{value}\r\n", head(name)))
        .collect();
    body += &format!(
        "{}; filename=\"{}\"\r\nContent-Type: {}\r\n\r\n",
        head(field),
        file.name,
        file.media_type()
    );
    let body = [
        body.as_bytes(),
        &file.bytes,
        format!("\r\n--{boundary}--\r\n").as_bytes(),
    ]
    .concat();
    request
        .header(
            CONTENT_TYPE,
            format!("multipart/form-data; boundary={boundary}"),
        )
        .timeout(TRANSFER_TIME)
        .body(body)
}

pub fn went_silent() -> Fault {
    Fault::passing("the connection went silent")
}

fn as_http(url: &str) -> String {
    url.strip_prefix("ws")
        .map_or_else(|| url.into(), |rest| format!("http{rest}"))
}

pub struct Socket(WebSocketStream<Upgraded>);

pub enum Frame {
    Json(Value),
    /// Only shows that the other end is there.
    Other,
    Closed(Option<u16>),
}

impl Socket {
    pub async fn next(&mut self) -> Frame {
        match self.0.next().await {
            Some(Ok(Message::Text(text))) => {
                serde_json::from_str(&text).map_or(Frame::Other, Frame::Json)
            }
            Some(Ok(Message::Close(frame))) => Frame::Closed(frame.map(|frame| frame.code.into())),
            Some(Ok(_)) => Frame::Other,
            Some(Err(_)) | None => Frame::Closed(None),
        }
    }

    pub async fn send(&mut self, value: Value) {
        self.write(Message::text(value.to_string())).await;
    }

    pub async fn ping(&mut self) {
        self.write(Message::Ping(Vec::new().into())).await;
    }

    /// If the socket has failed, the next read says so, and with the reason that was given.
    async fn write(&mut self, message: Message) {
        timeout(CALL_TIME, self.0.send(message)).await.ok();
    }
}
