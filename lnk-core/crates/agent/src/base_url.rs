//! The address of an API, to which a path is added for each request.

use url::Url;

/// An http or https address without a query or a password.
pub struct BaseUrl(Url);

impl BaseUrl {
    pub fn parse(text: &str) -> Option<Self> {
        let url = Url::parse(text).ok()?;
        let is_plain = url.query().is_none() && url.password().is_none();
        (matches!(url.scheme(), "http" | "https") && is_plain).then_some(Self(url))
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    /// Without a closing slash.
    pub fn as_str(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }
}
