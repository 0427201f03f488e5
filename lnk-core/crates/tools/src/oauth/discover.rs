//! Finding where an MCP server has its users sign in: RFC 9728, and then RFC 8414 or OpenID.

use axum::http::header::{ACCEPT, WWW_AUTHENTICATE};
use axum::http::{Method, StatusCode};
use lnk_net::sign_in::{may_lead_to, parameter};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use url::{Position, Url};

use super::client::{request, send};
use super::error::OAuthError;

/// What an MCP server says of itself.
#[derive(Deserialize)]
struct Resource {
    resource: String,
    authorization_servers: Vec<String>,
    #[serde(default)]
    scopes_supported: Vec<String>,
}

/// What an authorization server says of itself.
#[derive(Deserialize)]
pub(super) struct Metadata {
    pub issuer: String,
    pub authorization_endpoint: Url,
    pub token_endpoint: Url,
    pub registration_endpoint: Option<Url>,
    #[serde(default)]
    pub token_endpoint_auth_methods_supported: Vec<String>,
    #[serde(default)]
    pub authorization_response_iss_parameter_supported: bool,
    #[serde(default)]
    code_challenge_methods_supported: Vec<String>,
    #[serde(default)]
    scopes_supported: Vec<String>,
}

/// Where to sign in for one MCP server, and what to ask for.
pub struct Provider {
    /// Whether the server refused a request that had no token.
    pub is_required: bool,
    pub(super) metadata: Metadata,
    pub(super) resource: String,
    pub(super) scopes: Vec<String>,
}

pub async fn discover(server: &Url) -> Result<Provider, OAuthError> {
    check(server, server)?;
    let challenge = challenge(server).await?;
    let parameter = |name| parameter(challenge.as_deref()?, name);
    let places = match parameter("resource_metadata").and_then(|it| it.parse().ok()) {
        Some(named) => vec![named],
        None => [server.path(), ""]
            .map(|path| well_known(server, "oauth-protected-resource", path))
            .into(),
    };
    // A server of MCP's revision 2025-03-26 has no such description, and signs users in itself.
    let described = first(places, server).await?.unwrap_or_else(|| Resource {
        resource: format!("{}{}", server.origin().ascii_serialization(), server.path()),
        authorization_servers: vec![server.origin().ascii_serialization()],
        scopes_supported: Vec::new(),
    });
    // Otherwise a server could have the owner sign in to another, and be handed that one's token.
    if !described
        .resource
        .parse()
        .is_ok_and(|it| holds(&it, server))
    {
        return Err(OAuthError::Mismatch(described.resource));
    }
    let issuer = described.authorization_servers.first();
    let issuer = issuer.and_then(|issuer| issuer.parse().ok());
    let metadata = metadata(&issuer.ok_or(OAuthError::NotOffered)?, server).await?;

    let mut scopes = parameter("scope").map_or(described.scopes_supported, |scope| {
        scope.split_whitespace().map(String::from).collect()
    });
    // Without it, an OpenID server gives no refresh token. Alone, it would replace the default scopes.
    let offline = "offline_access".to_owned();
    if metadata.scopes_supported.contains(&offline)
        && !scopes.is_empty()
        && !scopes.contains(&offline)
    {
        scopes.push(offline);
    }
    Ok(Provider {
        is_required: challenge.is_some(),
        resource: described.resource,
        metadata,
        scopes,
    })
}

/// `None` if the server does not ask for a token.
async fn challenge(server: &Url) -> Result<Option<String>, OAuthError> {
    let reply = request(Method::POST, server.as_str())?
        .header(ACCEPT, "application/json, text/event-stream")
        .json(&json!({"jsonrpc": "2.0", "id": 0, "method": "ping"}))
        .send()
        .await?;
    let challenges = reply.headers().get_all(WWW_AUTHENTICATE).into_iter();
    let challenges = Vec::from_iter(challenges.filter_map(|it| it.to_str().ok()));
    Ok((reply.status() == StatusCode::UNAUTHORIZED).then(|| challenges.join(", ")))
}

async fn metadata(issuer: &Url, server: &Url) -> Result<Metadata, OAuthError> {
    let path = issuer.path().trim_end_matches('/');
    let mut appended = issuer.clone();
    appended.set_path(&format!("{path}/.well-known/openid-configuration"));
    let places = vec![
        well_known(issuer, "oauth-authorization-server", path),
        well_known(issuer, "openid-configuration", path),
        appended,
    ];
    let metadata: Metadata = first(places, server).await?.ok_or(OAuthError::NotOffered)?;
    if !metadata
        .issuer
        .parse()
        .is_ok_and(|it| holds(&it, issuer) && holds(issuer, &it))
    {
        return Err(OAuthError::Mismatch(metadata.issuer));
    }
    if !metadata
        .code_challenge_methods_supported
        .iter()
        .any(|it| it == "S256")
    {
        return Err(OAuthError::NoPkce);
    }
    [&metadata.authorization_endpoint, &metadata.token_endpoint]
        .into_iter()
        .chain(&metadata.registration_endpoint)
        .try_for_each(|endpoint| check(endpoint, server))?;
    Ok(metadata)
}

/// The first of `places` that has such a document. Many sites answer any path with a page.
async fn first<T: DeserializeOwned>(
    mut places: Vec<Url>,
    server: &Url,
) -> Result<Option<T>, OAuthError> {
    places.dedup();
    for place in places {
        check(&place, server)?;
        let asking = request(Method::GET, place.as_str())?.header(ACCEPT, "application/json");
        let (status, body) = send(asking).await?;
        if status.is_success()
            && let Ok(document) = serde_json::from_slice(&body)
        {
            return Ok(Some(document));
        }
    }
    Ok(None)
}

fn well_known(site: &Url, name: &str, path: &str) -> Url {
    let mut url = site.clone();
    url.set_path(&format!(
        "/.well-known/{name}{}",
        path.trim_end_matches('/')
    ));
    url.set_query(None);
    url
}

/// Whether `inner` is `outer`, or lies beneath it.
fn holds(outer: &Url, inner: &Url) -> bool {
    let folder = |url: &Url| {
        format!(
            "{}/",
            url[Position::BeforePath..Position::AfterPath].trim_end_matches('/')
        )
    };
    outer.origin() == inner.origin() && folder(inner).starts_with(&folder(outer))
}

fn check(url: &Url, server: &Url) -> Result<(), OAuthError> {
    if may_lead_to(server, url) {
        return Ok(());
    }
    let mut shown = url.clone();
    shown.set_path("");
    shown.set_query(None);
    shown.set_password(None).ok();
    Err(OAuthError::Unsafe(shown.into()))
}
