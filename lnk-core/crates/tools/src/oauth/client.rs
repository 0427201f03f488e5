//! Link as the client of an authorization server.

use std::time::Duration;

use axum::body::Bytes;
use axum::http::{Method, StatusCode};
use futures::future::BoxFuture;
use jiff::Timestamp;
use lnk_agent::text::excerpt;
use lnk_net::client::{USER_AGENT, client_for, read_body};
use oauth2::basic::{BasicClient, BasicRequestTokenError, BasicTokenResponse};
use oauth2::{
    AuthType, AuthorizationCode, ClientId, ClientSecret, EndpointNotSet, EndpointSet, HttpRequest,
    HttpResponse, PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError, TokenResponse,
    TokenUrl,
};
use reqwest::RequestBuilder;
use serde::{Deserialize, Serialize};
use url::Url;

use super::error::OAuthError;

const REQUEST_TIME: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 1 << 20;

type TokenClient =
    BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

#[derive(Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    pub secret: Option<String>,
    /// Otherwise the secret goes in Basic credentials.
    pub posts_secret: bool,
    pub token_url: Url,
    /// The MCP server, which alone is to accept the tokens.
    pub resource: String,
}

#[derive(Serialize, Deserialize)]
pub struct Issued {
    pub access: String,
    pub refresh: Option<String>,
    pub expires: Option<Timestamp>,
}

impl Client {
    pub async fn redeem(
        &self,
        code: String,
        verifier: PkceCodeVerifier,
        redirect: RedirectUrl,
    ) -> Result<Issued, OAuthError> {
        let client = self.oauth().set_redirect_uri(redirect);
        let request = client
            .exchange_code(AuthorizationCode::new(code))
            .set_pkce_verifier(verifier)
            .add_extra_param("resource", self.resource.as_str());
        issued(request.request_async(&transport).await)
    }

    pub async fn refresh(&self, token: &str) -> Result<Issued, OAuthError> {
        let (client, token) = (self.oauth(), RefreshToken::new(token.into()));
        let request = client
            .exchange_refresh_token(&token)
            .add_extra_param("resource", self.resource.as_str());
        let mut issued = issued(request.request_async(&transport).await)?;
        issued.refresh.get_or_insert(token.into_secret());
        Ok(issued)
    }

    fn oauth(&self) -> TokenClient {
        let mut client = BasicClient::new(ClientId::new(self.id.clone()))
            .set_token_uri(TokenUrl::from_url(self.token_url.clone()));
        if let Some(secret) = &self.secret {
            client = client.set_client_secret(ClientSecret::new(secret.clone()));
        }
        if self.posts_secret {
            client = client.set_auth_type(AuthType::RequestBody);
        }
        client
    }
}

fn issued(
    answer: Result<BasicTokenResponse, BasicRequestTokenError<OAuthError>>,
) -> Result<Issued, OAuthError> {
    let answer = answer.map_err(|error| match error {
        RequestTokenError::Request(error) => error,
        // Only the code, since a description may quote a token.
        RequestTokenError::ServerResponse(refusal) => {
            OAuthError::Refused(excerpt(refusal.error().as_ref(), 100))
        }
        RequestTokenError::Parse(..) | RequestTokenError::Other(_) => OAuthError::BadAnswer,
    })?;
    let lifetime = answer.expires_in();
    Ok(Issued {
        access: answer.access_token().secret().clone(),
        refresh: answer.refresh_token().map(|token| token.secret().clone()),
        expires: lifetime.and_then(|span| Timestamp::now().checked_add(span).ok()),
    })
}

fn transport(request: HttpRequest) -> BoxFuture<'static, Result<HttpResponse, OAuthError>> {
    Box::pin(async move {
        let (head, body) = request.into_parts();
        let request = self::request(head.method, &head.uri.to_string())?;
        let (status, body) = send(request.headers(head.headers).body(body)).await?;
        // Whatever its body says, such an answer does not end a sign-in.
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            return Err(OAuthError::Status(status));
        }
        let mut response = HttpResponse::new(body.into());
        *response.status_mut() = status;
        Ok(response)
    })
}

/// It follows no redirect.
pub fn request(method: Method, url: &str) -> Result<RequestBuilder, OAuthError> {
    let client = client_for(url).user_agent(USER_AGENT).timeout(REQUEST_TIME);
    Ok(client.build()?.request(method, url))
}

pub async fn send(request: RequestBuilder) -> Result<(StatusCode, Bytes), OAuthError> {
    let response = request.send().await?;
    let status = response.status();
    let body = read_body(response, MAX_ANSWER_BYTES).await;
    Ok((status, body.map_err(|_| OAuthError::BadAnswer)?))
}
