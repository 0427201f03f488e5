//! Finding a placeholder in the head of a request, and replacing it. A body is never read.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hyper::Method;
use hyper::header::{HOST, HeaderValue, UPGRADE};
use hyper::http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::error::Refusal;
use crate::egress::target::Target;

const READING_METHODS: [&str; 5] = ["GET", "HEAD", "OPTIONS", "PROPFIND", "REPORT"];
/// Many frameworks take the method from these.
const METHOD_OVERRIDES: [&str; 3] = [
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// One server often answers for many hosts, and goes by the request to choose among them.
pub fn check_host(request: &mut Parts, target: &Target) -> Result<(), Refusal> {
    let own = [target.to_string(), target.host()];
    let is_own = |named: &[u8]| {
        own.iter()
            .any(|it| it.as_bytes().eq_ignore_ascii_case(named))
    };
    let in_headers = request
        .headers
        .get_all(HOST)
        .into_iter()
        .map(HeaderValue::as_bytes);
    let in_address = request.uri.authority().map(|it| it.as_str().as_bytes());
    if request.method == Method::CONNECT || !in_headers.chain(in_address).all(is_own) {
        return Err(Refusal::OtherHost);
    }
    if !request.headers.contains_key(HOST) {
        let host = own[0].parse().map_err(|_| Refusal::OtherHost)?;
        request.headers.insert(HOST, host);
    }
    Ok(())
}

pub fn only_reads(request: &Parts) -> bool {
    let has = |header: &str| request.headers.contains_key(header);
    READING_METHODS.contains(&request.method.as_str())
        && !has(UPGRADE.as_str())
        && !METHOD_OVERRIDES.into_iter().any(has)
        && parameters(request).all(|(name, _)| name != "_method")
}

pub fn is_in_headers(request: &Parts, placeholder: &str) -> bool {
    let mut values = request.headers.values();
    values.any(|value| replaced(value, placeholder, "").is_some())
}

/// The names of the query parameters that hold it.
pub fn parameters_with(request: &Parts, placeholder: &str) -> Vec<String> {
    let holding = parameters(request).filter(|(_, value)| value.contains(placeholder));
    holding.map(|(name, _)| name.into()).collect()
}

pub fn replace_in_headers(request: &mut Parts, placeholder: &str, secret: &str) {
    for value in request.headers.values_mut() {
        if let Some(new) = replaced(value, placeholder, secret) {
            *value = new;
        }
    }
}

/// Leaves every other byte of the address as it came.
pub fn replace_in_query(
    request: &mut Parts,
    parameter: &str,
    placeholder: &str,
    secret: &str,
) -> Result<(), Refusal> {
    let pairs = request.uri.query().unwrap_or_default().split('&');
    let pairs = Vec::from_iter(pairs.map(|pair| match pair.split_once('=') {
        Some((name, value)) if name == parameter => {
            format!("{name}={}", value.replace(placeholder, &escaped(secret)))
        }
        _ => pair.into(),
    }));
    let address = format!("{}?{}", request.uri.path(), pairs.join("&"));
    request.uri = address.parse().map_err(|_| Refusal::TooLong)?;
    Ok(())
}

/// As it stands in a query.
pub fn escaped(secret: &str) -> String {
    utf8_percent_encode(secret, ESCAPED).to_string()
}

fn parameters(request: &Parts) -> impl Iterator<Item = (&str, &str)> {
    let pairs = request.uri.query().unwrap_or_default().split('&');
    pairs.filter_map(|pair| pair.split_once('='))
}

/// `None` if the placeholder is neither in the header's text nor in its Basic credentials.
fn replaced(header: &HeaderValue, placeholder: &str, secret: &str) -> Option<HeaderValue> {
    let replace = |text: &str| {
        text.contains(placeholder)
            .then(|| text.replace(placeholder, secret))
    };
    let text = str::from_utf8(header.as_bytes()).ok()?;
    let new = match text.split_once(' ') {
        Some((scheme, encoded)) if scheme.eq_ignore_ascii_case("basic") => {
            // The secret may be credentials that are encoded already.
            replace(text).or_else(|| {
                let pair = String::from_utf8(BASE64.decode(encoded.trim()).ok()?).ok()?;
                Some(format!("{scheme} {}", BASE64.encode(replace(&pair)?)))
            })
        }
        _ => replace(text),
    };
    let mut header = HeaderValue::try_from(new?).ok()?;
    header.set_sensitive(true);
    Some(header)
}
