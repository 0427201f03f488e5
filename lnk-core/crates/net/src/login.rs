//! Signing in to a proxy, as a program inside a sandbox does.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use url::Url;

/// The port in a proxy's address, and the `Proxy-Authorization` for its user and password.
pub fn to_proxy(url: &str) -> Option<(u16, String)> {
    let url = Url::parse(url).ok()?;
    let pair = BASE64.encode(format!("{}:{}", url.username(), url.password()?));
    Some((url.port()?, format!("Basic {pair}")))
}
