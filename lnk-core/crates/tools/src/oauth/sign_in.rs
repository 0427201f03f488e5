//! The owner's sign-in: the authorization code flow with PKCE, ending on a loopback port.

use std::collections::HashMap;
use std::future;
use std::net::Ipv4Addr;
use std::time::Duration;

use axum::http::{Method, StatusCode};
use lnk_agent::text::excerpt;
use lnk_net::http;
use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, RedirectUrl, Scope};
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::timeout;
use url::Url;

use super::client::{Client, request, send};
use super::discover::{Metadata, Provider};
use super::error::OAuthError;
use super::tokens::Tokens;

const PATIENCE: Duration = Duration::from_secs(600);
const BASIC: &str = "client_secret_basic";
const POST: &str = "client_secret_post";

#[derive(Default)]
pub struct SignInOptions {
    /// Of an app that the owner has registered. Without one, Link registers itself.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// In place of those that the server asks for.
    pub scopes: Vec<String>,
    /// By default, any that is free.
    pub port: Option<u16>,
}

#[derive(Deserialize)]
struct Registration {
    client_id: String,
    client_secret: Option<String>,
    token_endpoint_auth_method: Option<String>,
}

/// Calls `show` with the address at which the owner signs in, and waits until they have.
pub async fn sign_in(
    provider: Provider,
    options: SignInOptions,
    tokens: &Tokens,
    show: impl FnOnce(&Url),
) -> Result<(), OAuthError> {
    let Provider {
        metadata,
        resource,
        scopes,
        ..
    } = provider;
    let scopes = if options.scopes.is_empty() {
        scopes
    } else {
        options.scopes
    };
    let listening = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port.unwrap_or(0))).await;
    let listener = listening.map_err(OAuthError::Listen)?;
    let address = listener.local_addr().map_err(OAuthError::Listen)?;
    let redirect = RedirectUrl::new(format!("http://{address}/callback"))
        .expect("an IPv4 address and a port make a URL");

    let registration = match options.client_id {
        Some(client_id) => Registration {
            client_id,
            client_secret: options.client_secret,
            token_endpoint_auth_method: offered(&metadata, &[BASIC, POST]).map(String::from),
        },
        None => register(&metadata, &redirect, &scopes).await?,
    };
    let method = registration.token_endpoint_auth_method.as_deref();
    let client = Client {
        posts_secret: matches!(method, Some(POST | "none")),
        id: registration.client_id,
        secret: registration.client_secret.filter(|it| !it.is_empty()),
        token_url: metadata.token_endpoint.clone(),
        resource,
    };

    let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
    let (url, state) = BasicClient::new(ClientId::new(client.id.clone()))
        .set_auth_uri(AuthUrl::from_url(metadata.authorization_endpoint.clone()))
        .set_redirect_uri(redirect.clone())
        .authorize_url(CsrfToken::new_random)
        .add_scopes(scopes.into_iter().map(Scope::new))
        .set_pkce_challenge(challenge)
        .add_extra_param("resource", client.resource.as_str())
        .url();
    show(&url);
    let answer = timeout(PATIENCE, callback(listener, state.into_secret())).await;
    let code = code_in(
        answer.ok().flatten().ok_or(OAuthError::TimedOut)?,
        &metadata,
    )?;
    let issued = client.redeem(code, verifier, redirect).await?;
    Ok(tokens.save(client, issued)?)
}

/// The first of these ways for a client to identify itself that the server takes.
fn offered(metadata: &Metadata, methods: &[&'static str]) -> Option<&'static str> {
    let supported = &metadata.token_endpoint_auth_methods_supported;
    let mut methods = methods.iter().copied();
    methods.find(|method| supported.is_empty() || supported.iter().any(|it| it == method))
}

/// RFC 7591.
async fn register(
    metadata: &Metadata,
    redirect: &RedirectUrl,
    scopes: &[String],
) -> Result<Registration, OAuthError> {
    let Some(endpoint) = &metadata.registration_endpoint else {
        return Err(OAuthError::NoRegistration(String::new()));
    };
    let method = offered(metadata, &["none", BASIC, POST]).unwrap_or("none");
    let mut description = json!({
        "client_name": "Link",
        "application_type": "native",
        "redirect_uris": [redirect.as_str()],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    });
    if !scopes.is_empty() {
        description["scope"] = scopes.join(" ").into();
    }
    let (status, body) = send(request(Method::POST, endpoint.as_str())?.json(&description)).await?;
    if !status.is_success() {
        let reason = excerpt(&String::from_utf8_lossy(&body), 200);
        return Err(OAuthError::NoRegistration(format!(" ({status}): {reason}")));
    }
    let mut registration: Registration =
        serde_json::from_slice(&body).map_err(|_| OAuthError::BadAnswer)?;
    registration
        .token_endpoint_auth_method
        .get_or_insert(method.into());
    Ok(registration)
}

/// The parameters with which the browser comes back. Any page can send it here, so a request
/// without this sign-in's `state` changes nothing.
async fn callback(listener: TcpListener, state: String) -> Option<HashMap<String, String>> {
    let (sender, mut answers) = mpsc::unbounded_channel();
    let serving = http::serve(listener, move |request| {
        let query = request.uri().query().unwrap_or_default().as_bytes();
        let answer =
            HashMap::<String, String>::from_iter(url::form_urlencoded::parse(query).into_owned());
        future::ready(if answer.get("state") == Some(&state) {
            sender.send(answer).ok();
            (
                StatusCode::OK,
                "You can close this page, and go back to Link.\n",
            )
        } else {
            (
                StatusCode::BAD_REQUEST,
                "This is not the sign-in that Link is waiting for.\n",
            )
        })
    });
    tokio::select! {
        answer = answers.recv() => answer,
        () = serving => None,
    }
}

fn code_in(mut answer: HashMap<String, String>, metadata: &Metadata) -> Result<String, OAuthError> {
    // RFC 9207: a code from another server must not go to this one.
    match answer.remove("iss") {
        Some(issuer) if issuer != metadata.issuer => return Err(OAuthError::Mismatch(issuer)),
        None if metadata.authorization_response_iss_parameter_supported => {
            return Err(OAuthError::BadAnswer);
        }
        _ => {}
    }
    match answer.remove("error") {
        Some(error) => {
            let reason = answer.remove("error_description").unwrap_or(error);
            Err(OAuthError::Refused(excerpt(&reason, 200)))
        }
        None => answer.remove("code").ok_or(OAuthError::BadAnswer),
    }
}
