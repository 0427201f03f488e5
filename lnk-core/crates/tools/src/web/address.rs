//! Which addresses the agent may open.

use lnk_agent::text::excerpt;
use url::Url;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{0:?} is not an http or https address")]
#[diagnostic(code(invalid))]
pub struct AddressError(String);

/// Other schemes, such as `file:` and `javascript:`, would read the browser's profile or cookies.
/// An address without a scheme gets `https://`.
pub fn address(text: &str) -> Result<Url, AddressError> {
    let is_web = |url: &Url| matches!(url.scheme(), "http" | "https");
    let completed = || {
        let url = Url::parse(&format!("https://{text}")).ok()?;
        // In `mailto:a@b.example`, the scheme would pass for a user's name.
        let is_bare = !text.contains(":/") && !text.starts_with(['/', '.']);
        (is_bare && url.username().is_empty()).then_some(url)
    };
    let url = Url::parse(text).ok().filter(is_web).or_else(completed);
    url.ok_or_else(|| AddressError(excerpt(text, 200)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_web_address_passes() {
        for (given, meant) in [
            ("example.com/a b", "https://example.com/a%20b"),
            ("nas.local:8080", "https://nas.local:8080/"),
            ("HTTP://example.com", "http://example.com/"),
        ] {
            assert_eq!(address(given).unwrap().as_str(), meant);
        }
        for other in [
            "file:///profile/Cookies",
            "/profile/Cookies",
            " javascript:document.cookie",
            "view-source:https://example.com",
            "chrome://version",
            "data:text/html,hi",
            "mailto:a@example.com",
            "",
        ] {
            assert!(address(other).is_err(), "{other}");
        }
    }
}
