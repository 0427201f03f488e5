//! The one HTTP client.

use std::time::Duration;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("cannot set up HTTPS")]
#[diagnostic(help("install your system's CA certificates, and check the proxy variables"))]
pub struct ClientError(#[from] reqwest::Error);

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
