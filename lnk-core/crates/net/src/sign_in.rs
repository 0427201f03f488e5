//! What the clients share that a server sends elsewhere to sign in.

use url::Url;

use crate::egress::is_local_host;
use crate::http::is_loopback;

/// Whether Link may follow `server` to `url`. A token travels only over HTTPS or on this machine,
/// and a public server may not send Link to an address on the owner's own network.
pub fn may_lead_to(server: &Url, url: &Url) -> bool {
    let is_local = |url: &Url| {
        url.host()
            .is_some_and(|host| is_local_host(&host.to_owned()))
    };
    let is_private =
        url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url.as_str()));
    is_private && (is_local(server) || !is_local(url))
}

/// A parameter of a `WWW-Authenticate` header, quoted or not.
pub fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let name = format!("{name}=");
    let mut starts = challenge.match_indices(&name).map(|(start, _)| start);
    let start = starts.find(|start| challenge[..*start].ends_with([' ', ',']))?;
    let value = &challenge[start + name.len()..];
    match value.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => value.split([' ', ',']).next(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_public_server_leads_only_to_public_https() {
        let allows =
            |url: &str, server: &str| may_lead_to(&server.parse().unwrap(), &url.parse().unwrap());
        assert!(allows("https://login.example/a", "https://a.example/mcp"));
        assert!(allows("http://127.0.0.1:2/a", "http://localhost:1/mcp"));
        for url in [
            "http://a.example/",
            "http://127.0.0.1/",
            "https://nas.local/",
            "file:///a",
        ] {
            assert!(!allows(url, "https://a.example/mcp"), "{url}");
        }
    }

    #[test]
    fn a_challenge_is_read_with_or_without_quotes() {
        let challenge = r#"Bearer error=invalid_token,no_scope="x", scope="a b""#;
        let read = ["error", "scope", "realm"].map(|name| parameter(challenge, name));
        assert_eq!(read, [Some("invalid_token"), Some("a b"), None]);
    }
}
