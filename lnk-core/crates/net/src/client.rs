//! The one HTTP client. Callers add only what is particular to them, such as a timeout.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use reqwest::redirect::Policy;
use reqwest::{Body, Client, ClientBuilder, Response};

pub const USER_AGENT: &str = concat!("lnk/", env!("CARGO_PKG_VERSION"));

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("cannot set up HTTPS")]
#[diagnostic(
    code(invalid),
    help("install your system's CA certificates, and check the proxy variables")
)]
pub struct ClientError(#[from] reqwest::Error);

/// For requests that carry a secret.
pub fn client() -> ClientBuilder {
    Client::builder()
        // A redirect would take the secret to an address that it was not saved with.
        .redirect(Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .read_timeout(Duration::from_secs(600))
}

/// The same, for requests to `url`. The user's proxy is not used for a server on this machine.
pub fn client_for(url: &str) -> ClientBuilder {
    if crate::http::is_loopback(url) {
        client().no_proxy()
    } else {
        client()
    }
}

/// For public files that are checked against a hash or a signature. It follows redirects.
pub fn downloader() -> reqwest::Result<Client> {
    client()
        .redirect(Policy::default())
        .user_agent(USER_AGENT)
        .connect_timeout(Duration::from_secs(20))
        .read_timeout(Duration::from_secs(60))
        // The hash is of the compressed bytes.
        .no_gzip()
        .build()
}

/// A response's whole body. Fails if that is longer than `limit` bytes.
pub async fn read_body(response: Response, limit: usize) -> Result<Bytes, axum::BoxError> {
    let body = Limited::new(Body::from(response), limit);
    Ok(body.collect().await?.to_bytes())
}
