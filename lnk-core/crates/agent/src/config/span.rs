//! Lengths of time in the settings.

use std::time::Duration;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

/// A positive length of time, written as `90s`, `10m` or `1h 30m`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const YEAR: SignedDuration = SignedDuration::from_hours(24 * 366);
        let length = text
            .parse::<jiff::Span>()
            .and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
        match length {
            Ok(length) if length.is_positive() && length <= YEAR => Ok(Self(length.unsigned_abs())),
            _ => Err(format!(
                "{text:?} is not a length of time up to a year, such as 90s, 10m or 1h"
            )),
        }
    }
}

impl std::str::FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.to_owned().try_into()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        format!(
            "{:#}",
            SignedDuration::try_from(span.0).unwrap_or(SignedDuration::MAX)
        )
    }
}
