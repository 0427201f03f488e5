//! Requests to a tool's server. They carry its secrets, so none goes to another origin.

use std::io;
use std::sync::Arc;

use axum::body::Bytes;
use axum::http::header::{AUTHORIZATION, HeaderMap, LOCATION};
use axum::http::{Method, StatusCode};
use futures::{Stream, TryStreamExt};
use lnk_net::client::{ClientError, client_for};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;
use url::{Position, Url};

use crate::error::ToolError;
use crate::oauth::{OAuthError, Tokens};
use crate::{MAX_MESSAGE_BYTES, Secrets};

const MAX_REDIRECTS: usize = 5;

#[derive(Clone)]
pub struct Origin {
    /// The address that the tool was added with.
    pub url: Url,
    pub secrets: Arc<Secrets>,
    tokens: Tokens,
    client: reqwest::Client,
}

impl Origin {
    pub fn new(url: Url, secrets: Arc<Secrets>, tokens: Tokens) -> Result<Self, ClientError> {
        Ok(Self {
            client: client_for(url.as_str()).build()?,
            url: secrets.url.clone().unwrap_or(url),
            secrets,
            tokens,
        })
    }

    /// `text` without the tool's secrets and tokens.
    pub fn scrub(&self, text: &str) -> String {
        self.tokens.scrub(self.secrets.scrub(text))
    }

    /// Adds the owner's OAuth token if there is one, and renews it once if the server refuses it.
    pub async fn send(
        &self,
        method: Method,
        url: Url,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<reqwest::Response, ToolError> {
        let Some(token) = self.tokens.current().await? else {
            return self.send_once(method, url, headers, body).await;
        };
        let first = with_token(headers.clone(), &token)?;
        match self
            .send_once(method.clone(), url.clone(), first, body.clone())
            .await
        {
            Err(ToolError::Unauthorized(_)) => {
                let headers = with_token(headers, &self.tokens.renew(token).await?)?;
                self.send_once(method, url, headers, body).await
            }
            outcome => outcome,
        }
    }

    /// A redirect keeps the method and the body whatever its status, as MCP has no use for a GET
    /// in place of a POST.
    async fn send_once(
        &self,
        method: Method,
        mut url: Url,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<reqwest::Response, ToolError> {
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.client.request(method.clone(), url.clone());
            for (name, value) in &self.secrets.values {
                request = request.header(name, value);
            }
            let reply = request
                .headers(headers.clone())
                .body(body.clone())
                .send()
                .await?;
            let location = reply
                .headers()
                .get(LOCATION)
                .and_then(|to| to.to_str().ok());
            match (reply.status(), location) {
                (StatusCode::UNAUTHORIZED, _) => {
                    return Err(ToolError::Unauthorized(self.tokens.name.clone()));
                }
                (status, Some(location)) if status.is_redirection() => {
                    url = follow(&url, location)?
                }
                _ => return Ok(reply),
            }
        }
        Err(ToolError::RedirectLoop)
    }
}

fn with_token(mut headers: HeaderMap, token: &str) -> Result<HeaderMap, OAuthError> {
    let value = format!("Bearer {token}").parse();
    headers.insert(AUTHORIZATION, value.map_err(|_| OAuthError::BadAnswer)?);
    Ok(headers)
}

/// Where `reference` leads from `base`, if that is the same server.
pub fn follow(base: &Url, reference: &str) -> Result<Url, ToolError> {
    let mut next = base
        .join(reference)
        .map_err(|_| ToolError::OtherOrigin(reference.into()))?;
    let is_same_site = next.host() == base.host() && next.port().or(base.port()).is_none();
    // A server behind a proxy that ends TLS takes itself for a plain one.
    if is_same_site && (base.scheme(), next.scheme()) == ("https", "http") {
        next.set_scheme("https").ok();
    }
    let is_upgrade = is_same_site && next.scheme() == "https";
    if next.origin() != base.origin() && !is_upgrade {
        return Err(ToolError::OtherOrigin(next[..Position::AfterPath].into()));
    }
    Ok(next)
}

/// The reply's body, a line at a time.
pub fn lines(reply: reqwest::Response) -> impl Stream<Item = Result<String, ToolError>> {
    let bytes = reply
        .bytes_stream()
        .map_err(|error| io::Error::other(error.without_url()));
    let codec = LinesCodec::new_with_max_length(MAX_MESSAGE_BYTES);
    FramedRead::new(StreamReader::new(bytes), codec).map_err(|error| io::Error::other(error).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_stays_on_its_server_and_never_loses_tls() {
        let to = |base: &str, reference| {
            follow(&base.parse().unwrap(), reference)
                .ok()
                .map(String::from)
        };
        let secure = Some("https://a.example/mcp/".to_owned());
        assert_eq!(to("https://a.example/mcp", "/mcp/"), secure);
        assert_eq!(to("https://a.example/mcp", "http://a.example/mcp/"), secure);
        assert_eq!(to("http://a.example/mcp", "https://a.example/mcp/"), secure);
        for elsewhere in ["//b.example/", "https://a.example:8443/", "file:///mcp"] {
            assert_eq!(to("https://a.example/mcp", elsewhere), None);
        }
    }
}
